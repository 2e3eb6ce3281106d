# Chosen on the validation rows of ml-100k, ml-1m and amazon-beauty-5core.
embedding_size: 64
init_std: 0.01
reg_weight: 0.025
factor_prior: 4.0
bias_prior: 5.0
precision_prior: 5.0
learner: auto
learning_rate: 0.01
train_batch_size: 8192
min_steps: 8
average_epochs: 4.0
stopping_step: 5
valid_metric: RMSE
