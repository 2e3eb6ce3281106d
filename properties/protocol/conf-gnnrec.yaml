# Yan et al. 2025, section 3.1.3.
eval_args: {split: {RS: [0.7, 0.1, 0.2]}, order: RO, group_by: user, mode: full}
topk: [20]
valid_metric: NDCG@20
