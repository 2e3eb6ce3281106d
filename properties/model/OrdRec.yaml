# Chosen on the validation rows of ml-100k, ml-1m and amazon-beauty-5core.
embedding_size: 64
init_std: 0.01
reg_weight: 0.015
use_history: True
factor_prior: ~         # one less than the number of levels, and at most 4
bias_prior: 1.0
threshold_prior: 3.0
learning_rate: 0.025
train_batch_size: 16384
min_steps: 4
average_epochs: 4.0
stopping_step: 5
valid_metric: RMSE
