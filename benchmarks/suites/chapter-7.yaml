# The `rating` suite, cut to suit two cores.
protocol: dissertation-rating
# As the stored figures were measured. Without this line, the protocol follows section 7.3 and the author's code.
settings: {min_item_train_rows: ~, drop_unseen_items: True, min_test_rows: ~}
datasets:
  - {name: ml-100k, repeats: 5}
  - ml-1m
  - {name: ml-1m-timed, models: [CBPMF, PRGAT], settings: {eval_args.order: TO}}
  - {name: amazon-beauty-5core, settings: {epochs: 40}}
  - {name: jester-1, settings: {epochs: 10}, models: [Biases, MF, OrdRec, CPMF, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]}
  - {name: jester-1, label: jester-1 (200 sweeps), models: [CBPMF]}
baseline: MF
models: [Biases, MF, OrdRec, CPMF, CBPMF, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]
show: [rmse, nll, ece, raw_conf_error_pearson, conf_error_pearson, graded_ndcg@10, map@10, graded_ndcg@3, map@3]
