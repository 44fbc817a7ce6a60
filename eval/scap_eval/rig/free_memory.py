"""Keeps some of a virtual machine's free memory backed by its host.

A hypervisor may take back large free blocks, and the next use of each of their pages then costs
many times what it does on a real machine. In a replay of a few seconds that was up to a quarter of
an engine's CPU time, and it varied from run to run. A block with one page in use is not free.
"""

import mmap
import os

PAGES_FOR_EACH_HELD = 64
MOST_BYTES = 2 << 30
MOST_OF_FREE_MEMORY = 0.25

_held: list[mmap.mmap] = []


def keep_backed(size: int) -> None:
    """Touches about so many bytes and frees nearly all of them. It replaces the last call's."""
    stride = PAGES_FOR_EACH_HELD * mmap.PAGESIZE
    free = os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE
    size = max(int(min(size, MOST_BYTES, MOST_OF_FREE_MEMORY * free)) // stride, 1) * stride
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    for start in range(0, size, stride):
        memory.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, stride - mmap.PAGESIZE)
    _held[:] = [memory]
