"""The run folder: begin it, fill it stage by stage, or take it up where it stopped."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from compose.agents.saved import AGENT_FILE, SavedAgent
from compose.envs.building_blocks import blocks_of
from compose.files import StrPath, write_atomic
from compose.primitives.errors import ComposeError
from compose.training.blocks_file import blocks_source, signature
from compose.training.evaluation import evaluate
from compose.training.iteration import GuideCoach
from compose.training.logs import learning_curve, logging_to
from compose.training.plan import Plan
from compose.training.stages import PolicyCoach

FORMAT, VERSION = "compose-run", 2
BLOCKS_FILE = "blocks.py"

Progress = Callable[[str, float], None]  # the phase, "training" or "evaluating", and the share of it done


def train(
    plan: Plan, folder: StrPath, tasks: int = 20, progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Carry out, finish or extend the plan in a folder, then judge the agent on `tasks` held-out tasks."""
    folder, described = Path(folder), plan.describe()
    coach = GuideCoach(plan) if plan.agent == "guide" else PolicyCoach(plan)
    # Whatever is wrong with the tables or the primitives shows here, before anything is written.
    for held_out in (False, True) if plan.subject != "your formulas" else ():
        source = plan.source(held_out).task
        for number in range(len(getattr(source, "parts", [None]))):
            plan.game(source(number))
    _claim(folder, described, sum(plan.stages))
    progress("training", 0.0)
    agent, lines, resumed = None, [], 0
    with threadpool_limits(1, "blas"):
        with logging_to(folder) as log:
            for number in range(len(plan.stages)):
                checkpoint = folder / "checkpoints" / f"stage_{number + 1:04d}.json"
                if checkpoint.exists():
                    agent = _checkpoint(checkpoint, described)
                    resumed = agent.facts["log"]["steps"]
                else:
                    agent = coach.stage(agent, number)
                    agent = replace(agent, facts={"plan": described, **agent.facts})
                    write_atomic(checkpoint, agent.to_bytes())
                lines.append(agent.facts["log"])
                log(lines[-1])
                progress("training", sum(plan.stages[: number + 1]) / sum(plan.stages))
        assert agent is not None
        blocks = _save(agent, plan, folder)
        curve = learning_curve(lines, coach.yardsticks(), f"{plan.agent}, on {plan.subject}", coach.measure)
        write_atomic(folder / "learning_curve.png", curve)
        evaluation = None
        if tasks > 0 and (evaluation := evaluate(plan, agent, tasks, lambda s: progress("evaluating", s))):
            _write_json(folder / "evaluation.json", "compose-evaluation", evaluation)
    return {
        "folder": str(folder),
        "settings": described | {"steps": lines[-1]["steps"]},
        "resumed_steps": resumed,
        "solutions": [solution.formula for solution in agent.solutions],
        "blocks": blocks,
        "evaluation": evaluation,
    }


def _save(agent: SavedAgent, plan: Plan, folder: Path) -> dict[str, str]:
    """Write the agent and its building blocks, and give each block's formula by its signature."""
    file, data = folder / AGENT_FILE, agent.to_bytes()
    blocks = list(blocks_of(agent.prior.blocks if agent.prior else {}, plan.library.primitives.values()))
    if not (file.exists() and file.read_bytes() == data):
        (folder / "evaluation.json").unlink(missing_ok=True)  # it judged a shorter run
        if source := blocks_source(blocks, plan.library):
            if (
                old := folder / BLOCKS_FILE
            ).exists() and old.read_text() != source:  # it may have been edited
                old.replace(folder / f"blocks_before_{len(plan.stages):04d}.py")
            write_atomic(folder / BLOCKS_FILE, source.encode())
        write_atomic(file, data)
    return {signature(block): block.doc for block in blocks}


def _checkpoint(path: Path, described: dict[str, Any]) -> SavedAgent:
    remedy = "Delete that file, and its stage will be trained again."
    try:
        agent = SavedAgent.load(path)
    except ComposeError as error:
        raise ComposeError(f"{error} {remedy}") from None
    if agent.facts.get("plan") != described or "log" not in agent.facts:
        raise ComposeError(f"{path} belongs to another run. {remedy}")
    return agent


def _claim(folder: Path, wanted: dict[str, Any], steps: int) -> None:
    """Make sure that the folder is new, empty, or this very run's, of this length or a shorter one."""
    file = folder / "settings.json"
    if folder.exists() and not folder.is_dir():
        raise ComposeError(f"{folder} is a file. Give a folder for the run.")
    if not file.exists():
        if folder.exists() and any(not item.name.startswith(".") for item in folder.iterdir()):
            raise ComposeError(f"{folder} holds other files. Choose a new or empty folder for the run.")
        folder.mkdir(parents=True, exist_ok=True)
        _write_json(file, FORMAT, wanted | {"steps": steps})
    try:
        stored = json.loads(file.read_bytes())
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ComposeError(f"{file} is not the settings of a training run. Choose another folder.")
    if stored.get("version") != VERSION:
        raise ComposeError(
            f"{folder} was made by another version of Compose. "
            "Choose another folder; --from goes on from its agent."
        )
    for name, value in wanted.items():
        if stored.get(name) != value:
            raise ComposeError(
                f"{folder} holds a run with {name} {stored.get(name)!r}, not {value!r}. "
                "Repeat its settings to resume it, or choose another folder."
            )
    if not (isinstance(stored.get("steps"), int) and stored["steps"] <= steps):
        raise ComposeError(f"{folder} holds a run of {stored.get('steps')} steps. Ask for as many, or more.")
    _write_json(file, FORMAT, wanted | {"steps": steps})
    (folder / "checkpoints").mkdir(exist_ok=True)


def _write_json(path: Path, kind: str, content: dict[str, Any]) -> None:
    write_atomic(path, json.dumps({"format": kind, "version": VERSION, **content}, indent=2).encode() + b"\n")
