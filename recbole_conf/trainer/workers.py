"""Who does the parts of a job. `runs/cluster/` has the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")


class Workers(Protocol):
    """`are_here` says that they see this process's files, such as a run's checkpoints."""

    are_here: bool

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
        """Each part's result once, in their order. A part may be done twice, so `work` must change nothing."""


class ThisProcess:
    """It does a part only when that result is asked for."""

    are_here = True

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
        return map(work, parts)


HERE: Workers = ThisProcess()
