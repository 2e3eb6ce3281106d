"""Loops that numba compiles. They are imported only where they are used, since numba is slow to import."""
