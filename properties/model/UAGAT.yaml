# Chosen on the validation rows of ml-1m.
embedding_size: 64
init_std: 0.1
n_layers: 1
n_heads: 1
dropout: 0.0
residual: True
hold_out_edges: True
reg_weight: 0.002
pair_loss: bpr
precision_reg_weight: 0.1
learning_rate: 0.03
train_batch_size: 32768
min_steps: 16
epochs: 60
average_epochs: 4.0
stopping_step: 4
