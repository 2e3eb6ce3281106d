"""`Stack`: a scorer over scorers, which ranks by the chance of a hit."""
