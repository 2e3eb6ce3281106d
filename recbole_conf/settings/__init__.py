"""Typed settings, and the YAML and flags that they come from."""
