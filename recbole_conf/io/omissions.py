"""The lines of a file that gave no row, counted by their reasons."""

import logging
from collections.abc import Sequence

logger = logging.getLogger(__name__)


class Omissions:
    def __init__(self) -> None:
        self.by_reason: dict[str, tuple[int, int]] = {}  # how many, and the first one's number

    def add(self, reason: str, lines: Sequence[int]) -> None:
        if len(lines):
            count, first = self.by_reason.get(reason, (0, lines[0]))
            self.by_reason[reason] = count + len(lines), first

    def report(self, name: str, unit: str) -> None:
        if self.by_reason:
            total = sum(count for count, _ in self.by_reason.values())
            reasons = [
                f"{count} {reason} (from {unit} {first})" for reason, (count, first) in self.by_reason.items()
            ]
            logger.warning("Left out %d %ss of %s: %s.", total, unit, name, ", ".join(reasons))
