"""Packets as offloads leave them: very long, or without a checksum. And really corrupt ones."""

import struct
from itertools import product

from operator_sensor import SMALL, set_mtu, watching
from operator_traffic import MARKER, alerted, connect6, listed, rule

from scap_eval.rig.namespace import replay_socket
from scap_traces.packets import ACK, FIN, PSH, RST, TCP, checksum
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.backlog import bulk, paging
from support.engines import Suricata
from support.running import run
from support.sending import keep_gro_open
from support.traffic import KIB, MIB, connect, in_vxlan, interleave, saved, tagged

SOL_PACKET, PACKET_VNET_HDR, NEEDS_CHECKSUM, GSO_TCP_IPV6 = 263, 15, 1, 4
IP_CHECKSUM_AT, TCP_CHECKSUM_AT = 24, 50
TRUNCATED = "some packets are truncated"


def keeping_offloads(engine):
    return ["--set", "capture.disable-offloading=false"] * isinstance(engine, Suricata)


def let_gro_work(bed):
    """A veth runs GRO only on what comes from a peer without TSO."""
    bed.run("ethtool", "-K", bed.replay_interface, "tso", "off")


def ending_in_a_marker(number, ip_length):
    session = (connect, connect6)[number % 2](number)
    size = ip_length - session.client.ip_header_size - 32
    session.segment(TO_SERVER, ACK, MARKER.rjust(size, b"."))
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


