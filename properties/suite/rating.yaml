# Pires 2026, chapter 7.
protocol: dissertation-rating
datasets: [ml-100k, ml-1m]
repeats: 5
models: [Biases, MF, OrdRec, CPMF, CBPMF, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]
show: [rmse, nll, ece, raw_conf_error_pearson, conf_error_pearson, graded_ndcg@10, map@10, graded_ndcg@3, map@3]
