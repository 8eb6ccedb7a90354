"""The learning agents and the envs, against their targets: python -m benchmarks.agents [PART...] [--quick]"""

from __future__ import annotations

import argparse
import resource
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import fresh_pipelines, pipelines, sensor, tasks
from benchmarks.analysis import interval
from benchmarks.store import RESULTS, Store
from compose import Library
from compose.agents.episodes import play_episode
from compose.agents.guided import Guided
from compose.agents.policies import greedy_values, random_values
from compose.agents.saved import SavedAgent, shipped
from compose.envs.game import Game
from compose.envs.planted import Goal, Task, area
from compose.envs.prior import Prior
from compose.envs.suites import SIZE, TIERS
from compose.primitives.expression import evaluate
from compose.primitives.formula import parse
from compose.training import Plan, train
from compose.training.evaluation import EPISODES, fit_with, play_alone

Rows = Iterator[dict[str, Any]]

LIBRARY = Library(["arithmetic", sensor])
FAMILIES = pipelines.FAMILIES | fresh_pipelines.FAMILIES
HALVES = [list(pipelines.FAMILIES)[first::2] for first in (0, 1)]  # a guide trains on one
TRAINING_INSTANCES, TEST_INSTANCES = range(10, 15), range(2, 4)


def trained(plan: Plan) -> SavedAgent:
    with TemporaryDirectory() as folder:
        train(plan, folder, tasks=0)
        return SavedAgent.load(folder)


def recordings(family: str, instance: int, rows: int = 100) -> Task:
    """By the protocol of pipelines.py."""
    X, y, vectors, formula = pipelines.task(family, instance, rows, 0, FAMILIES)
    X_test, y_test, _, _ = pipelines.task(family, instance, 600, 99, FAMILIES)
    inputs = {name: X_test.filter(regex=f"^{name}_").to_numpy() for name in vectors}
    own = area(y_test, evaluate(parse(formula, LIBRARY.primitives, dict.fromkeys(vectors, "vector")), inputs))
    return Task(
        family, X, y, X_test, y_test, goal=Goal(max(own, 1 - own) - 0.03), settings={"vectors": vectors}
    )


def guide_plan(half: int, quick: bool) -> Plan:
    """A default run on 20 tables."""
    cases = [recordings(*case) for case in product(HALVES[half], TRAINING_INSTANCES[: 2 if quick else None])]
    tables = [(task.X, task.y, task.settings) for task in cases]
    return Plan(steps=4096 if quick else None, tables=tables, primitives=LIBRARY)


@cache
def guide_of(half: int, quick: bool) -> Guided:
    return trained(guide_plan(half, quick)).guided()


def guides(family: str, quick: bool) -> dict[str, Guided]:
    """The untrained agents, and those that did and did not train on the family's other instances."""
    agents = {"no prior": Guided(prior=Prior()), "default": Guided()}
    if family not in pipelines.FAMILIES:
        return agents | {"unseen": guide_of(list(FAMILIES).index(family) % 2, quick)}
    half = int(family in HALVES[1])
    return agents | {"unseen": guide_of(1 - half, quick), "seen": guide_of(half, quick)}


def cases(quick: bool) -> Iterator[tuple[dict[str, Any], str, int]]:
    for family, instance in product(
        list(FAMILIES)[:: 8 if quick else 1], TEST_INSTANCES[: 1 if quick else None]
    ):
        group = "pipelines" if family in pipelines.FAMILIES else "fresh"
        yield {"families": group, "task": family, "seed": instance}, family, instance


