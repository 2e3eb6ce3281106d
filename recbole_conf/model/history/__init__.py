"""Models that score a history as it is, and so serve a user whom they never saw."""
