# Chosen on the validation rows of ml-100k and lastfm-kg.
embedding_size: 64
n_layers: 3
n_neighbors: 10
link_keep: 0.5
ssl_weight: 0.1
ssl_tau: 0.2
reg_weight: 0.0001
learning_rate: 0.02
train_batch_size: 16384
min_steps: 4
epochs: 150
