"""The TCP streams of public captures are those of tshark's "follow stream"."""

import re
import shutil
import subprocess
from collections import defaultdict

import pytest
from library_api import Mode, parameters
from library_dump import Dump

from scap_traces.packets import TCP
from support.accounts import PATIENCE
from support.paths import SHARED
from support.skips import ABSENT
from support.tiers import sampled

CASES = sorted(path.parent.name for path in SHARED.glob("captures/*/input.pcap"))
FOLLOWED = re.compile(r"^Node 0: (.*)\nNode 1: (.*)\n((?:\t?[0-9a-f]*\n)*)=", re.MULTILINE)

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")


def rst_payload(our_bytes, their_bytes):
    """tshark follows the text in a RST, which no receiver hands to its application."""
    return (our_bytes, their_bytes) == (b"", b"Access Denied")


def unacknowledged_hole(our_bytes, their_bytes):
    """tshark passes a hole only once it is acknowledged, and here a RST comes first."""
    return re.match(re.escape(their_bytes) + rb"\[\d+ bytes missing", our_bytes)


UP, DOWN = "1.1.1.1:12345 > 2.2.2.2:8080", "2.2.2.2:8080 > 1.1.1.1:12345"
DIFFERENCES = {
    "tcp-rst-unacked-stream-01-raw": {UP: rst_payload},
    "tcp-rst-unacked-stream-03-gap": {UP: rst_payload, DOWN: unacknowledged_hole},
    "tcp-rst-unacked-stream-07-http": {UP: unacknowledged_hole},
}


def gap(size):
    """What tshark puts in the place of missing bytes."""
    return b"[%d bytes missing in capture file]\0" % size


def node(address, port):
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def ours(capture):
    streams = defaultdict(bytes)
    for stream in capture.select(protocol=TCP):
        end, reached = stream.end, 0
        name = f"{node(end.src_addr, end.src_port)} > {node(end.dst_addr, end.dst_port)}"
        for offset, run in stream.runs:
            streams[name] += (gap(offset - reached) if offset > reached else b"") + run
            reached = offset + len(run)
    return streams


def theirs(path, connections):
    # Without desegmentation the dissectors above TCP cost less, and "follow" does its own.
    command = ["tshark", "-n", "-q", "-r", path, "-o", "tcp.desegment_tcp_streams:false"]
    command += [f"-zfollow,tcp,raw,{index}" for index in reversed(range(connections + 1))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    followed = FOLLOWED.findall(done.stdout)
    assert len(followed) == connections + 1, done.stderr
    if followed[-1][0] != ":0":
        return theirs(path, 2 * connections + 1)
    streams = defaultdict(bytes)
    for first, second, lines in followed:
        for line in lines.splitlines():
            name = f"{second} > {first}" if line.startswith("\t") else f"{first} > {second}"
            streams[name] += bytes.fromhex(line)
    return streams


def compare(name):
    """For each mode, the streams that differ: ours and tshark's."""
    path = SHARED / "captures" / name / "input.pcap"
    dump, found = Dump("sanitized", None), {}
    # tshark checks no checksum and forgets no connection.
    calls = parameters(checksums=0, inactivity_timeout=86400)
    for mode in Mode:
        dump.mode = mode
        capture = dump.attempt(f"file:{path}", calls)
        capture.check()
        found[mode] = ours(capture)
    reference = theirs(path, len(capture.select(protocol=TCP, direction=0)))
    return {
        mode: {
            key: (streams[key], reference[key])
            for key in {*streams, *reference}
            if streams[key] != reference[key]
        }
        for mode, streams in found.items()
    }


@pytest.mark.parametrize("name", sampled(CASES, 8) or [ABSENT])
def test_streams_agree_with_tshark(name):
    listed = DIFFERENCES.get(name, {})
    for mode, different in compare(name).items():
        assert set(different) == set(listed), mode
        for key, explains in listed.items():
            assert explains(*different[key]), (mode, key)
