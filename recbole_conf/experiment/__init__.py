"""Benchmarks: many runs, then statistics."""
