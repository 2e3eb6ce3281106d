"""The loops of training that numba compiles."""
