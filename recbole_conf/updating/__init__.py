"""A new run from an old one and the events since."""
