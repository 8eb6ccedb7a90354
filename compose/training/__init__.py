"""Training runs: an agent practises on many tasks, in a folder that holds everything about the run."""

from compose.training.plan import Plan
from compose.training.run import train

__all__ = ["Plan", "train"]
