"""One task, as a cluster's worker does it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

import torch

from recbole_conf.config import global_state, patches
from recbole_conf.runs.cluster.parcel import Parcel, packed, unpacked

_ONE_AT_A_TIME = threading.Lock()  # a worker's threads share its generators, its logger and the opened parcel
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Reply:
    """A part's result, with what else it would have left behind in the process that asked for it.

    Attributes:
        random_state: Within a run, whose later draws go on from there.
    """

    result: Any
    messages: list[logging.LogRecord]
    random_state: list[Any] | None

    def taken_in(self) -> Any:
        """The result, once this process is as if it had done the part itself."""
        for message in self.messages:
            logging.getLogger(message.name).handle(message)
        if self.random_state:
            global_state.restore_random_state(self.random_state, [], _CPU)
        return self.result


def replies_to(parcel: Parcel, parts: bytes, log_level: int) -> bytes:
    """A `Reply` for each part."""
    with _ONE_AT_A_TIME, patches.quiet():
        work, surroundings = parcel.contents
        replies = []
        for part in unpacked(parts):
            with surroundings(), _messages_kept(log_level) as messages:
                result = work(part)
                random_state = global_state.random_state([], _CPU) if global_state.is_borrowed() else None
            replies.append(Reply(result, messages, random_state))
        return packed(replies)


@contextmanager
def _messages_kept(level: int) -> Iterator[list[logging.LogRecord]]:
    """The list is filled when the block ends."""
    logger, queue = logging.getLogger("recbole_conf"), SimpleQueue[logging.LogRecord]()
    handler, before = QueueHandler(queue), logger.level
    messages: list[logging.LogRecord] = []
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield messages
    finally:
        logger.setLevel(before)
        logger.removeHandler(handler)
    while not queue.empty():
        messages.append(queue.get())
