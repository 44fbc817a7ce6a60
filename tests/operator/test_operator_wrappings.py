"""What an engine takes for one connection is one flow, whatever it is wrapped in."""

import struct

import pytest
from operator_sensor import read_with_stock_capture, watching
from operator_traffic import rule

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import SMALL_SPOOL, bulk
from support.engines import Snort, Suricata
from support.sending import keep_frames_for_xdp
from support.traffic import KIB, MIB, connect, interleave, saved
from support.wrappings import (
    BOTH,
    FIRST_PORT,
    Wrapping,
    conversation,
    conversations,
    downloads,
    gre,
    gtp,
    null_esp,
    opened_by,
    plain,
    ppp,
    teredo,
    vxlan,
)

RULES = rule(content=b"MARKER") + "\n" + rule(sid=2, content=b"ENCORE")
PLAIN = [Wrapping("IPv4", BOTH, plain), Wrapping("IPv6", BOTH, plain, ipv6=True)]


def found(engine, wrappings):
    """Names, so that a failure says which wrapping it is."""
    alerts = [(max(a.flow.src_port, a.flow.dst_port), a.sid) for a in engine.alert_list()]
    return {(wrappings[port - FIRST_PORT].name, sid) for port, sid in alerts}


def every_marker(wrappings, sids=(1, 2)):
    return {(wrapping.name, sid) for wrapping in wrappings for sid in sids}


def test_the_stock_engine_opens_them_all(engine_class, tmp_path):
    """So the tests below ask for the stock engine's alerts."""
    engine = engine_class(tmp_path, RULES)
    wrappings = opened_by(engine)
    read_with_stock_capture(engine, saved(tmp_path / "in.pcap", conversations(wrappings)))
    assert found(engine, wrappings) == every_marker(wrappings)


def assert_one_flow_each(engine, wrappings, *options):
    engine.read(saved(engine.directory / "in.pcap", conversations(wrappings)), options=options)
    assert found(engine, wrappings) == every_marker(wrappings)
    assert engine.stats()["flows"] == len(wrappings)


@pytest.mark.parametrize("deliver", ["auto", "packets", "grouped", "streams"])
def test_each_connection_is_one_flow_with_its_alerts(engine_class, deliver, tmp_path):
    engine = engine_class(tmp_path, RULES)
    assert_one_flow_each(engine, opened_by(engine), f"deliver={deliver}")
    assert (engine.stats()["delivered_by"]["merged"] > 0) == (deliver == "streams")


def test_each_connection_is_cut_by_itself(engine_class, tmp_path):
    engine = engine_class(tmp_path, RULES)
    wrappings = opened_by(engine)
    assert_one_flow_each(engine, wrappings, "cutoff=16K")
    assert sorted(r["src_port"] - FIRST_PORT for r in engine.ledger()) == [*range(len(wrappings))]


def test_each_connection_stays_with_one_of_four_workers(tmp_path):
    engine = Suricata(tmp_path, RULES)
    assert_one_flow_each(engine, opened_by(engine), "threads=4", "balance=flows")


def test_suricatas_other_decoder_settings_are_followed(tmp_path):
    engine = Suricata(tmp_path, RULES)
    for setting in ("teredo.ports=any", "recursion-level.use-for-tracking=false"):
        engine.arguments += ["--set", f"decoder.{setting}"]
    wrappings = [
        Wrapping("teredo-anywhere", BOTH, teredo(port=40000), ipv6=True),
        Wrapping("gre-one-way", BOTH, gre(1), plain),
        Wrapping("vxlan-one-way", BOTH, plain, vxlan(4789)),
    ]
    assert_one_flow_each(engine, wrappings, "deliver=streams", "cutoff=16K")


def test_what_suricata_keeps_apart_or_closed_is_so_here(tmp_path):
    """One tuple outside a tunnel and inside is two flows, and a closed tunnel is one."""
    engine = Suricata(tmp_path, RULES)
    engine.arguments += ["--set", "decoder.vxlan.enabled=false"]
    flows = [conversation(0, Wrapping("", BOTH, wrap)) for wrap in (plain, gre(1))]
    flows += [conversation(number, Wrapping("", BOTH, vxlan(4789))) for number in (1, 2, 3)]
    engine.read(saved(tmp_path / "in.pcap", interleave(flows)))
    assert engine.stats()["flows"] == 3
    assert engine.alerts() == {(1, FIRST_PORT): 2, (2, FIRST_PORT): 2}


