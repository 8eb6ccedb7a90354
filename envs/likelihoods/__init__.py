"""How labels follow from scores: two classes, several, or ordered ones, behind one interface."""

from compose.envs.likelihoods.base import Likelihood
from compose.envs.likelihoods.binary import Binary, probability
from compose.envs.likelihoods.multinomial import Multinomial
from compose.envs.likelihoods.newton import Fit
from compose.envs.likelihoods.ordinal import Ordinal

__all__ = ["Binary", "Fit", "Likelihood", "Multinomial", "Ordinal", "probability"]
