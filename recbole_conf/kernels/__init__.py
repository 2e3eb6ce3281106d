"""Compiled loops for a CPU. Each runs on one thread, so it is repeatable, and each has a torch twin."""
