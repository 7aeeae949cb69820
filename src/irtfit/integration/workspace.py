"""Working memory that each thread reuses from pass to pass.

Fresh memory costs a page fault for every 4 kB, which for a large table rivals filling it. Without this
reuse the benchmark's fits take 4% longer, and without the alignment 9%. No such array may leave this package.
"""

import threading

import numpy as np

from irtfit.arrays import Floats

_LARGEST_KEPT = 4_000_000
_CACHE_LINE = 64


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_purpose: dict[str, Floats] = {}


_buffers = _Buffers()


def borrow(purpose: str, rows: int, columns: int) -> Floats:
    """An uninitialised table, which is the caller's until this thread asks for `purpose` again."""
    size = rows * columns
    memory = _buffers.by_purpose.get(purpose)
    if memory is None or len(memory) < size:
        memory = np.empty(size + 8)
        memory = memory[-memory.ctypes.data % _CACHE_LINE // 8 :]  # No vector straddles two lines.
        if size <= _LARGEST_KEPT:
            _buffers.by_purpose[purpose] = memory
    return memory[:size].reshape(rows, columns)
