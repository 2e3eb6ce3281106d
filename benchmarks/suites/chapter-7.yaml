# The `rating` suite, cut to suit two cores. The dissertation calibrates nothing.
protocol: dissertation-rating
settings: {calibration: False}
datasets:
  - ml-1m
  - {name: amazon-beauty-5core, settings: {epochs: 40}}
  - {name: jester-1, settings: {epochs: 10}, models: [Biases, MF, OrdRec, CPMF, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]}
  - {name: jester-1, label: jester-1 (200 sweeps), models: [CBPMF]}
baseline: MF
models: [Biases, MF, OrdRec, CPMF, CBPMF, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]
show: [rmse, graded_ndcg@10, map@10, graded_ndcg@3, map@3, raw_conf_error_pearson]
