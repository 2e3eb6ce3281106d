"""Holding a finished run against events that it never saw, and recalibrating it on them."""
