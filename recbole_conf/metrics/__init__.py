"""Metrics as functions of arrays, and one catalogue of them."""
