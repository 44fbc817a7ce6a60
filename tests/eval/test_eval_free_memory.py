"""The harness touches free memory before a replay, and keeps little of it."""

import mmap
import resource
from pathlib import Path

from scap_eval.rig.free_memory import keep_backed

MIB = 1 << 20


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_memory_is_touched_and_nearly_all_given_back_however_often():
    keep_backed(0)
    before, faults = resident(), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(4):
        keep_backed(128 * MIB)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults >= 4 * 128 // 2
    assert MIB <= resident() - before <= 4 * MIB
