"""IP defragmentation."""

from itertools import permutations

import pytest
from library_api import Error, call
from library_traffic import ends, flipped, fragment, noise, tcp, ticks, udp

from scap_traces.packets import UDP
from scap_traces.sessions import TO_SERVER
from support.traffic import interleave, tagged

DATA = noise(60000)
BOTH_VERSIONS = pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])


def datagram(number=1, pieces=3, piece=400, **settings):
    session = udp(number, **settings)
    size = pieces * piece
    session.send(TO_SERVER, DATA[:size], fragment_at=range(piece, size, piece))
    return session.frames


@BOTH_VERSIONS
def test_fragments_in_every_order(dump, ipv6):
    orders = list(permutations(range(4)))
    flows = [datagram(number, 4, ipv6=ipv6) for number in range(1, len(orders) + 1)]
    frames = interleave([flow[i] for i in order] for flow, order in zip(flows, orders, strict=True))
    capture = dump.read(frames)
    found = [(s.data, s.end.pkts_captured, s.end.bytes, s.end.error) for s in capture.streams]
    assert found == [(DATA[:1600], 4, 1600, 0)] * 24
    assert (capture.stats.pkts, capture.stats.pkts_held) == (96, 0)


@BOTH_VERSIONS
def test_a_fragmented_segment_takes_its_place(dump, mode, ipv6):
    session = tcp(ipv6=ipv6)
    session.send(TO_SERVER, DATA[:1000], fragment_at=[8, 500], last_first=True)
    session.send(TO_SERVER, DATA[1000:2000])
    session.frames.insert(4, session.frames.pop())
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:2000], 0)


def test_a_tcp_header_may_span_fragments(dump, mode):
    session = tcp()
    session.send(TO_SERVER, DATA[:100], fragment_at=[-12, -4])
    assert dump.read(session.frames).client.data == DATA[:100]


def test_equal_copies_of_a_fragment_are_no_conflict(dump):
    first, second, third = datagram()
    capture = dump.read([first, second, second, first, third])
    assert (capture.client.data, capture.client.end.error) == (DATA[:1200], 0)
    assert capture.stats.pkts == 5


def test_the_checksum_covers_the_whole_datagram(dump):
    first, second, third = datagram()
    stream = dump.read([first, flipped(second), third]).client
    assert (stream.data, stream.end.error, stream.end.pkts_discarded) == (b"", Error.CHECKSUM, 3)


def test_filters_and_classes_see_the_whole_datagram(dump):
    frames = datagram(1, port=53)[::-1] + datagram(2, port=54)[::-1]
    calls = call("filter", "udp port 53") + call("cutoff_class", 1000, "udp port 53")
    capture = dump.read(frames, calls)
    assert (capture.client.data, capture.stats.pkts_ignored) == (DATA[:1000], 3)


def test_fragments_of_different_vlans_do_not_mix(dump):
    first, second, third = datagram()
    capture = dump.read([first, tagged(second, (0x8100, 5)), third])
    assert (capture.streams, capture.stats.pkts_held + capture.stats.pkts_ignored) == ([], 3)


@pytest.mark.parametrize(("delay", "whole"), [(28, True), (33, False)])
def test_a_datagram_has_thirty_seconds(dump, delay, whole):
    first, second, third = datagram()
    capture = dump.read_timed([(0, first), (delay / 2, second), (delay, third), *ticks(70, 1)])
    assert [s.data for s in capture.select(dst_port=7000)] == [DATA[:1200]] * whole
    assert (capture.stats.pkts_ignored, capture.stats.pkts_held) == (0 if whole else 3, 0)


@pytest.mark.parametrize(("pieces", "whole"), [(128, True), (129, False)])
def test_a_datagram_has_128_pieces(dump, pieces, whole):
    capture = dump.read(datagram(pieces=pieces))
    assert [stream.data for stream in capture.streams] == [DATA[: 400 * pieces]] * whole
    assert capture.stats.pkts == pieces


def test_a_datagram_cannot_pass_65535_bytes(dump):
    src, dst = (end.address for end in ends())
    parts = [(at, DATA[:1400], at < 64400) for at in range(0, 65800, 1400)]
    capture = dump.read([fragment(src, dst, UDP, *part) for part in parts])
    assert (capture.streams, capture.stats.pkts) == ([], len(parts))


def test_unfinished_datagrams_do_not_keep_out_new_ones(dump):
    src, dst = (end.address for end in ends(2))
    litter = [fragment(src, dst, UDP, 8, DATA[:8], True, ident) for ident in range(6000)]
    capture = dump.read(litter + datagram())
    assert capture.client.data == DATA[:1200]
    assert capture.stats.pkts_held <= 4096
    assert capture.stats.pkts_held + capture.stats.pkts_ignored == 6000
