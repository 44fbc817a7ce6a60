"""Weaving captures into a trace."""

import gzip
import ipaddress
import struct
from collections import Counter
from random import Random

import pytest
from test_traces_generate import datagrams, generated, payload_so_far, sums_to_all_ones

from scap_traces.cli import main
from scap_traces.generate import generate
from scap_traces.network import Network
from scap_traces.packets import FIN, UDP, Endpoint, checksum, ip_frame
from scap_traces.pcap import PcapError, PcapWriter, read_pcap, write_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession
from scap_traces.weave import recording
from scap_traces.weave.frames import Unfit
from scap_traces.weave.weaver import Weaver

PORT = 999  # No generated flow has it.
SIZE = 1 << 20


def ends(number=1, ipv6=False):
    """Outside the ranges that a trace may use. These captures are only ever read as files."""
    client, server = ("fd00::1", "fd00::2") if ipv6 else ("192.0.2.1", "192.0.2.2")
    return Endpoint.parse(client, 40000 + number), Endpoint.parse(server, PORT)


def talk(number=1, ipv6=False, reply=b"reply" * 800, segment_size=None):
    session = TcpSession(*ends(number, ipv6))
    session.segment_size = segment_size or session.segment_size
    session.handshake()
    session.send(TO_SERVER, b"request %d" % number)
    session.send(TO_CLIENT, reply)
    session.close()
    return session.frames


def datagram(payload, ipv6=False, **options):
    session = UdpSession(*ends(ipv6=ipv6))
    session.send(TO_SERVER, payload, **options)
    return session.frames


@pytest.fixture
def weave(tmp_path):
    """Returns the trace, with only the woven flows in `flows`."""

    def woven(frames, gap=100, size=SIZE, share=0.15):
        write_pcap(tmp_path / "in.pcap", frames, gap)
        options = {"size": size, "attacks": 0, "weave_share": share}
        trace = generated(tmp_path / "out", weave=[tmp_path / "in.pcap"], **options)
        flows = {key: flow for key, flow in trace.flows.items() if PORT in (key[2], key[4])}
        assert flows
        return trace._replace(flows=flows)

    return woven


def wrong_checksums(trace):
    return [
        data
        for _, _, src, dst, proto, data in datagrams(trace.records)
        if not sums_to_all_ones(src + dst + struct.pack("!HH", proto, len(data)) + data)
    ]


@pytest.mark.parametrize("ipv6", [False, True])
def test_copies_are_whole_and_readdressed(weave, ipv6):
    trace = weave(talk(ipv6=ipv6), size=4 * SIZE)
    original = len(talk(ipv6=ipv6))
    sides = ("2001:db8:1::/48", "2001:db8:2::/48") if ipv6 else ("198.18.0.0/16", "198.19.0.0/16")
    for key, flow in trace.flows.items():
        assert len(flow) == original
        assert payload_so_far(flow, 6, False).rstrip(b"\0") == b"reply" * 800
        for address, side in zip((key[1], key[3]), sides, strict=True):
            assert ipaddress.ip_address(address) in ipaddress.ip_network(side)
    assert not wrong_checksums(trace) and not trace.labels
    assert trace.path.stat().st_size == pytest.approx(4 * SIZE, rel=0.03)
    woven = len(trace.flows) * sum(16 + len(frame) for frame in talk(ipv6=ipv6))
    assert woven == pytest.approx(0.15 * 4 * SIZE, rel=0.02)


def test_woven_bytes_are_spread_evenly(tmp_path):
    """By the weaver's places, since large generated flows stretch parts of a trace's time."""
    frames = [frame for number in range(50) for frame in talk(number)]
    write_pcap(tmp_path / "in.pcap", frames + talk(50, reply=bytes(200_000)), 2_000_000)
    captures = recording.Recording([tmp_path / "in.pcap"])
    fifths = Counter()
    for place, session in Weaver(captures, 20 * SIZE, Network(Random(1)), Random(1)).sessions():
        fifths[int(5 * place)] += sum(map(len, session.frames))
    assert list(fifths) == [0, 1, 2, 3, 4] and max(fifths.values()) < 1.1 * min(fifths.values())


def test_woven_sessions_are_all_through_the_trace(weave):
    trace = weave(talk(), size=30 * SIZE)
    start, end = trace.records[0][0], trace.records[-1][0] + 1e-5
    tenths = {int(10 * (flow[0].time - start) / (end - start)) for flow in trace.flows.values()}
    assert tenths == set(range(10))


def test_a_large_capture_without_gaps_gives_a_part_in_whole_flows(weave):
    flows = [talk(number, reply=bytes(50_000)) for number in range(60)]
    trace = weave([frame for frames in zip(*flows, strict=True) for frame in frames], size=4 * SIZE)
    assert [len(flow) for flow in trace.flows.values()] == [len(flows[0])] * 11
    assert len({key[1] for key in trace.flows}) == 1


