# Pires 2026, chapter 8, as the author's published code ran it (commit 0c7503b). Rare items follow section 7.3.
min_rating_share: 0.78
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
filter_in_one_pass: True
eval_args: {split: {RS: [0.75, 0.125, 0.125]}, order: RO, group_by: user, mode: fixed100}
pool_held_out_rows: True
min_item_train_rows: 1
min_test_rows: 10
topk: [3, 10]
