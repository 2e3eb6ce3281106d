# The `ranking` suite, cut to suit two cores. Only the split in time order is calibrated.
protocol: dissertation-ranking
settings: {calibration: False}
datasets:
  - {name: ml-1m, settings: {epochs: 30}}
  - {name: ml-1m-timed, models: [UAMF, EASE], settings: {eval_args.order: TO, calibration: True}}
  - {name: amazon-beauty-5core, settings: {epochs: 30, eval_step: 5, stopping_step: 1, valid_users: 3000}}
  - {name: jester-1, settings: {epochs: 10}}
baseline: BPRMF
models:
  - Pop
  - BPRMF
  - UAMF
  - BPRGAT
  - UAGAT
  - UALightGCN
  - BPR
  - {name: LightGCN, settings: {learning_rate: 0.02, train_batch_size: 32768, min_steps: 8}}
  - EASE
show: [ndcg@10, map@10, recall@10, mrr@10, raw_conf_error_pearson]
