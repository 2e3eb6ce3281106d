# Chosen on the validation rows of ml-100k, ml-1m and amazon-beauty-5core.
embedding_size: 128
init_std: 0.1
reg_weight: 0.001
bias_prior: 2.0
bins: adaptive
bin_prior: 2.0
learning_rate: 0.01
train_batch_size: 8192
average_epochs: 4.0
stopping_step: 5
valid_metric: RMSE
