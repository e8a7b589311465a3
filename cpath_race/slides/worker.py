"""The inside of a reader process: run each call that arrives, with a buffer shared with the parent."""

import logging
import mmap
import signal
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from cpath_race.allocator import reuse_freed_memory
from cpath_race.errors import SlideError


class Slot(NamedTuple):
    """An array's place in the shared buffer."""

    offset: int
    shape: tuple[int, ...]
    dtype: str = "uint8"

    def within(self, buffer: mmap.mmap) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, buffer, self.offset)


_parent: Connection | None = None
_memory: int
_buffer: mmap.mmap
_last_beat = 0.0


def shared(slot: Slot) -> np.ndarray:
    global _buffer
    if _buffer.size() > len(_buffer):  # the parent has grown it
        _buffer = mmap.mmap(_memory, 0)
    return slot.within(_buffer)


def heartbeat() -> None:
    """Tell the parent that a long call is still making progress."""
    global _last_beat
    if _parent and (now := time.monotonic()) - _last_beat > 0.5:
        _last_beat = now
        _parent.send(None)


def serve(socket: int, memory: int) -> None:
    global _parent, _memory, _buffer
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    logging.disable()  # tifffile's complaints would name no slide
    reuse_freed_memory()
    _parent, _memory, _buffer = Connection(socket), memory, mmap.mmap(memory, 0)
    with suppress(EOFError, ConnectionError):
        while True:
            call = _parent.recv()
            reply: tuple[object, str | None]
            try:
                reply = call(), None
            except SlideError as error:
                reply = None, str(error)
            except Exception as error:  # whatever a file provokes in a library must fail that file alone
                reply = None, f"The reader failed on it ({type(error).__name__}: {error}). Check the file."
            _parent.send(reply)
