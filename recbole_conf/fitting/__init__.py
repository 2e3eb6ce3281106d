"""Training a model or a stack, for a run or for an update."""
