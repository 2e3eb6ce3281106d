"""Predictive distributions of a rating. All values are on the user's scale."""

from recbole_conf.distributions.gaussian import Gaussian
from recbole_conf.distributions.masses import Masses
from recbole_conf.distributions.scale import RatingScale

Distribution = Gaussian | Masses

__all__ = ["Distribution", "Gaussian", "Masses", "RatingScale"]
