"""A fitted model with its calibrators. Evaluation and serving both ask it, by internal ids."""
