memory: 0.25  # in horizons
