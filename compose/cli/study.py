"""What `compose demo` still calls. Delete this once it uses `compose.study`."""

from typing import Any

from compose import study
from compose.cli.fit import run_with_bars


class Study(study.Study):
    @classmethod
    def of(cls, table: Any, target: str, positive: str) -> Any:
        return _Planned(cls(table, target, positive=positive))


class _Planned:
    def __init__(self, planned: study.Study) -> None:
        self.planned = planned

    def folds(self, count: int, seed: int) -> None:
        pass

    def run(self, *defaults: Any) -> tuple[Any, dict[str, Any]]:
        result = run_with_bars(self.planned)
        return result.model, result.report
