# Yan et al. 2025, Table 2.
protocol: conf-gnnrec
datasets: [ml-100k]
repeats: 3
time_ordered_first: False
models:
  - Pop
  - name: LightGCN
    settings: &large {learning_rate: 0.01, train_batch_size: 8192, min_steps: 4, stopping_step: 15}
  - {name: ConfGNNRec, label: LightGCN+Conf, settings: {<<: *large, backbone: LightGCN}}
  - KGAT
  - {name: ConfGNNRec, label: KGAT+Conf, settings: {backbone: KGAT}}
  - MVIN
  - {name: ConfGNNRec, label: MVIN+Conf, settings: {backbone: MVIN}}
  - KGCL
  - {name: ConfGNNRec, label: KGCL+Conf, settings: {backbone: KGCL}}
show: [precision@20, recall@20, ndcg@20, raw_ece@20, ece@20]
