"""The inside of a dask worker: one call at a time, and what is kept from one call to the next."""

import ctypes
import pickle
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_turn = RLock()  # two runs may share a worker, but not its device
_kept: dict[str, Any] = {}
_closing = ExitStack()
_share: tuple[int, int] | None = None


def perform(pickled: bytes, threads: int, neighbours: int) -> Any:
    """The call comes as bytes so that the scheduler, which may lack torch, never loads it."""
    global _share
    with _turn:
        _share = threads, neighbours
        _reuse_freed_memory()
        return pickle.loads(pickled)()


def _reuse_freed_memory() -> None:
    """dask tells glibc to hand back each freed tensor, and faulting them in again doubles a CPU's work.

    These are the highest values that glibc reaches when left to itself.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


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
