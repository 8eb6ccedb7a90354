"""Trained agents as versioned JSON: numbers and names only, so opening one never runs code."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from compose.agents.base import Agent
from compose.agents.mcts import MCTS
from compose.agents.policies import CellPolicy, NetworkPolicy, PolicyAgent
from compose.envs.view import MOVE_FEATURES, STATE_FEATURES
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array

FORMAT, VERSION = "compose-agent", 2
AGENT_FILE = "agent.json"  # in a run folder
MAX_BYTES = 2**20

Method = Literal["q", "dqn", "ppo", "guide"]
_SHAPES: dict[str, dict[str, tuple[int, ...]]] = {
    "q": {"values": (CellPolicy.CELLS,), "visits": (CellPolicy.CELLS,)},
    "dqn": NetworkPolicy.shapes("moves", "state"),
    "ppo": NetworkPolicy.shapes("moves", "state", "critic"),
    "guide": NetworkPolicy.shapes("moves"),
}


class _File(BaseModel, strict=True, allow_inf_nan=False):
    method: Method
    move_features: list[str]
    state_features: list[str]
    facts: dict[str, Any]
    arrays: dict[str, list[float]]  # flattened; the method fixes their shapes


@dataclass(frozen=True, eq=False)
class SavedAgent:
    method: Method
    arrays: dict[str, Array]
    facts: dict[str, Any] = field(default_factory=dict)  # how it was trained

    @property
    def policy(self) -> NetworkPolicy | CellPolicy:
        return CellPolicy(self.arrays) if self.method == "q" else NetworkPolicy(self.arrays)

    def guided(self) -> MCTS:
        """MCTS with this policy as its guide."""
        return MCTS(self.policy)

    def agent(self) -> Agent:
        return self.guided() if self.method == "guide" else PolicyAgent(self.policy)

    def to_bytes(self) -> bytes:
        # Nine digits give back every float32 exactly, which a resumed run relies on.
        arrays = {name: [float(f"{x:.9g}") for x in array.flat] for name, array in self.arrays.items()}
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "facts": self.facts,
            "move_features": MOVE_FEATURES,
            "state_features": STATE_FEATURES,
            "arrays": arrays,
        }
        return json.dumps(stored, separators=(",", ":"), allow_nan=False).encode() + b"\n"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> SavedAgent:
        """Open an agent's file, or the run folder that holds one."""
        file = Path(path)
        if file.is_dir() and not (file := file / AGENT_FILE).is_file():
            raise ComposeError(
                f"{path} holds no {AGENT_FILE}. If it is an unfinished run, train it to the end."
            )
        try:
            with file.open("rb") as stream:
                return cls._read(stream.read(MAX_BYTES + 1))
        except (OSError, ComposeError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ComposeError(f"Cannot open the agent {file}: {reason}.") from None

    @classmethod
    def _read(cls, data: bytes) -> SavedAgent:
        if FORMAT.encode() not in data[:4096] or len(data) > MAX_BYTES:
            raise ComposeError("it is not an agent saved by `compose train`")
        try:
            stored = json.loads(data)
        except (ValueError, RecursionError):
            raise ComposeError("it is cut short or damaged") from None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ComposeError("it is not an agent saved by `compose train`")
        if stored.get("version") not in range(1, VERSION + 1):
            raise ComposeError(
                f"it has version {stored.get('version')!r}, newer than {VERSION}; upgrade Compose"
            )
        try:
            file = _File.model_validate(stored)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise ComposeError(f"it is damaged at {place!r}") from None
        if not set(file.move_features) <= set(MOVE_FEATURES) or tuple(file.state_features) != STATE_FEATURES:
            raise ComposeError("it was trained on other observations than this Compose gives; train it again")
        arrays = {}
        for name, shape in _SHAPES[file.method].items():
            values = np.array(file.arrays.get(name, []))
            if name == "moves.0.weight" and values.size == shape[0] * len(file.move_features):
                values = _by_feature(values.reshape(shape[0], -1), file.move_features)
            if values.size != np.prod(shape) or np.abs(values).max() > 1e9:
                raise ComposeError(f"it is damaged at {name!r}")
            arrays[name] = values.astype(np.float32).reshape(shape)
        return cls(file.method, arrays, file.facts)


def _by_feature(weights: Array, names: list[str]) -> Array:
    """A first layer for today's features. One that the agent never saw gets no weight."""
    widened = np.zeros((len(weights), len(MOVE_FEATURES)))
    widened[:, list(map(MOVE_FEATURES.index, names))] = weights
    return widened


@cache
def shipped(method: Method) -> SavedAgent:
    """The agent that comes with Compose, trained on generated rules."""
    return SavedAgent.load(Path(__file__).with_name(f"shipped_{method}.json"))


def guided() -> Agent:
    """MCTS with the shipped guide."""
    return shipped("guide").agent()
