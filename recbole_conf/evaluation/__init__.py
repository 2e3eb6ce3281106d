"""Holding a recommender against a fold: to calibrate it, to stop its training and to measure it."""
