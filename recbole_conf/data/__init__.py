"""Finding, reading and splitting data; drawing negatives and candidates."""
