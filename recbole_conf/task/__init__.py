"""What a confidence is the chance of, with a file for each such event; and the splits, folds and plans that follow."""
