# The backbone keeps its own defaults.
compress_scores: True
tau: 0.5
conf_weight: 0.03