def xor(quick: bool) -> Rows:
    """Target: a perfect chain of 3 on 9 seeds of 10, after 2 s of training for q and 30 s for the others."""
    from compose.agents.sb3 import DQNAgent, PPOAgent
    from compose.agents.tabular import QAgent

    for name, agent in {"q": QAgent(), "dqn": DQNAgent(), "ppo": PPOAgent()}.items():
        for seed in range(1 if quick else 10):
            env, began = gymnasium.make("compose/Xor-v0"), time.process_time()
            learnt = agent.learn(env, seed)
            seconds, episode = time.process_time() - began, play_episode(env, learnt.act)
            shortest = len(episode.actions) == 3 and episode.score > 1 - 1e-9
            yield {
                "agent": name,
                "seed": seed,
                "chain": episode.actions,
                "shortest": shortest,
                "seconds": seconds,
            }


def speed(quick: bool) -> Rows:
    """Target: 20,000 random steps a second on Xor-v0, and 10,000 unscored on 200 rows by 10 columns."""
    X, y = tasks.planted("gravity", 1, 200)
    for name, steps, arguments in (
        ("Xor", 20_000, {}),
        ("Compose", 10_000, {"X": X, "y": y, "scored": False}),
        ("Compose", 300, {"X": X, "y": y}),
        ("Tasks", 600, {"suite": "pipelines", "scored": False, "episodes_per_task": 48}),
        ("Tasks", 60, {}),
    ):
        label = f"{name}{', unscored' * ('scored' in arguments)}"
        for seed in range(1 if quick else 3):
            env, rng = gymnasium.make(f"compose/{name}-v0", **arguments), np.random.default_rng(seed)

            def act(bare: Any, rng: np.random.Generator = rng) -> int:
                legal = bare.action_masks().nonzero()[0]
                return legal[int(rng.random() * len(legal))]

            play_episode(env, act, seed)  # loads the kernels
            done, began = 0, time.process_time()
            while done < steps:
                done += len(play_episode(env, act).actions)
            yield {"env": label, "seed": seed, "steps_per_second": done / (time.process_time() - began)}


def stock(quick: bool) -> Rows:
    """Target: Stable-Baselines3's PPO and DQN, which know nothing of masks, learn in the envs unchanged."""
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.monitor import Monitor

    X, y = tasks.planted("bmi", 1, 200)
    for name, arguments in (("Xor", {}), ("Compose", {"X": X, "y": y, "scored": False, "slots": 24})):
        for algorithm in (PPO, DQN):
            env = Monitor(gymnasium.make(f"compose/{name}-v0", **arguments))
            model = algorithm("MlpPolicy", env, seed=0)
            model.set_logger(Logger(None, []))
            model.learn(2048 if quick else 12_288)
            returns = env.get_episode_rewards()
            yield {
                "env": name,
                "agent": algorithm.__name__,
                "first": np.mean(returns[:100]),
                "last": np.mean(returns[-100:]),
            }


def suites(quick: bool) -> Rows:
    """Target: on deep pipelines, each learner solves twice greedy's share, and at least 30%."""
    q = trained(Plan("q", 512 if quick else None, suite="pipelines"))
    players = {"random": random_values(0), "greedy": greedy_values, "q": q.policy.values}
    players |= {name: shipped(name).policy.values for name in ("dqn", "ppo")}
    for suite, number in product(TIERS, range(1 if quick else SIZE)):
        env: Any = gymnasium.make("compose/Tasks-v0", suite=suite, held_out=True, scored=False).unwrapped
        env.reset(options={"task": number})
        case = {"suite": suite, "task": number}
        yield {**case, "agent": "planted", "return": env.best_return}
        for name, values in players.items():
            if name != "q" or suite.startswith("pipelines"):
                game, scored = Game(env.game.board, stock=env.game.stock), name == "greedy" or None
                yield {**case, "agent": name, **play_alone(env.task, game, values, EPISODES, scored)}


def guide(quick: bool) -> Rows:
    """Target: as many solved as by a default fit, at a fifth of its effort; on seen families, a twentieth."""
    plan = Plan(primitives=LIBRARY)
    for case, family, instance in cases(quick):
        task = recordings(family, instance)
        for (name, agent), effort in product(guides(family, quick).items(), (1, 0.2, 0.05)):
            yield {**case, "agent": name, "effort": effort, **fit_with(plan, task, agent, effort)}


