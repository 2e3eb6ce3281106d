# Chosen on the validation rows of ml-1m.
embedding_size: 64
init_std: 0.1
n_layers: 1
n_heads: 1
dropout: 0.0
residual: True
hold_out_edges: True
reg_weight: 0.01
factor_prior: 1.0
bias_prior: 5.0
valid_metric: RMSE
precision_prior: 5.0
mse_weight: 0.001
loss_delta: ~           # half the step between levels
learning_rate: 0.01
train_batch_size: 32768
min_steps: 16
epochs: 150
average_epochs: 4.0
stopping_step: 4
