"""Every learner that is measured, by name, with its settings and the environment that it runs in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

RIVAL_SECONDS = (0.1, 0.5, 2, 10)
EFFORTS = (0.01, 0.1, 1)
YARDSTICKS = ("greedy", "random", "first plies")


@dataclass(frozen=True)
class Learner:
    """One point of the comparison. Learners of one `family` differ only in their budget."""

    name: str
    family: str
    fit: str  # "module:function" within this package
    settings: dict[str, Any] = field(default_factory=dict)
    environment: str | None = None  # a key of environments.REQUIREMENTS; None for the project's own
    budget: str = ""
    after: str = ""  # a learner whose recovered laws count for this one too, which tries only the others

    @property
    def label(self) -> str:
        return f"{self.family}, {self.budget}" if self.budget else self.family

    def scaled(self, factor: float) -> Learner:
        """The same learner with `factor` times the budget, if its settings name one."""
        budgets = {
            key: value * factor for key, value in self.settings.items() if key in ("seconds", "effort")
        }
        return replace(self, settings=self.settings | budgets)


def _compose(name: str, family: str = "Compose", budget: str = "", **settings: Any) -> Learner:
    return Learner(name, family, "ours:compose", settings, budget=budget)


def _key(agent: str) -> str:
    return agent.replace(" ", "-")


def _ladder(name: str, family: str, fit: str, environment: str, **settings: Any) -> list[Learner]:
    return [
        Learner(f"{name}-{s}s", family, fit, {"seconds": s, **settings}, environment, f"{s} s budget")
        for s in RIVAL_SECONDS
    ]


LEARNERS: dict[str, Learner] = {
    learner.name: learner
    for learner in [
        _compose("compose"),
        _compose("compose-25", "Compose, 25 nodes", max_nodes=25),
        _compose("compose-unlimited", "Compose, no size limit", max_nodes=None),
        *(_compose(f"compose-effort-{e}", budget=f"effort {e}", effort=e) for e in EFFORTS if e != 1),
        *(_compose(f"compose-{_key(a)}", f"Compose, {a}", agent=a) for a in YARDSTICKS),
        Learner("logistic", "Logistic regression", "rivals:logistic"),
        Learner("forest", "Random forest", "rivals:forest"),
        Learner("ebm", "EBM", "rivals:ebm", environment="rivals"),
        Learner("lightgbm", "LightGBM", "rivals:lightgbm", environment="rivals"),
        Learner("figs", "FIGS", "rivals:figs", environment="rivals"),
        Learner("gplearn", "gplearn", "rivals:gplearn", environment="rivals"),
        *_ladder("operon", "Operon", "rivals:operon", "rivals"),
        *_ladder("operon-wide", "Operon, all functions", "rivals:operon", "rivals", all_functions=True),
        *_ladder("hroch", "HROCH", "rivals:hroch", "hroch"),
        Learner(
            "hroch-long",
            "HROCH, 32 instructions",
            "rivals:hroch",
            {"seconds": 1.6, "instructions": 32},
            "hroch",
        ),
        Learner("pipelines-compose", "Compose", "ours:on_recordings"),
        Learner("pipelines-1s", "Compose", "ours:on_recordings", {"time_limit": 1}, budget="`time_limit=1`"),
        Learner(
            "pipelines-first-plies", "Compose, first plies", "ours:on_recordings", {"agent": "first plies"}
        ),
        *(
            Learner(
                f"pipelines-deap-{s}s", "DEAP's typed GP", "typed_gp:typed_gp", {"seconds": s}, None, f"{s} s"
            )
            for s in (2, 20)
        ),
        Learner("pipelines-minirocket", "MiniRocket", "rivals:minirocket", {"length": 512}, "aeon"),
        Learner("pipelines-forest", "Random forest", "rivals:forest"),
        Learner("laws-compose", "Compose", "ours:on_laws"),
        Learner(
            "laws-effort-10",
            "Compose",
            "ours:on_laws",
            {"effort": 10},
            budget="then effort 10 on those missed",
            after="laws-compose",
        ),
        *(Learner(f"laws-{_key(a)}", f"Compose, {a}", "ours:on_laws", {"agent": a}) for a in YARDSTICKS),
        Learner(  # about as many candidates as MCTS scores by default
            "laws-greedy-less",
            "Compose, greedy",
            "ours:on_laws",
            {"agent": "greedy", "effort": 0.25},
            budget="effort 0.25",
        ),
        Learner("laws-hroch", "HROCH", "rivals:hroch", {"seconds": 1.4, "instructions": 12}, "hroch"),
        Learner(
            "laws-operon",
            "Operon",
            "rivals:operon",
            {"seconds": 0.8, "all_functions": True, "more": ",sin,cos"},
            "rivals",
        ),
    ]
}


def _all_but(*patterns: str) -> list[str]:
    return [
        name
        for name in LEARNERS
        if not any(fnmatchcase(name, p) for p in (*patterns, "laws-*", "pipelines-*"))
    ]


def _named(prefix: str) -> list[str]:
    return [name for name in LEARNERS if name.startswith(prefix)]


# Who runs in each part. A symbolic rival climbs its ladder of budgets only where it is a contender, and
# runs for 2 seconds elsewhere. EBM without interactions cannot express a planted rule.
LINE_UPS = {
    "pipelines": _named("pipelines-"),
    "fresh-pipelines": _named("pipelines-"),
    "laws": _named("laws-"),
    "fresh-laws": _named("laws-"),
    "tables": [*_all_but("hroch-*s", "operon-wide-*"), "operon-wide-2s"],
    "rules": [*_all_but("compose-25", "compose-unlimited", "ebm", "operon-[0-9]*"), "operon-2s"],
    "fresh": [
        "compose",
        *(f"compose-{_key(agent)}" for agent in YARDSTICKS),
        "logistic",
        "forest",
        "operon-wide-2s",
        "hroch-2s",
    ],
}
