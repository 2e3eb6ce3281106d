# Chosen on the validation rows of ml-100k and lastfm-kg.
embedding_size: 16
n_neighbors: 8
depth: 2
n_hops: 2
n_memory: 64
reg_weight: 0.005
learning_rate: 0.02
train_batch_size: 2048
min_steps: 16
epochs: 30
average_epochs: 2.0
eval_step: 3
stopping_step: 1
valid_users: 300
