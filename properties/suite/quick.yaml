# A few minutes on the ml-100k that comes with RecBole.
datasets: [ml-100k]
models: [Pop, EASE, BPRMF, UAMF, Biases, CPMF, CBPMF]
repeats: 3
show: [ndcg@10, raw_ece@10, ece@10, brier_skill@10, baseline_brier_skill@10, rmse, ece]
