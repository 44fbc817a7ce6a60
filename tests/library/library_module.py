"""Runs stream_dump on the kernel module, and holds each run against the library's own engine.

A file is injected into the module, and the test's assertions see that result. In fast mode,
frames that allow it also go over a veth pair. Both must give what "file:" gives on the host.
"""

import re
from contextlib import ExitStack
from itertools import chain, pairwise
from types import SimpleNamespace

from library_api import Mode, Param
from library_dump import Dump, Live
from library_events import identity

from scap_eval.rig.process import require_tool
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.traffic import MIB, is_tapped

ETHERNET_HEADER, WIRE_MTU = 14, 65535
# Of the default memory, so much has no chunk delivered early, even if no callback ever runs
# and one shard gets it all.
SAFE_MEMORY, SAFE_EVENTS = 5 * MIB, 4096

# Which thread ran a callback, and for how long, is no property of a stream.
THREADS = {"thread", "on_calling_thread", "cpus", "concurrent", "worker", "processing_time"}
SCHEDULING = {*THREADS, "user_state", "connections_steered", "backend"}
# A wire has its own times. There, a creation can also pass the other direction's queued data.
ON_A_WIRE = {*SCHEDULING, "start", "end", "ts", "pkts_kernel", "opposite.chunks"}
TIMED = (Param.FLUSH_TIMEOUT, Param.INACTIVITY_TIMEOUT, Param.MAX_CONNECTIONS)


class Wires(ExitStack):
    """A bed for each guest, kept from test to test because it takes a second to make."""

    def __init__(self):
        super().__init__()
        self._beds = {}

    def of(self, guest):
        if guest not in self._beds:
            self._beds[guest] = self.enter_context(GuestBed(guest, WIRE_MTU))
        return self._beds[guest]


class Unprobed(Live):
    """Sends no probes, so that even the count of ignored packets can be compared."""

    def _has_started(self):
        return is_tapped(self.bed)

    def _count(self, stats):
        return stats.pkts


class ModuleDump(Dump):
    device_prefix = "kmod:"
    patience = 10 * PATIENCE  # a whole trace, emulated, under KASAN
    cpus = (0, 1)

    def __init__(self, guest, wires, directory):
        super().__init__("plain", directory)
        self.guest, self._wires = guest, wires
        self._expected = None

    def attempt(self, device, *calls, wrap=None, prefix=(), **settings):
        wrap = wrap or self.guest.wrap
        sharded = with_one_worker(calls) != list(chain(*calls))
        if not prefix and not sharded:
            # Injection and one worker take turns, which is twice as fast on one processor.
            prefix = [require_tool("taskset"), "--cpu-list", "1"]
        found = super().attempt(f"kmod:{device}", *calls, wrap=wrap, prefix=prefix, **settings)
        if device.startswith("file:"):
            self._expected = super().attempt(device, with_one_worker(calls), **settings)
            if sharded and memory_of(self._expected, settings) > SAFE_MEMORY:
                # Shards divide the memory, so they end other chunks early to make room.
                assert found.contents() == self._expected.contents()
            else:
                self._compare(found, in_callbacks(calls))
        return found

    def _compare(self, found, made):
        assert {stats.backend for stats in found.of_kind("final")} <= {"kmod"}
        if any(name == "stop" for _, name in made):
            return  # The library ends its batch of packets first, so the two read different parts.
        if any(event == "d" and name.startswith(("stream_", "discard")) for event, name in made):
            # The module hears of it after the packet, so chunks can be cut and counted otherwise.
            assert found.contents() == self._expected.contents()
        else:
            assert_same(found, self._expected, SCHEDULING)

    def read(self, frames, *calls, **settings):
        injected = super().read(frames, *calls, **settings)
        if self.mode == Mode.FAST and suits_a_wire(frames, calls, settings, injected):
            bed = self._wires.of(self.guest)
            with self.started(bed, *calls, **settings) as running:
                live = Unprobed(bed, running)
                live.play(frames)
                replayed = live.stop()
            assert_same(replayed, self._expected, ON_A_WIRE)
            assert replayed.stats.backend == "kmod"
            assert replayed.stats.pkts_kernel == replayed.stats.pkts_discarded
        return injected


def in_callbacks(calls):
    """The event's letter and the call's name, for each call that is made in a callback."""
    pairs = pairwise(chain(*calls))
    return [(when[1], made.split(",")[0]) for when, made in pairs if when.startswith("@")]


def with_one_worker(calls):
    """That worker is the calling thread, so the reference depends on no timing."""
    return [re.sub(r"^workers,[2-9]$", "workers,1", word) for word in chain(*calls)]


def memory_of(capture, settings):
    blocks = 2 if settings.get("need_pkts") else 1
    return sum(blocks * chunk.chunk_size for chunk in capture.of_kind("data"))


def suits_a_wire(frames, calls, settings, injected):
    """A wire has its own clock, and waits neither for callbacks nor for memory."""
    timed = tuple(f"parameter,{parameter}," for parameter in TIMED)
    return (
        len(frames) > 0
        and "memory" not in settings
        and memory_of(injected, settings) <= SAFE_MEMORY
        and len(injected.events) <= SAFE_EVENTS
        and not any(word.startswith(("@", "stop", *timed)) for word in chain(*calls))
        and all(0 < len(frame) - ETHERNET_HEADER <= WIRE_MTU for frame in frames)
    )


def plain(value, left_out, name=""):
    """As lists and dictionaries, without the fields that are named as FIELD or OWNER.FIELD."""
    if isinstance(value, list):
        return [plain(item, left_out, name) for item in value]
    if not isinstance(value, SimpleNamespace):
        return value
    return {
        field: plain(item, left_out, field)
        for field, item in vars(value).items()
        if field not in left_out and f"{name}.{field}" not in left_out
    }


def by_stream(capture):
    streams = sorted(capture.streams, key=lambda stream: identity(stream.first))
    return [event for stream in streams for event in stream.events]


def assert_same(found, expected, left_out):
    assert [error.call for error in found.errors] == [error.call for error in expected.errors]
    # One by one, so that a failure shows the first event that differs.
    for ours, theirs in zip(by_stream(found), by_stream(expected), strict=False):
        assert plain(ours, left_out) == plain(theirs, left_out)
    assert len(found.events) == len(expected.events)
    assert plain(found.stats, left_out) == plain(expected.stats, left_out)
