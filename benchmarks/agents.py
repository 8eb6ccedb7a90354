"""The learning agents and the envs, against their targets: python -m benchmarks.agents [PART...] [--quick]"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import tasks
from benchmarks.analysis import interval
from benchmarks.store import RESULTS, Store
from compose.agents.base import make_agent
from compose.agents.episodes import play_episode
from compose.agents.policies import greedy_values, random_values
from compose.agents.saved import shipped
from compose.envs.planted import Task, planted_task
from compose.envs.tasks import table_game
from compose.fit.search import Settings
from compose.training.evaluation import fit_with, play_alone

Rows = Iterator[dict[str, Any]]

SEEDS = 5
GENERATED = 40  # rules for each seed
LADDER = (("mcts", 1.0), ("mcts", 0.3), ("guided", 1.0), ("guided", 0.3))  # agent, effort


def unseen_rules(quick: bool, min_nodes: int) -> Iterator[tuple[dict[str, Any], Task]]:
    """For each seed, new generated rules of the held-out kind, and new rows for the benchmark's own rules."""
    named = [name for name, rule in tasks.PLANTED.items() if tasks.formula_size(rule.formula) >= min_nodes]
    for seed in range(2 if quick else SEEDS):
        rng = np.random.default_rng([2027, seed])
        for _ in range(2 if quick else GENERATED):
            task = planted_task(rng, held_out=True, min_nodes=min_nodes)
            yield {"rules": "generated", "task": task.name, "seed": seed}, task
        for name in named[-1:] if quick else named:
            train, test = (
                tasks.planted(name, seed + 1, 200, 0.05 * (seed % 2)),
                tasks.planted(name, 1000, 5000),
            )
            task = Task(name, *train, *test, tasks.formula_size(tasks.PLANTED[name].formula))
            yield {"rules": "benchmark", "task": name, "seed": seed}, task


def xor(quick: bool) -> Rows:
    """Target: a perfect chain of 3 on 9 seeds of 10, after 2 s of training for q and 30 s for the others."""
    for name in ("q", "dqn", "ppo"):
        agent: Any = make_agent(name)
        for seed in range(1 if quick else 10):
            env, began = gymnasium.make("compose/Xor-v0"), time.process_time()
            trained = agent.learn(env, seed)
            seconds, episode = time.process_time() - began, play_episode(env, trained.act)
            shortest = len(episode.actions) == 3 and episode.score > 1 - 1e-9
            yield {
                "agent": name,
                "seed": seed,
                "chain": episode.actions,
                "shortest": shortest,
                "seconds": seconds,
            }


def speed(quick: bool) -> Rows:
    """Target: 20,000 steps a second on Xor-v0, and 2,000 on 200 rows by 10 columns. Moves are random."""
    X, y = tasks.planted("gravity", 1, 200)
    for name, steps, arguments in (
        ("Xor", 20_000, {}),
        ("Compose", 3000, {"X": X, "y": y}),
        ("Tasks", 150, {}),
    ):
        for seed in range(1 if quick else 3):
            env, rng = gymnasium.make(f"compose/{name}-v0", **arguments), np.random.default_rng(seed)

            def act(bare: Any, rng: np.random.Generator = rng) -> int:
                legal = bare.action_masks().nonzero()[0]
                return legal[int(rng.random() * len(legal))]

            play_episode(env, act, seed)  # loads the kernels
            done, began = 0, time.process_time()
            while done < steps:
                done += len(play_episode(env, act).actions)
            yield {"env": name, "seed": seed, "steps_per_second": done / (time.process_time() - began)}


def stock(quick: bool) -> Rows:
    """Target: Stable-Baselines3's PPO and DQN, which know nothing of masks, learn in the envs unchanged."""
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.monitor import Monitor

    X, y = tasks.planted("bmi", 1, 200)
    for name, arguments in (("Xor", {}), ("Compose", {"X": X, "y": y})):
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


def alone(quick: bool) -> Rows:
    """Target: a trained policy recovers twice as many rules as random play, in equally many episodes."""
    players = {"random": random_values(0), "greedy": greedy_values}
    players |= {name: shipped(name).policy.values for name in ("dqn", "ppo")}
    for case, task in unseen_rules(quick, min_nodes=3):
        game = table_game(task.X, task.y)
        for name, values in players.items():
            for episodes in (1, 4, 16):
                yield {
                    **case,
                    "agent": name,
                    "episodes": episodes,
                    **play_alone(task, game, values, episodes),
                }


def guide(quick: bool) -> Rows:
    """Target: guided MCTS recovers as many rules of 7 or more nodes as plain MCTS, in half the expansions."""
    for number, (case, task) in enumerate(unseen_rules(quick, min_nodes=7)):
        if not number:
            fit_with(task, Settings(agent="guided", effort=0.2))  # loads the kernels and the guide
        for name, effort in LADDER:
            settings = Settings(agent=name, effort=effort, random_state=case["seed"])
            yield {**case, "agent": name, "effort": effort, **fit_with(task, settings)}


def tables(quick: bool) -> Rows:
    """The guide learnt on simulated rules. It must not lose on real tables."""
    for name in tasks.TABLES[: 2 if quick else None]:
        X, X_test, y, y_test = tasks.thin_split(*tasks.table(name), 0)
        for agent in ("mcts", "guided"):
            yield {
                "task": name,
                "agent": agent,
                **fit_with(Task(name, X, y, X_test, y_test), Settings(agent=agent)),
            }


def _spread(values: pd.Series) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*interval(values))


def summary(part: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Means. In brackets are 95% intervals over seeds, or over tables."""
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
    if part == "alone":
        return rows.pivot_table("recovered", ["rules", "episodes"], "agent")
    if part == "tables":
        areas = rows.pivot(index="task", columns="agent", values="auc")
        means = rows.groupby("agent")[["auc", "expansions", "seconds"]].mean()
        return means.assign(auc_lead=pd.Series({"guided": _spread(areas.guided - areas.mcts)}))
    seeds = rows.groupby(["rules", "agent", "effort", "seed"])[["recovered", "expansions", "seconds"]].mean()
    plain = seeds.recovered.xs(("mcts", 1.0), level=["agent", "effort"])
    seeds["lead"] = seeds.recovered - plain.loc[seeds.index.droplevel(["agent", "effort"])].to_numpy()
    measures = {"recovered": _spread, "lead": _spread, "expansions": "mean", "seconds": _spread}
    return seeds.groupby(["rules", "agent", "effort"]).agg(measures)


PARTS = {part.__name__: part for part in (xor, speed, stock, alone, guide, tables)}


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
