# Chosen on the validation rows of ml-100k, ml-1m, amazon-beauty-5core, gowalla and yelp2018.
order: 8
flatness: 4.0
rank: ~  # one for every 80 items, from 8 to 512
low_pass_weight: 0.5
item_exponent: 0.3
recent_items: ~
