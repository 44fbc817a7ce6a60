"""deliver=streams with the real engines: what it keeps, and what it gains."""

import struct

import pytest

from scap_traces.packets import ACK, PSH, TCP, checksum, fragment_frames
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.engines import Snort, Suricata
from support.running import run
from support.sending import play
from support.traffic import KIB, MIB, connect, interleave, saved

STREAMS = ["deliver=streams"]


def rule(options, sid=1):
    return f'alert tcp any any -> any any (msg:"r"; {options}; sid:{sid};)'


def edited(frame, at, value):
    """With one field of an IPv4 TCP frame changed, and right checksums."""
    frame = bytearray(frame)
    frame[at : at + len(value)] = value
    frame[24:26] = frame[50:52] = bytes(2)
    frame[24:26] = checksum(bytes(frame[14:34])).to_bytes(2)
    pseudo = frame[26:34] + struct.pack("!HH", 6, len(frame) - 34)
    frame[50:52] = checksum(bytes(pseudo + frame[34:])).to_bytes(2)
    return bytes(frame)


def test_markers_across_segments_that_stock_suricata_misses(tmp_path):
    flows = []
    for boundary in range(1, 41):
        session = connect(boundary)
        before = boundary * session.segment_size - 3
        session.send(TO_CLIENT, (b"." * before + b"MARKER").ljust(200 * KIB, b"."))
        session.close()
        flows.append(session.frames)
    path = saved(tmp_path / "in.pcap", interleave(flows))
    stock, ours = Suricata(tmp_path / "stock"), Suricata(tmp_path / "scap")
    assert run([*stock.base_command(), "-r", path, "--runmode", "single"], tmp_path)[0] == 0
    ours.read(path, options=[*STREAMS, "batch-timeout=4s"])
    assert len(stock.events("alert")) <= 25
    assert len({event["dest_port"] for event in ours.events("alert")}) == 40


@pytest.mark.usefixtures("snort")
def test_snort_finds_a_split_marker_that_follows_a_run(tmp_path):
    flows = []
    for number in range(1, 17):
        session = connect(number)
        session.send(TO_CLIENT, b"." * 512 * KIB)
        session.send(TO_CLIENT, b"MARKER", split_at=[3])
        session.close()
        flows.append(session.frames)
    engine = Snort(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", interleave(flows)), options=STREAMS)
    assert engine.stats()["delivered_by"]["merged"] > 4000
    assert engine.alerts().total() == 16


def test_the_last_bytes_before_suricatas_depth_are_inspected(tmp_path):
    session = connect(1)
    session.send(TO_CLIENT, (b"." * (MIB - 3000) + b"MARKER").ljust(2 * MIB, b"."))
    session.close()
    engine = Suricata(tmp_path, rule('flow:established,only_stream; content:"MARKER"'))
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=STREAMS)
    assert len(engine.alerts()) == 1


@pytest.mark.parametrize(
    ("options", "at", "value"),
    [
        ("ttl:3", 22, b"\x03"),
        ("flags:U+", 47, b"\x30"),
        ("flags:E+", 47, b"\x50"),
        ("tos:8", 15, b"\x08"),
    ],
)
def test_an_odd_packet_in_a_run_reaches_the_engine(engine_class, tmp_path, options, at, value):
    session = connect(1)
    session.send(TO_CLIENT, b"." * 100 * KIB)
    session.close()
    frames = session.frames
    assert len(frames[30]) == 1514
    frames[30] = edited(frames[30], at, value)
    engine = engine_class(tmp_path, rule(options))
    engine.read(saved(tmp_path / "in.pcap", frames), options=STREAMS)
    assert engine.alerts().total() == 1
    assert engine.stats()["delivered_by"]["merged"] > 90


def test_a_short_segment_that_stands_alone_keeps_its_size(engine_class, tmp_path):
    session = connect(1)
    for data in (b"." * 20 * KIB, b"ping", b"ping", b"." * 20 * KIB):
        session.send(TO_SERVER, data)
    session.close()
    engine = engine_class(tmp_path, rule('dsize:4; content:"ping"'))
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=STREAMS)
    assert engine.alerts().total() == 2


