# Tables 8.2 to 8.4 under the protocol of the author's code, cut to suit two cores. Only UAMF is calibrated.
protocol: dissertation-ranking-code
time_ordered_first: False
settings: {calibration: False, valid_users: 2000}
datasets:
  - jester-1
  - amazon-beauty-5core
  - ml-1m
baseline: BPRMF
models:
  - Pop
  - {name: BPRMF, settings: {item_bias: True, epochs: 60}}
  - {name: UAMF, settings: {item_bias: True, epochs: 60, calibration: True}}
  - {name: BPRGAT, settings: {epochs: 15, eval_step: 3, stopping_step: 1}}
  - {name: UAGAT, settings: {epochs: 15, eval_step: 3, stopping_step: 1}}
show: [ndcg@10, map@10, recall@10, mrr@10, raw_conf_error_pearson, ece@10]
