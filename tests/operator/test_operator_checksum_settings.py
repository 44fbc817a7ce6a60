"""The feed takes a packet for corrupt only if the engine does."""

import pytest
from operator_sensor import SMALL, watching
from operator_traffic import MARKER, alerted, listed, rule

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import bulk
from support.engines import Snort, Suricata
from support.traffic import KIB, MIB, connect, interleave, saved

IP, TCP = 24, 50  # where the checksums are
AF_PACKET = ["--set", "af-packet.0.interface=sensor0", "--set"]


def spoiled(frame, at):
    return frame[:at] + bytes([frame[at] ^ 0x55]) + frame[at + 1 :]


def second_request(number):
    """Only a renewed head brings this marker to the engine: no single segment holds it."""
    session = connect(number)
    session.send(TO_SERVER, b"." * (300 * KIB))
    session.send(TO_CLIENT, b"an answer, after which comes a new request")
    session.send(TO_SERVER, MARKER + b"." * 100, split_at=[9])
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


def setting(engine_class, at, *arguments, config="", full=False):
    name = f"{engine_class.name} {config or ' '.join(arguments[-2:]) or 'default'}"
    marks = [pytest.mark.full] * full
    return pytest.param(engine_class, at, arguments, config, id=name, marks=marks)


@pytest.mark.parametrize(
    ("engine_class", "at", "arguments", "config"),
    [
        setting(Suricata, TCP, "-k", "none"),
        setting(Suricata, TCP, "--set", "stream.checksum-validation=no", full=True),
        setting(Suricata, TCP, *AF_PACKET, "af-packet.0.checksum-checks=no"),
        setting(Suricata, TCP, *AF_PACKET, "af-packet.0.checksum-checks=auto"),
        setting(Suricata, IP),
        setting(Snort, TCP, "-k", "none"),
        setting(Snort, TCP, config="config checksum_mode: notcp", full=True),
    ],
    indirect=["engine_class"],
)
def test_a_mirror_with_wrong_checksums_keeps_its_later_requests_under_overload(
    engine_class, at, arguments, config, bed, tmp_path
):
    engine = engine_class(tmp_path, rule())
    if config:
        engine.config.write_text(f"{engine.config.read_text()}{config}\n")
    sample = [frame for number in range(100, 500) for frame in connect(number).frames]
    flood = bulk(12 * MIB, flows=6) + interleave(second_request(number) for number in range(4))
    options = [*SMALL, "triage=no", "kernel-filter=no"]
    with watching(bed, engine, *options, arguments=arguments) as sensor:
        sensor.feed([spoiled(frame, at) for frame in sample])
        sensor.pile_up([spoiled(frame, at) for frame in flood])
    assert set(range(4)) <= set(listed(engine))
    assert alerted(engine) == set(range(4))


@pytest.mark.parametrize(
    ("arguments", "config", "ignored"),
    [
        ([], "", []),
        (["-qk", "noip"], "", [IP]),
        (["-k", "all"], "none", []),
        ([], "none", [IP, TCP]),
        ([], "notcp noudp", [TCP]),
        ([], "tcp udp", [IP]),
        ([], "none ip", [TCP]),
        ([], "all noip", [IP]),
    ],
)
def test_the_feed_and_snort_agree_on_each_checksum_mode(
    snort, tmp_path, arguments, config, ignored
):
    """A reset that counts makes the repeated SYN a new flow, and a marker that counts alerts."""
    engine = Snort(tmp_path, rule(options=""))
    if config:
        engine.config.write_text(f"{engine.config.read_text()}config checksum_mode: {config}\n")
    frames = []
    for number in (IP, TCP, TCP + 1):  # twice for TCP, so that the count of flows tells which
        at = min(number, TCP)
        session = connect(number)
        session.segment(TO_SERVER, payload=MARKER)
        session.reset()
        *opening, marker, reset = session.frames
        frames += [*opening, spoiled(marker, at), spoiled(reset, at), opening[0]]
    engine.read(saved(tmp_path / "in.pcap", frames), *arguments)
    expected = {number for number in (IP, TCP, TCP + 1) if min(number, TCP) in ignored}
    assert alerted(engine) == expected
    assert engine.stats()["flows"] == 3 + len(expected)
