"""MCTS that brings its own grammar."""

from dataclasses import dataclass, field

from compose.agents.mcts import MCTS
from compose.envs.prior import Prior, shipped_prior


@dataclass
class Guided(MCTS):
    """A fit takes its charges from `prior`. With `Prior()` it knows no habit at all."""

    prior: Prior = field(default_factory=shipped_prior)
