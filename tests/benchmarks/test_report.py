import re
import shutil
from pathlib import Path

import pytest

from benchmarks.__main__ import PAGE
from benchmarks.report import rebuild, replace_block
from benchmarks.store import Store


def fits(auc, seconds, recovered=("xor", "ring", "distance")):
    return [
        {
            "task": task,
            "seed": 1,
            "noise": noise,
            "auc": auc,
            "log_loss": 0.4,
            "accuracy": 0.97 if task in recovered else 0.969,
            "size": 20,
            "seconds": seconds,
            "candidates": 1_000_000,
        }
        for task in ("xor", "ring", "distance")
        for noise in (0.0, 0.05)
    ]


def block(page, name):
    return re.search(f"<!-- {name} -->(.*)<!-- /{name} -->", page, re.DOTALL)[1]


@pytest.fixture
def page():
    return PAGE.read_text(encoding="utf-8")


def test_the_page_is_rebuilt_from_every_stored_learner(page, tmp_path):
    store = Store(tmp_path)
    for part in ("tables", "rules"):
        store.save(part, "compose", fits(0.5, 9.0))
        store.save(part, "logistic", fits(0.85, 0.002, recovered=()))
        store.save(part, "operon-10s", fits(0.75, 10.0, recovered=["xor"]))
        store.save(part, "compose-greedy", fits(0.7, 0.25, recovered=["ring"]))
        store.save(part, "compose", fits(0.8, 0.25))
    rebuilt = rebuild(store, page, tmp_path / "images")

    assert re.search(r"\| Compose \| 0.8000 .*\| -0.050 \w+ \| 4 \| 20 \| 0.25 \|", block(rebuilt, "tables"))
    assert "| Logistic regression | 0.8500 | -0.050 (-0.050, -0.050) |" in block(rebuilt, "tables")
    assert "| `greedy` | 33% | 33% | 4 of 6 | 2 of 4 |" in block(rebuilt, "ablation")
    assert re.search(r"\| EBM \| 0\.8\d+ \|  \|", block(rebuilt, "tables"))  # as last measured, with no lead
    assert block(rebuilt, "timing") == block(page, "timing")
    drawn = {f"images/{path.name}" for path in (tmp_path / "images").iterdir()}
    assert drawn == set(re.findall(r"images/[\w-]+\.png", page))


def test_no_results_leave_the_page_alone(page, tmp_path):
    assert rebuild(Store(tmp_path), page, tmp_path) == page


def test_only_the_marked_block_changes():
    page = "before\n<!-- a -->\nold\n<!-- /a -->\nafter"
    assert replace_block(page, "a", r"\1") == "before\n<!-- a -->\n\n\\1\n\n<!-- /a -->\nafter"
    with pytest.raises(SystemExit, match="<!-- b -->"):
        replace_block(page, "b", "new")


def test_the_stored_example_still_reads(page, tmp_path):
    (tmp_path / "checks").mkdir()
    shutil.copy(Path(__file__).with_name("stored_result.json"), tmp_path / "checks")
    assert "| An example | 1 of 2 | 2027-01-02 12:00 |" in rebuild(Store(tmp_path), page, tmp_path)