def test_a_pause_does_not_split_a_flow_and_a_gap_splits_a_capture(tmp_path):
    write_pcap(tmp_path / "in.pcap", talk(1) + talk(2), 2_000_000)
    groups = recording.Recording([tmp_path / "in.pcap"]).groups
    assert [[len(flow.packets) for flow in session] for (session,) in groups] == [[len(talk())]] * 2


def test_a_reused_tuple_gets_another_client(weave):
    assert {len(flow) for flow in weave(talk() * 3).flows.values()} == {len(talk())}


def test_a_capture_that_starts_with_a_reply_keeps_its_sides(weave):
    for key in weave(talk()[1:]).flows:
        assert (key[1][:2], key[2]) == (bytes((198, 19)), PORT)


@pytest.mark.parametrize("ipv6", [False, True])
def test_fragments_keep_their_order_and_checksum(weave, ipv6):
    trace = weave(datagram(b"x" * 3000, ipv6, fragment_at=[1000, 2000], last_first=True))
    assert {(flow[0].number, flow[0].payload) for flow in trace.flows.values()} == {
        (3, b"x" * 3000)
    }
    assert not wrong_checksums(trace)


def test_a_wrong_checksum_stays_wrong_and_none_stays_none(weave):
    frames = talk(reply=b"spoilt" * 100)
    frames = [frame.replace(b"spoilt", b"SPOILT", 1) for frame in frames]
    (unchecked,) = datagram(b"unchecked" * 10)
    trace = weave([*frames, unchecked[:40] + b"\0\0" + unchecked[42:]])
    wrong = Counter(b"SPOILT" in data or data[6:8] for data in wrong_checksums(trace))
    assert wrong == dict.fromkeys((True, b"\0\0"), len(trace.flows) // 2)


@pytest.mark.parametrize("ipv6", [False, True])
def test_merged_segments_are_cut_to_the_mtu(weave, ipv6):
    reply = Random(1).randbytes(30_000) + b"end"
    trace = weave(talk(ipv6=ipv6, reply=reply, segment_size=20_000))
    assert max(len(frame) for _, frame in trace.records) == 1514
    assert not wrong_checksums(trace)
    for flow in trace.flows.values():
        assert payload_so_far(flow, 6, False).rstrip(b"\0") == reply
        assert sum(packet.header[13] & FIN for packet in flow) == 2


def test_vlan_tags_and_trailers_are_dropped(weave):
    plain = weave(talk()).records
    assert weave([f[:12] + b"\x81\0\0\5" + f[12:] + b"FCS!" for f in talk()]).records == plain


def test_what_is_left_out_is_counted_by_whole_flows(tmp_path, capsys):
    client, server = (end.address for end in ends())
    snapped = [frame[:96] for frame in talk(2)]
    routed = bytearray(datagram(b"x" * 40)[0])
    routed[14], routed[34:34], routed[17] = 0x47, b"\x01\x83\x07\x04" + server, routed[17] + 8
    routed[42:44] = b"\x12\x34"
    frames = [
        *talk(),
        *snapped,
        *datagram(b"small") + datagram(bytes(4000)),
        bytes(12) + b"\x08\x06" + bytes(46),
        bytes(12) + b"\x08\x00" + bytes(46),
        ip_frame(client, server, 47, bytes(40)),
        ip_frame(client, server, UDP, struct.pack("!4H", 5, 4789, 48, 0) + bytes(40)),
        bytes(routed),
        ip_frame(client, server, 89, bytes(40)),
    ]
    write_pcap(tmp_path / "in.pcap", frames)
    assert run(tmp_path, tmp_path / "in.pcap") == 0
    lines = capsys.readouterr().out.splitlines()
    counts = {Unfit.CUT_SHORT: len(snapped), Unfit.TOO_LARGE: 2, Unfit.TUNNEL: 3}
    assert set(lines[2:]) == {f"packets left out: {counts.get(why, 1):,} ({why})" for why in Unfit}


def test_icmpv6_keeps_a_right_checksum(tmp_path):
    client, server = (end.address for end in ends(ipv6=True))
    body = b"ping" * 200
    check = checksum(client + server + struct.pack("!HHB3x", 58, 4 + len(body), 128) + body)
    echo = ip_frame(client, server, 58, struct.pack("!BxH", 128, check) + body)
    write_pcap(tmp_path / "in.pcap", [echo])
    generate(tmp_path, seed=1, size=SIZE, attacks=0, weave=[tmp_path / "in.pcap"])
    echoes = [frame for _, frame in read_pcap(tmp_path / "trace.pcap") if body in frame]
    assert len(echoes) > 100
    for frame in echoes:
        assert sums_to_all_ones(frame[22:] + struct.pack("!HH", 58, 4 + len(body)))


def test_damaged_frames_never_escape_the_ranges(tmp_path):
    rng, frames = Random(1), []
    samples = talk() + talk(ipv6=True, segment_size=3000) + talk(2, segment_size=3000)
    samples += datagram(bytes(99), True, fragment_at=[16]) + datagram(bytes(99), fragment_at=[16])
    for _ in range(20_000):
        frame = bytearray(rng.choice(samples))
        for _ in range(4):
            frame[rng.randrange(14, 60)] = rng.choice((0, 6, 17, 44, 60, 255, rng.randrange(256)))
        frames.append(bytes(frame[: rng.choice((None, None, None, rng.randrange(80)))]))
    write_pcap(tmp_path / "in.pcap", frames)
    options = {"attacks": 0, "weave": [tmp_path / "in.pcap"], "weave_share": 0.9}
    assert generate(tmp_path, seed=1, size=8 * SIZE, **options).woven.copies > 1
    for _, frame in read_pcap(tmp_path / "trace.pcap"):
        assert 60 <= len(frame) <= 1514 and frame[:2] == frame[6:8] == b"\2\0"
        if frame[12:14] == b"\x08\x00":
            assert {frame[26:28], frame[30:32]} == {bytes((198, 18)), bytes((198, 19))}
        else:
            assert frame[22:26] == frame[38:42] == b"\x20\x01\x0d\xb8"


def as_pcapng(frames, order="<", link_type=1):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    nanoseconds = struct.pack(order + "HHB3x4x", 9, 1, 9)
    blocks = [
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(order + "H6x", link_type) + nanoseconds),
        block(5, bytes(12)),
    ]
    for index, frame in enumerate(frames):
        header = struct.pack(order + "5I", 0, 0, index * 250_000_000, len(frame), len(frame))
        blocks.append(block(6, header + frame))
    return b"".join(blocks)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_pcapng_is_read_plain_or_gzipped(tmp_path, order, pack):
    (tmp_path / "in").write_bytes(pack(as_pcapng(talk(), order)))
    assert list(read_pcap(tmp_path / "in")) == [(n / 4, frame) for n, frame in enumerate(talk())]


