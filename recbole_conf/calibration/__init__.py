"""Calibrators. They take arrays and know no model."""
