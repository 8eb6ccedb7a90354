"""The run folder: begin it, fill it stage by stage, or take it up where it stopped."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from compose.agents.saved import AGENT_FILE, SavedAgent
from compose.files import StrPath, write_atomic
from compose.primitives.errors import ComposeError
from compose.training.evaluation import evaluate
from compose.training.logs import learning_curve, logging_to
from compose.training.plan import Plan
from compose.training.stages import coach

FORMAT, VERSION = "compose-run", 1

Progress = Callable[[str, float], None]  # the phase, "training" or "evaluating", and the share of it done


def train(
    plan: Plan, folder: StrPath, tasks: int = 30, progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Carry out the plan in a folder, or finish it there, then judge the agent on `tasks` held-out tasks."""
    folder, trainer = Path(folder), coach(plan)
    # Whatever is wrong with the tables or the primitives shows here, before anything is written.
    plan.game(plan.source(held_out=False)(np.random.default_rng(0)))
    _claim(folder, plan)
    progress("training", 0.0)
    agent, lines, resumed = None, [], 0
    with threadpool_limits(1, "blas"):
        with logging_to(folder) as log:
            for number in range(len(plan.stages)):
                checkpoint = folder / "checkpoints" / f"stage_{number + 1:04d}.json"
                if checkpoint.exists():
                    agent = _checkpoint(checkpoint, plan)
                    resumed += plan.stages[number]
                else:
                    agent = trainer.stage(agent, number)
                    write_atomic(checkpoint, agent.to_bytes())
                lines.append(agent.facts["log"])
                log(lines[-1])
                progress("training", (number + 1) / len(plan.stages))
        assert agent is not None
        write_atomic(folder / AGENT_FILE, agent.to_bytes())
        title = f"{plan.agent}, on {'generated rules' if plan.tables is None else 'your own data'}"
        write_atomic(
            folder / "learning_curve.png", learning_curve(lines, trainer.yardsticks(), title, trainer.measure)
        )
        evaluation = None
        if tasks > 0:
            evaluation = evaluate(plan, agent, tasks, lambda share: progress("evaluating", share))
            _write_json(folder / "evaluation.json", "compose-evaluation", evaluation)
    return {
        "folder": str(folder),
        "settings": plan.describe(),
        "resumed_steps": resumed,
        "evaluation": evaluation,
    }


def _checkpoint(path: Path, plan: Plan) -> SavedAgent:
    remedy = "Delete that file, and its stage will be trained again."
    try:
        agent = SavedAgent.load(path)
    except ComposeError as error:
        raise ComposeError(f"{error} {remedy}") from None
    if agent.facts.get("plan") != plan.describe() or "log" not in agent.facts:
        raise ComposeError(f"{path} belongs to another run. {remedy}")
    return agent


def _claim(folder: Path, plan: Plan) -> None:
    """Make sure that the folder is new, empty, or this very run's."""
    file, wanted = folder / "settings.json", plan.describe()
    if folder.exists() and not folder.is_dir():
        raise ComposeError(f"{folder} is a file. Give a folder for the run.")
    if not file.exists():
        if folder.exists() and any(not item.name.startswith(".") for item in folder.iterdir()):
            raise ComposeError(f"{folder} holds other files. Choose a new or empty folder for the run.")
        folder.mkdir(parents=True, exist_ok=True)
        _write_json(file, FORMAT, wanted)
    try:
        stored = json.loads(file.read_bytes())
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ComposeError(f"{file} is not the settings of a training run. Choose another folder.")
    if stored.get("version") != VERSION:
        raise ComposeError(f"{folder} was made by another version of Compose. Choose another folder.")
    for name, value in wanted.items():
        if stored.get(name) != value:
            raise ComposeError(
                f"{folder} holds a run with {name} {stored.get(name)!r}, not {value!r}. "
                "Repeat its settings to resume it, or choose another folder."
            )
    (folder / "checkpoints").mkdir(exist_ok=True)


def _write_json(path: Path, kind: str, content: dict[str, Any]) -> None:
    write_atomic(path, json.dumps({"format": kind, "version": VERSION, **content}, indent=2).encode() + b"\n")