def test_a_damaged_file_gives_frames_or_a_clear_error(tmp_path):
    rng, errors = Random(1), 0
    for _ in range(1500):
        data = bytearray(rng.choice((bytes, gzip.compress))(as_pcapng(talk()[:3])))
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "in").write_bytes(data[: rng.choice((None, rng.randrange(len(data))))])
        try:
            assert len(list(read_pcap(tmp_path / "in"))) <= 3
        except PcapError as error:
            assert str(error).startswith(str(tmp_path / "in"))
            errors += 1
    assert errors > 500


def run(tmp_path, path, *options):
    words = ["--size", "1M", "--attacks", "0", "--quiet", "--out", tmp_path / "out", *options]
    return main(["generate", *map(str, words), "--weave", str(path)])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"notes", [], "is not a pcap or pcapng file"),
        (as_pcapng(talk(), link_type=113), [], "has link type 113"),
        (gzip.compress(as_pcapng(talk()))[:-20], [], "is cut off"),
        (as_pcapng([]), [], "nothing to weave: it has no packets"),
        (as_pcapng([bytes(60)]), [], "nothing to weave: not IP"),
        (as_pcapng(talk()), ["--weave-share", "0.001"], "no session of the captures fits"),
        (as_pcapng(datagram(b"x")), ["--size", "100M"], "needs more hosts than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_capture_is_refused_and_loses_nothing(
    tmp_path, capsys, content, options, cause
):
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/trace.pcap").write_text("earlier")
    assert run(tmp_path, tmp_path / "in", *options) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_PACKETS"])
def test_captures_past_the_limit_are_refused(tmp_path, capsys, monkeypatch, limit):
    monkeypatch.setattr(recording, limit, 5)
    write_pcap(tmp_path / "in.pcap", talk())
    assert run(tmp_path, tmp_path / "in.pcap") == 1
    assert "weave a part" in capsys.readouterr().err


def test_a_step_back_in_time_is_a_gap(tmp_path):
    with (tmp_path / "in.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for number, start in ((1, 9_000_000), (2, 1_000_000)):
            for frame in talk(number):
                writer.write(start, frame)
    assert len(recording.Recording([tmp_path / "in.pcap"]).groups) == 2


def test_a_pcapng_file_cannot_list_interfaces_without_end(tmp_path):
    interface = struct.pack("<IIHHII", 1, 20, 1, 0, 0, 20)
    (tmp_path / "in").write_bytes(gzip.compress(as_pcapng([]) + interface * 70_000))
    with pytest.raises(PcapError, match="lists over 65,536 interfaces"):
        list(read_pcap(tmp_path / "in"))
