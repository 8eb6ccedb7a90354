"""Trained agents as versioned JSON: numbers and names only, so opening one never runs code."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from compose.agents.base import Agent
from compose.agents.guided import Guided
from compose.agents.policies import TEMPERATURE, CellPolicy, NetworkPolicy, PolicyAgent
from compose.envs.prior import Prior, shipped_prior
from compose.envs.view import MOVE_FEATURES, STATE_FEATURES
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Setting

FORMAT, VERSION = "compose-agent", 2
AGENT_FILE = "agent.json"  # in a run folder
MAX_BYTES = 16 * 2**20

Method = Literal["q", "dqn", "ppo", "guide"]
_SHAPES: dict[str, dict[str, tuple[int, ...]]] = {
    "q": {"values": (CellPolicy.CELLS,), "visits": (CellPolicy.CELLS,)},
    "dqn": NetworkPolicy.shapes("moves", "state"),
    "ppo": NetworkPolicy.shapes("moves", "state", "critic"),
    "guide": NetworkPolicy.shapes("moves"),
}


class Solution(BaseModel, frozen=True, allow_inf_nan=False):
    """A term that worked, without its columns' names or its constants."""

    source: str  # the task, model or formula that gave it
    formula: str
    width: Annotated[int, Field(ge=0, le=10**7)]  # of the widest vector on offer, or 0
    weight: Annotated[float, Field(ge=0, le=1)]


def _pattern(pattern: Any, depth: int = 0) -> Any:
    is_name = isinstance(pattern, str) and pattern.isidentifier() and depth
    if not is_name:
        if not (
            isinstance(pattern, list) and 1 < len(pattern) <= 12 and depth < 6 and isinstance(pattern[0], str)
        ):
            raise ValueError("not a building block")
        for part in pattern:
            _pattern(part, depth + 1)
    return pattern


_Weights = dict[str, dict[str, Annotated[float, Field(ge=-1e3, le=1e3)]]]


class _Prior(BaseModel, strict=True, allow_inf_nan=False):
    weights: _Weights
    hedges: Annotated[list[_Weights], Field(max_length=8)] = []
    values: dict[str, Annotated[list[Setting], Field(max_length=1000)]]
    blocks: Annotated[dict[str, Annotated[Any, AfterValidator(_pattern)]], Field(max_length=50)]


class _File(BaseModel, strict=True, allow_inf_nan=False):
    method: Method
    move_features: list[str]
    state_features: list[str]
    facts: dict[str, Any]
    arrays: dict[str, list[float]]  # flattened; the method fixes their shapes
    # Version 1 has none of these.
    plays_unscored: bool = False
    prior: _Prior | None = None
    solutions: list[Annotated[Solution, Field(strict=False)]] = []


@dataclass(frozen=True, eq=False)
class SavedAgent:
    """A policy's arrays, or a guide's prior with the solutions that taught it."""

    method: Method
    arrays: dict[str, Array] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # how it was trained
    plays_unscored: bool = False  # whether it has practised on recordings, whose steps are not scored
    prior: Prior | None = None
    solutions: tuple[Solution, ...] = ()

    @property
    def policy(self) -> NetworkPolicy | CellPolicy:
        if not self.arrays:
            return NetworkPolicy.untrained()
        if self.method == "q":
            return CellPolicy(self.arrays)
        return NetworkPolicy(self.arrays, 1.0 if self.method == "ppo" else TEMPERATURE)

    def guided(self) -> Guided:
        """MCTS with this agent's prior, and with its policy to order the scored moves."""
        return Guided(self.policy if self.arrays else None, prior=self.prior or shipped_prior())

    def agent(self) -> Agent:
        if self.method == "guide":
            return self.guided()
        return PolicyAgent(self.policy, None if self.plays_unscored else True)

    def to_bytes(self) -> bytes:
        # The shortest text that gives back each float32 exactly, which a resumed run relies on.
        arrays = {name: list(map(float, array.ravel().astype(str))) for name, array in self.arrays.items()}
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "facts": self.facts,
            "solutions": [solution.model_dump() for solution in self.solutions],
            "prior": self.prior and vars(self.prior),
            "plays_unscored": self.plays_unscored,
            "move_features": MOVE_FEATURES if arrays else [],
            "state_features": STATE_FEATURES if arrays else [],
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
        if not ({*file.move_features} <= {*MOVE_FEATURES} and {*file.state_features} <= {*STATE_FEATURES}):
            raise ComposeError("it was trained on other observations than this Compose gives; train it again")
        shapes = {} if file.method == "guide" and file.prior and not file.arrays else _SHAPES[file.method]
        arrays = {name: _array(file, name, shape, stored["version"]) for name, shape in shapes.items()}
        prior = Prior(**vars(file.prior)) if file.prior else None
        return cls(file.method, arrays, file.facts, file.plays_unscored, prior, tuple(file.solutions))


def _array(file: _File, name: str, shape: tuple[int, ...], version: int) -> Array:
    """In today's shape. A feature, path or tiling that the agent never had gets no weight."""
    values, array = np.array(file.arrays.get(name, [])), np.zeros(shape, np.float32)
    places: Any = slice(None)
    if name in ("moves.0.weight", "direct.weight"):
        places = list(map(MOVE_FEATURES.index, file.move_features))
    elif name in ("state.0.weight", "critic.0.weight", "context.weight"):
        places = list(map(STATE_FEATURES.index, file.state_features))
    if version == 1 and name in ("direct.weight", "context.weight"):
        return array
    if version == 1 and file.method == "q":
        places = slice(CellPolicy.FIRST_TILING)
    if values.size != array[..., places].size or np.abs(values).max(initial=0) > 1e9:
        raise ComposeError(f"it is damaged at {name!r}")
    array[..., places] = values.reshape(array[..., places].shape)
    return array


@cache
def shipped(method: Method) -> SavedAgent:
    """An agent that comes with Compose: "dqn", "ppo", or "guide", which is the prior of a default fit."""
    if method == "guide":
        return SavedAgent(method, prior=shipped_prior())
    return SavedAgent.load(Path(__file__).with_name(f"shipped_{method}.json"))


def shipped_dqn() -> Agent:
    return shipped("dqn").agent()


def shipped_ppo() -> Agent:
    return shipped("ppo").agent()
