"""A fitted and calibrated model that answers requests, with original ids."""
