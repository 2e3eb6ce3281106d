# Chosen on the validation rows of ml-100k and lastfm-kg.
learning_rate: 0.01
train_batch_size: 8192
min_steps: 4
epochs: 60
stopping_step: 6
