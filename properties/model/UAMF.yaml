# Chosen on the validation rows of ml-100k and ml-1m; item_bias also on those of amazon-beauty-5core.
embedding_size: 64
init_std: 0.01
item_bias: False
reg_weight: 0.01
precision_reg_weight: 0.1
pair_loss: bpr
learner: sparse_adam
learning_rate: 0.02
train_batch_size: 16384
min_steps: 8
max_steps: 256
average_epochs: 20.0
eval_step: 4
stopping_step: 3
min_gain: 0.005
min_epochs: 24  # on small data the first, popularity-like epochs can stay the best for long
