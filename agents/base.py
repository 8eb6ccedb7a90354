"""What an agent is, and how one is found by name."""

import os
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from compose.envs.game import Game
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array


class Agent(Protocol):
    """One that has an attribute `prior` also supplies the grammar of a fit."""

    def play(self, game: Game, rng: np.random.Generator) -> Any:
        """Call `game.moves` and `game.play` until `game.spent`. The terms scored collect in `game.pool`."""


class Policy(Protocol):
    def __call__(self, features: Array) -> Array:
        """One score for each line of `Moves.features`; higher is played sooner."""


AGENTS = {
    "mcts": "mcts:MCTS",
    "guided": "guided:Guided",
    "q": "tabular:QAgent",
    "dqn": "saved:shipped_dqn",
    "ppo": "saved:shipped_ppo",
    "random": "baselines:RandomAgent",
    "greedy": "baselines:GreedyAgent",
}


def make_agent(agent: str | os.PathLike[str] | Agent) -> Agent:
    """An agent from its name, its saved file or run folder, or itself."""
    if not isinstance(agent, str | os.PathLike):
        if isinstance(agent, type):
            raise ComposeError(f"Give an agent, not its class: {agent.__name__}().")
        if not callable(getattr(agent, "play", None)):
            raise ComposeError(f"An agent needs a method play(game, rng), which {agent!r} lacks.")
        return agent
    from compose.agents.saved import AGENT_FILE, SavedAgent

    # A run may be called "q" too, and whoever trained it means the run.
    if isinstance(agent, str) and agent in AGENTS and not os.path.isfile(os.path.join(agent, AGENT_FILE)):
        return built_in(agent)
    if not os.path.exists(agent):
        raise ComposeError(
            f"There is no agent {str(agent)!r}. Choose from {', '.join(AGENTS)}, or a trained one's path."
        )
    return SavedAgent.load(agent).agent()


def built_in(name: str) -> Agent:
    module, maker = AGENTS[name].split(":")
    return getattr(import_module(f"compose.agents.{module}"), maker)()
