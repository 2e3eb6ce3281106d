memory: 0.25  # of the recent popularity that orders equal counts, in horizons
