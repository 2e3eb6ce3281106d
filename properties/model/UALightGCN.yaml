# Chosen on the validation rows of ml-1m.
embedding_size: 64
init_std: 0.05
n_layers: 2
hold_out_edges: False
reg_weight: 0.001
pair_loss: bpr
precision_reg_weight: 0.1
learning_rate: 0.03
train_batch_size: 32768
min_steps: 8
epochs: 150
average_epochs: 4.0
stopping_step: 6
