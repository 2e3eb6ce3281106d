sharpness: 3
item_exponent: 0.25
recent_items: ~
