# Pires 2026, chapter 7.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
eval_args: {split: {RS: [0.75, 0.125, 0.125]}, order: RO, group_by: user, mode: fixed72}
min_item_train_rows: 1  # section 7.3, which names no number
min_test_rows: 10       # as in the author's published code
topk: [3, 10]
