"""What stream_dump printed, grouped by stream and checked against the rules of every capture."""

import json
from types import SimpleNamespace

from library_api import Error, Status

FATES = ("captured", "discarded", "dropped")
IDENTITY = ("src_addr", "dst_addr", "src_port", "dst_port", "protocol", "tunnel_id", "direction")


def parse(line):
    def build(fields):
        for name in ("data", "frame", "src_ip", "dst_ip"):
            if fields.get(name) is not None:
                fields[name] = bytes.fromhex(fields[name])
        return SimpleNamespace(**fields)

    return json.loads(line, object_hook=build)


def identity(event):
    return (*(getattr(event, name) for name in IDENTITY), *event.vlan)


def check_totals(stats):
    others = stats.pkts_ignored + stats.pkts_lost + stats.pkts_held
    assert stats.pkts == sum(getattr(stats, f"pkts_{fate}") for fate in FATES) + others
    assert stats.bytes == sum(getattr(stats, f"bytes_{fate}") for fate in FATES)
    assert stats.pkts_kernel <= stats.pkts_discarded


class Stream:
    def __init__(self, events):
        self.events = events
        self.first, self.end = events[0], events[-1]
        self.chunks = [event for event in events if event.event == "data"]
        self.sizes = [chunk.data_len for chunk in self.chunks]

    @property
    def runs(self):
        """The delivered bytes, as (offset, bytes) for each stretch without a gap."""
        runs, reached = [], None
        for chunk in self.chunks:
            if chunk.data_offset + chunk.data_repeated != reached:
                runs.append((chunk.data_offset, []))
            runs[-1][1].append(chunk.data[chunk.data_repeated :])
            reached = chunk.data_offset + chunk.data_len
        return [(offset, b"".join(parts)) for offset, parts in runs]

    @property
    def data(self):
        """The bytes of a stream that must have no gap."""
        runs = self.runs
        assert [offset for offset, _ in runs] in ([], [0])
        return runs[0][1] if runs else b""

    def check(self):
        middle = ["data"] * len(self.chunks)
        assert [event.event for event in self.events] == ["creation", *middle, "termination"]
        assert self.first.user_state == 0
        assert len({event.user_state for event in self.events[1:]} - {0}) == 1
        assert self.end.user_state
        assert len({event.worker for event in self.events}) == 1
        assert [event.chunks for event in self.events] == [*range(len(middle) + 1), len(middle)]
        for event in self.events:
            self._check_view(event)
        self._check_chunks()

    def _check_view(self, event):
        for unit in ("pkts", "bytes"):
            parts = [getattr(event, f"{unit}_{fate}") for fate in FATES]
            assert getattr(event, unit) == sum(parts)
        assert event.len == event.data_len == len(event.data or b"")
        assert (event.data is not None) == (event.event == "data")
        assert (event.status >= Status.FIN) == (event.event == "termination")
        assert event.error & ~self.end.error == 0
        if other := event.opposite:
            assert (other.src_addr, other.dst_addr) == (event.dst_addr, event.src_addr)
            assert (other.src_port, other.dst_port) == (event.dst_port, event.src_port)
            assert (other.direction, other.worker) == (1 - event.direction, event.worker)

    def _check_chunks(self):
        reached, previous = 0, b""
        for chunk in self.chunks:
            fresh_at = chunk.data_offset + chunk.data_repeated
            assert chunk.data_len > chunk.data_repeated or chunk.packets
            assert fresh_at >= reached
            assert bool(chunk.error & Error.GAP) == (fresh_at > reached)
            assert not (chunk.error & Error.GAP and chunk.data_repeated)
            assert previous.endswith(chunk.data[: chunk.data_repeated])
            reached, previous = chunk.data_offset + chunk.data_len, chunk.data
        assert sum(len(data) for _, data in self.runs) <= self.end.bytes_captured


class Capture:
    def __init__(self, lines):
        self.lines = [parse(line) for line in lines]
        self.events = [line for line in self.lines if hasattr(line, "user_state")]
        self.errors = self.of_kind("error")
        self.stats = next(iter(self.of_kind("final")), None)
        groups, current = [], {}
        for event in self.events:
            # Creations jump the queue, so two streams of one tuple can be open at once.
            key = identity(event), event.start
            if key not in current:
                groups.append(current.setdefault(key, []))
            current[key].append(event)
            if event.event == "termination":
                del current[key]
        self.streams = [Stream(events) for events in groups]

    def of_kind(self, kind):
        return [line for line in self.lines if line.event == kind]

    def select(self, **fields):
        def matches(stream):
            return all(getattr(stream.first, name) == value for name, value in fields.items())

        return [stream for stream in self.streams if matches(stream)]

    def stream(self, **fields):
        (only,) = self.select(**fields)
        return only

    @property
    def client(self):
        return self.stream(direction=0)

    @property
    def server(self):
        return self.stream(direction=1)

    def contents(self):
        """All that must not depend on the back end or on the number of workers."""
        return sorted(
            (identity(s.end), s.runs, s.end.error, s.end.pkts, s.end.bytes) for s in self.streams
        )

    def check(self):
        for stream in self.streams:
            stream.check()
        for stats in self.of_kind("stats"):
            check_totals(stats)
        check_totals(self.stats)
        assert self.stats.streams == len(self.streams)
        assert self.stats.connections_active == 0
        assert len({stream.end.user_state for stream in self.streams}) == len(self.streams)
        for name in (f"{unit}_{fate}" for unit in ("pkts", "bytes") for fate in FATES):
            assert getattr(self.stats, name) == sum(getattr(s.end, name) for s in self.streams), (
                name
            )
