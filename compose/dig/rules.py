"""What the site's owner decides: costs, method, weights, standing rules and what the search is told."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from compose.primitives.errors import ComposeError

METHODS = ("default", "paper")
ORDERS = ("information", "uncertainty")
EFFORT = 0.2  # of the search in each round


@dataclass(frozen=True)
class Costs:
    """The price of one hole, and of one target left in the ground."""

    dig: float = 200
    miss: float = 5000


@dataclass(frozen=True)
class Rules:
    """Everything that `set` can change."""

    dig_cost: float = Costs.dig
    miss_cost: float = Costs.miss
    method: str = "default"
    order: str = "information"
    threshold: float = 0.25  # a grade at or above this stands in for "target"
    truth_weight: float = 1.0
    confident_weight: float = 0.4
    unsure_weight: float = 0.15
    suspect_weight: float = 0.25  # multiplies the weight of a suspect measurement
    recall: float | None = None  # the share of targets that verification must show to be found
    confidence: float = 0.95
    words: Mapping[str, str] = field(default_factory=dict)  # the crew's word -> an outcome
    always: Sequence[str] = ()  # standing rules: dig wherever one of these formulas holds
    search: Mapping[str, Any] = field(default_factory=dict)  # fields of the search's Settings, as JSON

    def __post_init__(self) -> None:
        always = [self.always] if isinstance(self.always, str) else self.always or ()
        object.__setattr__(self, "always", list(dict.fromkeys(always)))
        for name in ("dig_cost", "miss_cost", "truth_weight"):
            self._require(name, 0, math.inf, "above 0")
        for name in ("confident_weight", "unsure_weight", "suspect_weight"):
            self._require(name, -math.ulp(0), math.inf, "0 or more")
        for name in ("threshold", "confidence", *(() if self.recall is None else ("recall",))):
            self._require(name, 0, 1, "between 0 and 1, such as 0.95")
        for name, known in (("method", METHODS), ("order", ORDERS)):
            if getattr(self, name) not in known:
                raise ComposeError(f"The {name} is {' or '.join(known)}, not {getattr(self, name)!r}.")
        if self.miss_cost <= self.dig_cost:
            raise ComposeError(
                f"A miss ({self.miss_cost:g}) must cost more than a hole ({self.dig_cost:g}), "
                "or nothing is worth digging. Are the two swapped?"
            )

    def _require(self, name: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and low < float(value) < high):
            raise ComposeError(f"The {name.replace('_', ' ')} must be {wanted}, not {value!r}.")
        object.__setattr__(self, name, float(value))

    def changed(self, changes: Mapping[str, Any]) -> "Rules":
        """New rules. `costs=Costs(...)` stands for both costs; `words` and `search` add to the old."""
        changes = dict(changes)
        if costs := changes.pop("costs", None):
            if not isinstance(costs, Costs):
                raise ComposeError(f"Give the costs as Costs(dig=200, miss=5000), not {costs!r}.")
            changes = {"dig_cost": costs.dig, "miss_cost": costs.miss, **changes}
        names = [item.name for item in fields(self)]
        if unknown := set(changes) - set(names):
            raise ComposeError(f"There is no setting {min(unknown)!r}. The settings are {', '.join(names)}.")
        changes["words"] = {**self.words, **changes.get("words", {})}
        search = {**self.search, **changes.get("search", {})}
        changes["search"] = {name: value for name, value in search.items() if value is not None}
        return replace(self, **changes)
