# Chosen on the validation rows of ml-100k, ml-1m and amazon-beauty-5core.
embedding_size: 32
epochs: 200
burn_in: 0.25
thinning: 2
precision_shape: 20.0
wishart_prior: 1.0
eval_step: 50
valid_metric: RMSE
