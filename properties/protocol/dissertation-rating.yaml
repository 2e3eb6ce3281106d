# Pires 2026, chapter 7.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
eval_args: {split: {RS: [0.75, 0.125, 0.125]}, order: RO, group_by: user, mode: fixed72}
drop_unseen_items: True
topk: [3, 10]