@pytest.mark.parametrize(
    ("settings", "flows"), [("", 3), ("config enable_deep_teredo_inspection\n", 5)]
)
def test_what_snort_leaves_closed_is_so_here(snort, settings, flows, tmp_path):
    """Three connections each are in Teredo on an odd port, in GTP and in ESP."""
    engine = Snort(tmp_path, RULES)
    engine.config.write_text(settings + engine.config.read_text())
    tunnels = [teredo(port=40000), gtp(2152, 1), null_esp] * 3
    wrappings = [Wrapping("", BOTH, tunnel, ipv6=True) for tunnel in tunnels]
    engine.read(saved(tmp_path / "in.pcap", conversations(wrappings, reply=100)))
    assert engine.stats()["flows"] == flows


def test_an_overload_loses_no_attack(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    wrappings = opened_by(engine)
    burden = bulk(1500 * KIB, flows=250)
    with watching(bed, engine, "threads=1", "memory=16M") as sensor:
        held = sensor.pile_up(burden + conversations(wrappings, reply=100 * KIB))
    assert held["step"] >= 1
    assert found(engine, wrappings) == every_marker(wrappings)
    assert (engine.stats()["flows"], engine.stats()["shed"]) == (250 + len(wrappings), 0)


@pytest.mark.full
@pytest.mark.parametrize(("triage", "step"), [("yes", 3), ("no", 4)])
def test_shedding_spares_every_request(engine_class, triage, step, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    wrappings = opened_by(engine)
    options = ["threads=1", "memory=8M", SMALL_SPOOL, f"triage={triage}"]
    with watching(bed, engine, *options) as sensor:
        held = sensor.pile_up(bulk(12 * MIB, flows=6) + conversations(wrappings, reply=400 * KIB))
    assert held["step"] == step and held["shed"] > 0
    assert found(engine, wrappings) == every_marker(wrappings)


@pytest.mark.parametrize("backend", ["afpacket", "xdp"])
def test_the_kernel_cuts_each_connection(engine_class, backend, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    wrappings = opened_by(engine)
    starts, rests = downloads(wrappings)
    # Or the link would take the tags out before XDP sees them.
    bed.run("ethtool", "-K", bed.sensor_interface, "rxvlan", "off")
    bed.run("ethtool", "-K", bed.replay_interface, "txvlan", "off")
    if backend == "xdp":
        keep_frames_for_xdp(bed)
    options = ["threads=1", "cutoff=8K", f"backend={backend}", "mirror=yes"]
    with watching(bed, engine, *options) as sensor:
        before = sensor.feed(starts)["kernel_dropped"]
        passed = len(rests) - (sensor.feed(rests)["kernel_dropped"] - before)
    # One ACK of each moves its window on, and after a pause another is its heartbeat.
    assert len(wrappings) <= passed <= 2 * len(wrappings)
    assert found(engine, wrappings) == every_marker(wrappings, [1])
    assert engine.stats()["flows"] == len(wrappings)


LINK_TYPES = {
    "ppp": (9, lambda frame: b"\xff\x03" + ppp(frame)),
    "ppp-compressed": (9, lambda frame: ppp(frame, compressed=True)),
    "cisco-hdlc": (104, lambda frame: b"\x0f\0" + frame[12:]),
    "gre-device": (778, lambda frame: frame[14:]),
}


@pytest.mark.parametrize("name", LINK_TYPES)
def test_files_of_suricatas_link_types_have_flows(engine_class, name, tmp_path):
    engine, (link_type, wrap) = engine_class(tmp_path, RULES), LINK_TYPES[name]
    path = saved(tmp_path / "in.pcap", map(wrap, conversations(PLAIN)))
    capture = path.read_bytes()
    path.write_bytes(capture[:20] + struct.pack("<I", link_type) + capture[24:])
    engine.read(path, options=["cutoff=16K", "deliver=streams"])
    assert found(engine, PLAIN) == every_marker(PLAIN)
    assert engine.stats()["flows"] == len(engine.ledger()) == len(PLAIN)


def test_segments_below_the_offered_size_are_merged(engine_class, tmp_path):
    """A sender keeps below the MSS when a tunnel lies on its path."""
    engine, session = engine_class(tmp_path, RULES), connect(0, timestamps=False)
    session.segment_size = 1380
    session.send(TO_SERVER, b"hello")
    session.send(TO_CLIENT, b"." * (100 * 1380 - 3) + b"MARKER" + b"." * (300 * KIB))
    session.close()
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=["deliver=streams"])
    assert engine.stats()["delivered_by"]["merged"] > 0.9 * len(session.frames)
    assert found(engine, PLAIN) == {("IPv4", 1)}
