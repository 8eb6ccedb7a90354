"""The site in `compose demo`."""

import tempfile
from pathlib import Path

from compose.cli.dig_start import say_comparison
from compose.cli.options import progress, say
from compose.dig.wording import money


def run(report: Path | None = None) -> None:
    """Dig a small simulated ordnance site to its stop, and compare. `report` is where to write its page."""
    from compose.dig import DigProject, replay
    from compose.ordnance import VECTORS, simulate_site

    frame = simulate_site(anomalies=500, seed=0, target_share=0.06)
    truth = dict(zip(frame["id"], frame.pop("target") == 1, strict=True))
    say(f"A simulated ordnance site: {len(frame)} anomalies, graded by a simulated expert.")
    with tempfile.TemporaryDirectory() as folder, progress("Digging") as advance:
        site = DigProject.create(
            Path(folder, "simulated site.db"), frame, expert="expert", primitives=["uxo"], vectors=VECTORS
        )
        run = replay.play(site, truth, batch=25, recall=0, progress=advance)
        state, status = site.state, site.status()
        if report:
            site.report(report)
    say(f"A hole costs {money(state.rules.dig_cost)}, and a missed target {money(state.rules.miss_cost)}.\n")
    say(f"{state.ranking.about['description']}\n\n{status}\n")
    say("Against the truth, which only a simulation knows:")
    runs = {"Compose": run, "expert's order": replay.by_grade(state, truth)}
    say_comparison(
        replay.Simulation(runs | {"dig everything": replay.blindly(state, truth)}, state.rules.miss_cost)
    )
