"""A finished run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Run:
    """`path` is the run folder, `result` the contents of its `result.json`, `model` the trained module."""

    path: Path
    result: dict[str, Any] = field(repr=False)
    model: Any = field(repr=False)

    @property
    def metrics(self) -> dict[str, float]:
        """The test metrics. `result["valid"]` has those of the validation rows."""
        return self.result["test"]