@pytest.mark.parametrize("fault", ["checksum", "timestamp", "overlap"])
def test_merging_does_not_make_a_rejected_segment_count(tmp_path, fault):
    """A decoy comes first, and the real bytes after it. The engine must choose as with stock."""
    session = connect(1)
    size = session.segment_size
    session.send(TO_SERVER, b"." * 10 * size)
    session.pause(1)
    session.segment(TO_SERVER, ACK, b"." * size)
    session.segment(TO_SERVER, ACK, b"DECOY".ljust(size, b"."))
    decoy = session.frames[-1]
    if fault == "checksum":
        session.frames[-1] = decoy[:-1] + b"!"
    elif fault == "timestamp":
        session.frames[-1] = edited(decoy, 58, (7).to_bytes(4))
    start = (11 if fault != "overlap" else 10) * size + (5 if fault == "overlap" else 0)
    real = (b"." * (11 * size - start) + b"MARKER").ljust(12 * size - start, b".")
    session.segment(TO_SERVER, ACK | PSH, real, offset=start)
    session.send(TO_SERVER, b"." * 10 * size)
    session.close()
    path = saved(tmp_path / "in.pcap", session.frames)
    words = enumerate(("MARKER", "DECOY"), 1)
    rules = "\n".join(rule(f'flow:established,only_stream; content:"{w}"', n) for n, w in words)
    stock, ours = (Suricata(tmp_path / name, rules) for name in ("stock", "scap"))
    policy = ["--set", "host-os-policy.windows.0=0.0.0.0/0"]
    assert (
        run([*stock.base_command(), "-r", path, "--runmode", "single", *policy], tmp_path)[0] == 0
    )
    ours.read(path, *policy, options=STREAMS)
    assert ours.alerts() == stock.alerts() == {(1, 20001): 1}
    assert ours.stats()["delivered_by"]["merged"] > 20


def test_a_live_batch_goes_out_at_its_timeout(engine_class, bed, tmp_path):
    session = connect(1)
    session.send(TO_CLIENT, b"." * 300 * KIB + b"MARKER")
    session.close()
    engine = engine_class(tmp_path)
    with engine.listen(bed, options=STREAMS) as running:
        play(bed, session.frames)
        stats = engine.wait_for_packets(len(session.frames))
        running.stop()
    assert stats["delivered_by"]["merged"] > 0.8 * len(session.frames)
    assert set(engine.alerts()) == {(1, 7000)}


def in_tiny_fragments(session):
    session.send(TO_SERVER, b"." * 99 + b"MARKER")
    frame = session.frames.pop()
    session.frames += fragment_frames(frame[26:30], frame[30:34], TCP, frame[34:], [8], 77)


def overlapped_from_far_behind(session):
    size = session.segment_size
    session.segment(TO_SERVER, ACK, b"." * size)
    session.segment(TO_CLIENT, ACK)  # its window is the first to be scaled
    session.segment(TO_SERVER, ACK, b"MARKER".ljust(size, b"."), offset=60 * size)
    for number in range(1, 70):
        session.segment(TO_SERVER, ACK, b"." * size, offset=number * size)


def after_a_window_that_shrank(session):
    size = session.segment_size
    session.segment(TO_SERVER, ACK, b"." * size)
    session.segment(TO_CLIENT, ACK)
    session.segment(TO_SERVER, ACK, b"." * size)
    session.segment(TO_CLIENT, ACK)
    session.frames[-1] = edited(session.frames[-1], 48, (1).to_bytes(2))
    for number in range(60):
        session.segment(TO_SERVER, ACK, (b"MARKER" if number == 58 else b"").ljust(size, b"."))


def before_an_ack_of_nothing(session):
    session.segment(TO_CLIENT, ACK)
    session.frames[-1] = edited(session.frames[-1], 48, (100).to_bytes(2))
    session.segment(TO_SERVER, ACK, b"MARKER".ljust(session.segment_size, b"."))
    session.segment(TO_SERVER, ACK, b"junk", acked=10**7)


@pytest.mark.parametrize(
    "send",
    [
        in_tiny_fragments,
        overlapped_from_far_behind,
        after_a_window_that_shrank,
        before_an_ack_of_nothing,
    ],
)
def test_a_sender_cannot_hide_behind_grouping_or_merging(tmp_path, send):
    session = connect(1)
    send(session)
    session.close()
    path = saved(tmp_path / "in.pcap", session.frames)
    rules = rule('flow:established,only_stream; content:"MARKER"')
    for deliver in ("packets", "streams"):
        engine = Suricata(tmp_path / deliver, rules)
        engine.read(path, options=[f"deliver={deliver}"])
        assert set(engine.alerts()) == {(1, 20001)}, deliver


def test_one_run_can_raise_more_alerts_than_one_packet_may(tmp_path):
    session = connect(1)
    session.send(
        TO_SERVER, b"".join((b"MARK%02d" % n).ljust(session.segment_size) for n in range(30))
    )
    session.close()
    engine = Suricata(tmp_path, "\n".join(rule(f'content:"MARK{n:02}"', n + 1) for n in range(30)))
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=STREAMS)
    assert len(engine.alerts()) == 30
