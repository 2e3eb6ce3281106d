"""The table of models. Listing them imports no torch."""
