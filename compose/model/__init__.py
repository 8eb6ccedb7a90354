"""A fitted model and its file. Neither needs numba or scikit-learn."""

from compose.model.frontier import Frontier, FrontierPoint
from compose.model.model import UNDEFINED_RULE, Model

__all__ = ["UNDEFINED_RULE", "Frontier", "FrontierPoint", "Model"]
