"""What an agent is, and how one is found by name."""

import os
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from compose.envs.game import Game
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array


class Agent(Protocol):
    def play(self, game: Game, rng: np.random.Generator) -> Any:
        """Call `game.moves` and `game.play` until `game.spent`. The terms scored collect in `game.pool`."""


class Policy(Protocol):
    def __call__(self, features: Array) -> Array:
        """One score for each line of `Moves.features`; higher is played sooner."""


AGENTS = {
    "mcts": "mcts:MCTS",
    "q": "tabular:QAgent",
    "random": "baselines:RandomAgent",
    "greedy": "baselines:GreedyAgent",
}


def make_agent(agent: str | os.PathLike[str] | Agent) -> Agent:
    """An agent from its name, its saved file, or itself."""
    if not isinstance(agent, str | os.PathLike):
        if not callable(getattr(agent, "play", None)):
            raise ComposeError(f"An agent needs a method play(game, rng), which {agent!r} lacks.")
        return agent
    if agent not in AGENTS:
        raise ComposeError(f"There is no agent {str(agent)!r}. Choose from {', '.join(AGENTS)}.")
    module, name = AGENTS[str(agent)].split(":")
    return getattr(import_module(f"compose.agents.{module}"), name)()
