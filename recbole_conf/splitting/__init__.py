"""Which rows a model learns from, and which it is held against."""