def thin(quick: bool) -> Rows:
    """Target: from 20 recordings of an unseen family, a trained guide adds 0.05 to the AUC."""
    plan = Plan(primitives=LIBRARY)
    for case, family, instance in cases(quick):
        task = recordings(family, instance, rows=20)
        for name, agent in guides(family, quick).items():
            yield {**case, "agent": name, **fit_with(plan, task, agent)}


def foreign(quick: bool) -> Rows:
    """Target: a guide from another field loses at most 0.005 of AUC, and takes at most 1.5 times as long."""
    from_laws = trained(Plan(steps=4096 if quick else 16_384, suite="laws")).guided()
    for name in tasks.TABLES[: 2 if quick else None]:
        X, X_test, y, y_test = tasks.thin_split(*tasks.table(name), 0)
        for label, agent in (("default", Guided()), ("unseen", from_laws)):
            result = fit_with(Plan(), Task(name, X, y, X_test, y_test), agent)
            yield {"families": "tables, from laws", "task": name, "seed": 0, "agent": label, **result}
    env: Any = gymnasium.make("compose/Tasks-v0", suite="pipelines", held_out=True, scored=False).unwrapped
    for number in range(2 if quick else 18):
        for label, agent in (("default", Guided()), ("unseen", guide_of(0, quick))):
            result = fit_with(Plan(), env.source.task(number), agent)
            yield {"families": "another library", "task": number, "seed": 0, "agent": label, **result}


def cost(quick: bool) -> Rows:
    """Target: a default run on 20 tables takes at most 10 CPU minutes and 2 GB. Run this part alone."""
    with TemporaryDirectory() as folder:
        plan, began = guide_plan(0, quick), time.process_time()
        verdict = train(plan, Path(folder), 2 if quick else 20)["evaluation"]["verdict"]
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield {"minutes": (time.process_time() - began) / 60, "gigabytes": gigabytes, "verdict": verdict}


def _spread(values: pd.Series) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*interval(values))


def summary(part: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Means. In brackets are 95% intervals over families or tables."""
    if part == "xor":
        return rows.groupby("agent").agg(
            seeds=("seed", "size"),
            shortest=("shortest", "sum"),
            mean_s=("seconds", "mean"),
            max_s=("seconds", "max"),
        )
    if part == "speed":
        return rows.groupby("env")[["steps_per_second"]].median().round()
    if part == "stock":
        return rows.set_index(["env", "agent"]).add_suffix(" 100 returns")
    if part == "cost":
        return rows
    if part == "suites":
        return rows.astype({"is_success": float}).pivot_table(
            ["is_success", "return"], "suite", "agent", sort=False
        )
    if part == "guide":
        return rows.pivot_table(["is_success", "seconds"], ["families", "agent"], "effort", sort=False)
    paired = rows.set_index(["families", "task", "seed"])
    paired["lead"] = paired.test_score - paired[paired.agent == "default"].test_score.reindex(paired.index)
    by_task = paired.groupby(["families", "agent", "task"])[["test_score", "lead", "seconds"]].mean()
    return by_task.groupby(["families", "agent"]).agg(
        {"test_score": "mean", "lead": _spread, "seconds": "mean"}
    )


PARTS = {part.__name__: part for part in (xor, speed, stock, suites, guide, thin, foreign, cost)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.agents", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="a few cases, kept apart from the real results")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}; choose from {', '.join(PARTS)}")
    for part in options.parts or PARTS:
        with threadpool_limits(1):
            rows = list(PARTS[part](options.quick))
        Store(RESULTS / "quick" if options.quick else RESULTS).save("agents", part, rows)
        print(
            f"{part}: {PARTS[part].__doc__}\n{summary(part, pd.DataFrame(rows)).round(3).to_string()}\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
