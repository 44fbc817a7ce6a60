import struct

import pytest
from eval_samples import write_pcap

from scap_eval.errors import EvalError
from scap_eval.replay import parse_summary, require_replayable
from scap_eval.trace import Trace

SUMMARY = """File Cache is enabled
Test start: 2023-11-14 22:13:20.500000 ...
Test complete: 2023-11-14 22:13:22.500000
Actual: 100 packets (25000000 bytes) sent in 2.00 seconds
Rated: 12500000.0 Bps, 100.00 Mbps, 50.00 pps
Statistics for network device: replay0
\tSuccessful packets:        100
\tFailed packets:            0
"""
BUSY = [(1_700_000_000.0, 10.0), (1_700_000_000.49, 10.5), (1_700_000_002.6, 11.25)]


def block(order, kind, body):
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


@pytest.mark.parametrize("order", "<>")
def test_pcapng_with_nanosecond_times(tmp_path, order):
    blocks = [
        block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(order, 1, struct.pack(order + "HHIHHB3x", 1, 0, 0, 9, 1, 9)),
        block(order, 6, struct.pack(order + "5I", 0, 0, 10**9, 60, 60) + bytes(60)),
        block(order, 6, struct.pack(order + "5I", 0, 0, 3 * 10**9, 9000, 9000) + bytes(9000)),
    ]
    path = tmp_path / "t.pcapng"
    path.write_bytes(b"".join(blocks))
    trace = Trace(path)
    assert (trace.packets, trace.size, trace.mtu, trace.packet_at(2.0)) == (2, 9060, 8986, 2)


@pytest.mark.parametrize(
    ("keep", "cause"),
    [(0, "empty"), (3, "not a pcap"), (24, "no packets"), (-1, "cut off .* after 1 packets")],
)
def test_bad_captures(tmp_path, keep, cause):
    path = write_pcap(tmp_path / "t.pcap", [bytes(60)] * 2)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(EvalError, match=rf"t\.pcap: .*{cause}"):
        Trace(path)


def test_only_ethernet_is_replayed(tmp_path):
    with pytest.raises(EvalError, match="only Ethernet"):
        require_replayable(Trace(write_pcap(tmp_path / "t.pcap", [bytes(60)], link_type=101)))


def test_replay_summary_leaves_out_the_preload():
    sent = parse_summary(SUMMARY, 100, 100, BUSY)
    assert (sent.start, sent.seconds, sent.core_cpu_seconds) == (1_700_000_000.5, 2, 0.75)
    assert sent.shortfall() is None


def test_a_slow_or_incomplete_replay_falls_short():
    assert "100 of 110 Mbit/s" in parse_summary(SUMMARY, 110, 100, BUSY).shortfall()
    assert "100 of 101 packets" in parse_summary(SUMMARY, 100, 101, BUSY).shortfall()
