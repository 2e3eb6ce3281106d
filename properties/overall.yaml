# Defaults for every model. `--help` says what each key does; properties/model/ overrides them.

# Run
output_dir: ~
protocol: ~
checkpoint_dir: saved
report: True
refit: False
seed: 2020
reproducibility: True
use_gpu: True
gpu_id: 0
show_progress: True
state: INFO

# Data
data_path: dataset
download_url: ~
download_timeout: 30
benchmark_filename: ~
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
TIME_FIELD: timestamp
LABEL_FIELD: label
NEG_PREFIX: neg_
load_col: {}            # inter: the user, item, rating and time columns
unload_col: ~
unused_col: ~
encoding: ~
layout: auto
columns: ~              # user, item, rating, time
time_format: ~
day_first: ~            # as the dates themselves say
guests: ~
signed_ratings: ~
time_unit: ~            # told from the numbers, where they are plainly dates
horizon: auto
windows: ~              # as many as the log allows, within a budget
visit_length: 6h
heavy_users: 5
event_kinds: ~          # every event is a hit
KIND_FIELD: event_type
titles: ~               # from NAME.item, if that is beside the data
repeatable: False
ties: seed
field_separator: "\t"
seq_separator: " "
seq_len: ~
additional_feat_suffix: ~
rm_dup_inter: ~         # the latest row of a pair counts, or in a split by time the earliest
val_interval: ~
min_rating_share: ~
rating_scale: ~
filter_inter_by_user_or_item: True
user_inter_num_interval: ~
item_inter_num_interval: ~
filter_in_one_pass: False
alias_of_user_id: ~
alias_of_item_id: ~
preload_weight: ~
normalize_field: ~
normalize_all: ~
linked_items_only: False
kg_reverse_r: False
entity_kg_num_interval: ~
relation_kg_num_interval: ~
HEAD_ENTITY_ID_FIELD: head_id
TAIL_ENTITY_ID_FIELD: tail_id
RELATION_ID_FIELD: relation_id
ENTITY_ID_FIELD: entity_id

# Training
epochs: 300
train_batch_size: 2048
min_steps: 1
max_steps: ~
learner: adam
learning_rate: 0.001
weight_decay: 0.0
average_epochs: 0.0
train_neg_sample_args: {distribution: uniform, sample_num: 1, alpha: 1.0, dynamic: False, candidate_num: 0}
eval_step: 1
stopping_step: 10
min_gain: 0.0
min_epochs: 0
clip_grad_norm: ~
shuffle: True
require_pow: False
loss_decimal_place: 4

# Evaluation
eval_args: {split: {RS: [0.8, 0.1, 0.1]}, order: RO, group_by: user, mode: full}
first_event_trains: False
pool_held_out_rows: False
min_item_train_rows: ~
drop_unseen_items: False
min_test_rows: ~
metrics: [Recall, MRR, NDCG, MAP, Hit, Precision]
topk: [10]
valid_metric: NDCG@10
valid_metric_bigger: ~  # follows from the metric
valid_users: ~
measured_users: ~
threshold: ~
calibration: True
export_scores: 0
confidence_delta: ~     # a quarter of the rating range; with two levels, half
interval_level: 0.9
eval_batch_size: 2000000
metric_decimal_place: 4
tail_ratio: ~
