"""Predictions and recommendations from a fitted model, with original ids."""
