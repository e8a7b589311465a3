"""What a caller sees of the place where its work runs."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Protocol

from cpath_race.errors import StoppedError


class Done(NamedTuple):
    """What came of a call: its result, or else the exception that it raised."""

    key: Any
    result: Any = None
    error: BaseException | None = None


class WorkerLostError(StoppedError):
    """Every worker that took a call died with it."""


class Workers(Protocol):
    def submit(self, key: Hashable, call: Callable[[], Any]) -> None:
        """Queue a call. It must be picklable, and safe to repeat, since its worker may die."""

    def finished(self) -> Iterator[Done]:
        """Each call as it ends, until none is left. More may be submitted meanwhile."""


class ThisProcess:
    """Runs each call when its result is asked for."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Hashable, Callable[[], Any]]] = deque()

    def submit(self, key: Hashable, call: Callable[[], Any]) -> None:
        self._waiting.append((key, call))

    def finished(self) -> Iterator[Done]:
        while self._waiting:
            key, call = self._waiting.popleft()
            try:
                done = Done(key, call())
            except Exception as error:
                done = Done(key, error=error)
            yield done
