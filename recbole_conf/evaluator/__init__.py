"""Metrics, and the passes over a model's scores that feed them."""
