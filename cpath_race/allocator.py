"""How the processes that work for this one, readers and dask workers, treat the memory that they free."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def reuse_freed_memory() -> None:
    """Keep glibc from handing each large temporary back to the kernel, and faulting it in again for the next.

    dask asks for just that, which doubles a CPU's work. These are the highest values that glibc reaches when
    left to itself, and they hold for the life of the process.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
