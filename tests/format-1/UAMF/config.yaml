model: UAMF
dataset: dataset/example/example.inter
protocol: null
checkpoint_dir: saved
report: false
seed: 2020
reproducibility: true
use_gpu: true
gpu_id: 0
show_progress: false
state: INFO
data_path: /data
download_url: null
download_timeout: 30.0
benchmark_filename: null
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
TIME_FIELD: timestamp
LABEL_FIELD: label
NEG_PREFIX: neg_
load_col:
  inter: [user_id, item_id, rating, timestamp]
unload_col: null
unused_col: null
encoding: null
layout: auto
time_format: null
field_separator: "\t"
seq_separator: ' '
seq_len: null
additional_feat_suffix: null
rm_dup_inter: null
val_interval: null
rating_scale: null
filter_inter_by_user_or_item: true
user_inter_num_interval: null
item_inter_num_interval: null
alias_of_user_id: null
alias_of_item_id: null
preload_weight: null
normalize_field: null
normalize_all: null
linked_items_only: false
kg_reverse_r: false
entity_kg_num_interval: null
relation_kg_num_interval: null
HEAD_ENTITY_ID_FIELD: head_id
TAIL_ENTITY_ID_FIELD: tail_id
RELATION_ID_FIELD: relation_id
ENTITY_ID_FIELD: entity_id
epochs: 5
train_batch_size: 8192
min_steps: 8
learner: sparse_adam
learning_rate: 0.01
weight_decay: 0.0
average_epochs: 8.0
train_neg_sample_args: {distribution: uniform, sample_num: 1, alpha: 1.0, dynamic: false,
  candidate_num: 0}
eval_step: 1
stopping_step: 8
clip_grad_norm: null
shuffle: true
require_pow: false
loss_decimal_place: 4
eval_args:
  split:
    RS: [0.8, 0.1, 0.1]
  order: RO
  group_by: user
  mode: {valid: full, test: full}
metrics: [Recall, MRR, NDCG, MAP, Hit, Precision]
topk: [3]
valid_metric: NDCG@3
valid_metric_bigger: null
valid_users: null
threshold: null
calibration: true
confidence_delta: null
interval_level: 0.9
eval_batch_size: 2000000
metric_decimal_place: 4
tail_ratio: null
embedding_size: 4
init_std: 0.01
reg_weight: 0.01
precision_reg_weight: 0.1
pair_loss: bpr
