"""Scoring users from their histories alone, with a trained model's items fixed."""
