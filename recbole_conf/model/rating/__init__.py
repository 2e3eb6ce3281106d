"""The models that predict a rating and its distribution."""