def test_a_marker_at_the_end_of_a_jumbo_packet_is_found(engine_class, bed, tmp_path):
    def jumbos(first):
        flows = [ending_in_a_marker(first + n, (9000, 65535)[n // 2 % 2]) for n in range(8)]
        return interleave(flows[:4] + [[tagged(f, (0x8100, 5)) for f in on] for on in flows[4:]])

    engine = engine_class(tmp_path, rule())
    set_mtu(bed, 65535)
    with watching(bed, engine, "threads=1", *paging(tmp_path)) as sensor:
        sensor.feed(jumbos(0))
        held = sensor.pile_up(bulk(4 * MIB, flows=400) + jumbos(8))
    assert alerted(engine) == set(range(16))
    assert held["paged"] > 0 and engine.stats()["delivered"] == sensor.sent
    assert engine.stats()["truncated"] == 0 and TRUNCATED not in sensor.output


def test_packets_that_gro_has_merged_are_inspected(engine_class, bed, tmp_path):
    engine, frames = engine_class(tmp_path, rule()), []
    for session in (connect(0, timestamps=False), connect6(1, timestamps=False)):
        for _ in range(39):
            session.segment(TO_SERVER, ACK, b"." * session.segment_size)
        session.segment(TO_SERVER, PSH | ACK, MARKER.rjust(session.segment_size, b"."))
        session.send(TO_CLIENT, b"ok")
        session.close()
        frames += session.frames
    let_gro_work(bed)
    keep_gro_open(bed)
    with replay_socket(bed) as link, engine.listen(bed, *keeping_offloads(engine)) as running:
        engine.wait_for(lambda stats: stats["running"])
        for frame in frames:
            link.send(frame)
        engine.wait_for(lambda _: alerted(engine) == {0, 1})
        output = running.stop()
    assert engine.stats()["seen"] < len(frames) and TRUNCATED not in output


def unsegmented(number, size):
    """As BIG TCP leaves IPv6: in one piece, with a length of 0."""
    session = connect6(number)
    session.segment(TO_SERVER, ACK)
    header = struct.pack("=BBHHHH", NEEDS_CHECKSUM, GSO_TCP_IPV6, 86, 1400, 54, 16)
    frame = session.frames[-1]
    return header + frame[:18] + bytes(2) + frame[20:] + MARKER.rjust(size, b".")


def test_what_offloads_make_too_long_is_counted_with_one_warning_that_names_the_fix(
    engine_class, bed, tmp_path
):
    """The first fits in the ring, but no engine can read it."""
    engine = engine_class(tmp_path, rule())
    bed.run("ethtool", "-K", bed.replay_interface, "tx", "on", "sg", "on", "tso", "on")
    bed.run("ip", "link", "set", bed.replay_interface, "gso_max_size", str(256 * KIB))
    with replay_socket(bed) as link, watching(bed, engine, send=link.send) as sensor:
        link.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        for count, size in enumerate((80 * KIB, 150 * KIB), 1):
            assert sensor.feed([unsegmented(count, size)])["truncated"] == count
    (warning,) = (line for line in sensor.output.splitlines() if TRUNCATED in line)
    assert "GRO" in warning and "ethtool -K" in warning


def test_a_short_snap_length_is_counted_with_one_warning_that_names_the_fix(engine_class, tmp_path):
    frames = ending_in_a_marker(0, 9000) + ending_in_a_marker(1, 65535)
    whole, short = saved(tmp_path / "whole.pcap", frames), tmp_path / "short.pcap"
    assert run(["editcap", "-F", "pcap", "-s", "1514", whole, short], tmp_path)[0] == 0
    engine = engine_class(tmp_path, rule())
    output = engine.read(short)
    assert engine.stats()["truncated"] == 2
    assert output.count(TRUNCATED) == output.count("capture with a larger snap length") == 1


def left_to_the_card(frame, wrap):
    """The frame as a sending host hands it over, behind the header that says so."""
    ipv4 = frame[12:14] == b"\x08\x00"
    start, protocol, addresses = (
        (34, frame[23], frame[26:34]) if ipv4 else (54, frame[20], frame[22:54])
    )
    length = int.from_bytes(frame[16:18]) - 20 if ipv4 else int.from_bytes(frame[18:20])
    field = 16 if protocol == TCP else 6
    whole = wrap(frame)
    pseudo = checksum(addresses + struct.pack("!HH", protocol, length)) ^ 0xFFFF
    start += len(whole) - len(frame)
    header = struct.pack("=BBHHHH", NEEDS_CHECKSUM, 0, 0, 0, start, field)
    return header + whole[: start + field] + pseudo.to_bytes(2) + whole[start + field + 2 :]


def test_checksums_left_to_the_card_are_inspected_in_heads_and_rescued_tails(
    engine_class, bed, tmp_path
):
    wraps = [bytes, lambda frame: tagged(frame, (0x8100, 5))]
    wraps += [lambda frame: in_vxlan(frame, 1)] * (engine_class is Suricata)
    frames = [left_to_the_card(frame, bytes) for frame in bulk(12 * MIB, flows=6)]
    for number in range(6 * len(wraps)):
        session = (connect, connect6)[number % 2](number)
        if number % 3 == 0:
            session = UdpSession(session.client, session.server)
            session.send(TO_SERVER, MARKER)
        else:
            session.send(TO_CLIENT, b"." * (number % 3 - 1) * (300 * KIB))
            session.send(TO_CLIENT, MARKER + b"." * 100, split_at=[9] * (number < 12))
            session.close()
        frames += [left_to_the_card(frame, wraps[number // 6]) for frame in session.frames]
    engine = engine_class(tmp_path, rule() + "\n" + rule("", "udp", sid=2))
    set_mtu(bed, 1600)
    bed.run("ethtool", "-K", bed.replay_interface, "tx", "on")
    with replay_socket(bed) as link, watching(bed, engine, *SMALL, send=link.send) as sensor:
        link.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        held = sensor.pile_up(frames)
    assert held["rescues"] >= 2 * len(wraps)
    assert alerted(engine) | alerted(engine, sid=2) == set(range(6 * len(wraps)))


def spoil(session, at=TCP_CHECKSUM_AT):
    frame = session.frames[-1]
    session.frames[-1] = frame[:at] + bytes([frame[at] ^ 0x55]) + frame[at + 1 :]


def after_a_corrupt_reset(number, at=TCP_CHECKSUM_AT):
    """A closed flow would take the repeated SYN for a new connection."""
    session = connect(number)
    session.reset()
    spoil(session, at)
    session.frames.append(session.frames[0])
    session.send(TO_SERVER, MARKER, split_at=[9])
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


def send_junk(session, size, skip=0, flags=ACK):
    """Corrupt segments, which leave the real stream where it was."""
    sent = session.sent[TO_SERVER]
    for offset in range(sent + skip, sent + skip + size, 1000):
        session.segment(TO_SERVER, flags, b"x" * 1000, offset=offset)
        spoil(session)
    session.sent[TO_SERVER] = sent


def behind_junk(number, earlier, **junk):
    session = connect(number)
    if earlier:
        session.send(TO_SERVER, b"." * earlier)
        session.send(TO_CLIENT, b"an answer, after which comes a new request")
    send_junk(session, **junk)
    session.send(TO_SERVER, b"." * 3000)
    # No ACK comes between the halves, since Snort ends a piece at each of the first after a gap.
    for half in (MARKER[:9], MARKER[9:] + b"." * 100):
        session.segment(TO_SERVER, payload=half)
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


JUNK = [
    {"size": 120 * KIB},
    {"size": 30 * KIB, "skip": 40 * KIB},
    {"size": 1000, "skip": 20 * KIB},
    {"size": 1000, "flags": FIN | ACK},
    {"size": 1000, "flags": RST | ACK},
]


def test_corrupt_packets_neither_close_a_flow_nor_use_up_a_fixed_cutoff(
    engine_class, bed, tmp_path
):
    """GRO has the kernel vouch for a tunnel's outer checksum, which says nothing of the inner."""
    engine = engine_class(tmp_path, rule())
    frames = interleave(behind_junk(number, 0, **junk) for number, junk in enumerate(JUNK))
    frames += after_a_corrupt_reset(10) + after_a_corrupt_reset(11, IP_CHECKSUM_AT)
    with watching(bed, engine, "cutoff=8K", arguments=keeping_offloads(engine)) as sensor:
        sensor.pour(frames)
        # Only now, since it would merge the sound segments among the others by chance.
        let_gro_work(bed)
        sensor.pour([in_vxlan(frame, 1) for frame in after_a_corrupt_reset(12)])
    # Suricata tests no IP checksum, so to it the second reset is real.
    assert engine.stats()["flows"] == len(JUNK) + 3 + (engine_class is Suricata)
    # Snort 2.9 does not open VXLAN.
    assert alerted(engine) == {*range(len(JUNK)), 10, 11, *[12] * (engine.name != "snort")}


def test_corrupt_segments_do_not_use_up_a_first_or_a_later_head(engine_class, bed, tmp_path):
    """In user space: the kernel's filter lets only a request's first segment past a cut."""
    engine, cases = engine_class(tmp_path, rule()), list(product((0, 300 * KIB), JUNK))
    flows = [behind_junk(number, earlier, **junk) for number, (earlier, junk) in enumerate(cases)]
    with watching(bed, engine, *SMALL, "triage=no", "kernel-filter=no") as sensor:
        sensor.pile_up(bulk(12 * MIB, flows=6) + interleave(flows))
    assert set(range(len(JUNK), len(cases))) <= set(listed(engine))
    assert alerted(engine) == set(range(len(cases)))
