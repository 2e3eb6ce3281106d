# Chosen on the validation rows of ml-100k, ml-1m and rotten-tomatoes-2013.
embedding_size: 32
epochs: 400
burn_in: 0.1
thinning: 3
precision_shape: 20.0
wishart_prior: 1.0
singular_vectors: 512
ordered_probit: True
overrelaxation: 0.7
eval_step: 100
valid_metric: RMSE
