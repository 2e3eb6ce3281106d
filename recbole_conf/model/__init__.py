"""Backbones, heads, and the named recommenders that join one of each."""
