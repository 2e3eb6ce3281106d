# Chosen on the validation rows of ml-1m-timed and amazon-beauty-5core.
MAX_ITEM_LIST_LENGTH: 100
repeatable: False
hidden_size: 64
inner_size: 128
n_layers: 2
n_heads: 2
dropout_prob: ~  # 0.2, or 0.5 where an item has under 50 events on average
negatives: 512
use_time_gaps: True
learner: adamw
learning_rate: 0.004
weight_decay: 0.05
train_batch_size: 2048  # positions
min_steps: 16
average_epochs: 3.0
epochs: 30
eval_step: 3
stopping_step: 2
valid_users: 8000
