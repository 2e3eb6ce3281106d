# Pires 2026, chapter 8.
protocol: dissertation-ranking
datasets: [ml-100k, ml-1m]
repeats: 5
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
show: [ndcg@10, map@10, recall@10, mrr@10, raw_conf_error_pearson, ece@10, brier_skill@10, baseline_brier_skill@10]
