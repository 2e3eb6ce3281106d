# Chosen on the validation rows of ml-100k, ml-1m, amazon-beauty-5core, gowalla and yelp2018.
reg_weight: 10.0
dropout_prob: 0.7
item_exponent: 0.2
user_exponent: 0.5
recent_items: ~
dense_items: 5000
block_items: 3072
neighbours: 500
