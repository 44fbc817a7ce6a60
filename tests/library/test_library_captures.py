"""The module reads public captures, with their link types and oddities, as the library does."""

import pytest
from library_api import Mode
from library_module import ModuleDump

from support.paths import SHARED
from support.skips import ABSENT
from support.tiers import sampled

CASES = sorted(path.parent.name for path in SHARED.glob("captures/*/input.pcap"))


@pytest.mark.parametrize("name", sampled(CASES, 8) or [ABSENT])
def test_the_module_agrees_with_the_library(guest, name):
    dump = ModuleDump(guest, None, None)
    dump.mode = list(Mode)[CASES.index(name) % len(Mode)]
    # ModuleDump compares every event and counter.
    capture = dump.attempt(f"file:{SHARED}/captures/{name}/input.pcap", need_pkts=True)
    capture.check()
    assert capture.stats.pkts > 0
