"""The inside of a dask worker: one call at a time, and what is kept from one call to the next."""

import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import RLock
from typing import Any, TypeVar

from cpath_race.allocator import reuse_freed_memory

T = TypeVar("T")

_turn = RLock()  # two runs may share a worker, but not its device
_kept: dict[str, Any] = {}
_closing = ExitStack()
_share: tuple[int, int] | None = None


def perform(pickled: bytes, threads: int, neighbours: int) -> Any:
    """The call comes as bytes so that the scheduler, which may lack torch, never loads it."""
    global _share
    with _turn:
        _share = threads, neighbours
        reuse_freed_memory()
        return pickle.loads(pickled)()


def on_worker() -> bool:
    return _share is not None


def cores_here(available: int) -> int:
    """This worker's part of the cores that it can see: its threads, or an equal share of its machine."""
    threads, neighbours = _share or (1, 1)
    return max(min(threads, available), available // neighbours)


def resident(key: str, opening: Callable[[], AbstractContextManager[T]]) -> T:
    """Open something costly once for all the calls that name ``key``. Another key closes it."""
    if key not in _kept:
        evict()
        _kept[key] = _closing.enter_context(opening())
    return _kept[key]


def evict() -> None:
    """Free the device and the readers, unless a call is using them."""
    if _turn.acquire(blocking=False):
        try:
            _kept.clear()
            _closing.close()
        finally:
            _turn.release()
