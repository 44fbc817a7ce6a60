"""Bursts, costly packets, elephants, and attacks that lie deep in a flow."""

import re
import time
from datetime import datetime

import pytest
from operator_sensor import SMALL, read_with_stock_capture, watching
from operator_traffic import MARKER, alerted, attack, is_listed, listed, rule

from scap_traces import crafted
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.backlog import bulk
from support.engines import Suricata
from support.paths import ROOT
from support.sending import play
from support.traffic import KIB, MIB, connect, download, interleave, saved

EPISODE = re.compile(
    r"the backlog lasted about \d+ s, from (\S+) to (\S+); "
    r"of (\d+) packets, (\d+) were shed and (\d+) lost"
)
DIRECTIONS = {TO_SERVER: "to_server", TO_CLIENT: "to_client"}


def among(frames, flows):
    """Puts whole flows at even distances into other traffic."""
    step = len(frames) // len(flows) + 1
    return [f for n, flow in enumerate(flows) for f in frames[n * step : (n + 1) * step] + flow]


def test_alerts_survive_short_bursts_and_each_is_logged_with_its_times_and_cost(
    engine_class, bed, tmp_path
):
    engine, bursts = engine_class(tmp_path, rule()), []
    with watching(bed, engine, *SMALL) as sensor:
        for first in (0, 20):
            if first:
                sensor.running.wait_for_output("the backlog lasted")
            attacks = [attack(number) for number in range(first, first + 20)]
            frames = among(bulk(4 * MIB, flows=4, first=1000 + first), attacks)
            before = engine.stats()
            during = sensor.pile_up(frames)
            bursts.append((before, during, sensor.settle(), time.time()))
    assert alerted(engine) == set(range(40))
    episodes = EPISODE.findall(sensor.output)
    assert len(episodes) == engine.stats()["episodes"] == 2
    for (before, during, after, over), episode in zip(bursts, episodes, strict=True):
        start, end = (datetime.fromisoformat(text).timestamp() for text in episode[:2])
        packets, shed, lost = map(int, episode[2:])
        # The log has whole seconds, and the backlog is looked at once in each.
        assert before["time"] - 2 <= start <= during["time"]
        assert during["time"] - 1 <= end <= over + 3
        assert (shed, lost) == (after["shed"] - before["shed"], 0)
        assert packets / 10 < shed < packets <= after["seen"] - before["seen"]


@pytest.mark.parametrize("watchdog", ["yes", "no"])
def test_costlier_packets_at_the_same_bit_rate_wait_or_bring_a_cutoff(
    engine_class, bed, tmp_path, watchdog
):
    slow_rule = (ROOT / f"rules/{engine_class.name}-slow.rules").read_text()
    engine = engine_class(tmp_path, slow_rule + rule())
    engine.arguments += crafted.SURICATA_ARGUMENTS * (engine_class is Suricata)
    costly = crafted.slow_payload(engine_class.name, cost_ms=20)

    def upload(number, payload):
        return crafted.connection([payload] * 3000, crafted.client(0, number)).frames

    cheap, dear = upload(0, b"." * len(costly)), upload(1, costly) + attack(1)
    options = [*SMALL, "drain-time=0", "triage=no", f"watchdog={watchdog}"]
    with engine.listen(bed, options=options) as running:
        play(bed, cheap, mbps=12)
        calm = engine.wait_for_packets(len(cheap))
        play(bed, dear, mbps=12)
        behind = engine.wait_for(lambda stats: stats["seen"] == len(cheap + dear))
        engine.wait_for(lambda _: alerted(engine) == {1})
        output = running.stop()
    assert (calm["delivered"], calm["cutoff"]) == (len(cheap), None)
    if watchdog == "yes":
        assert behind["flows_deferred"] == 1
    else:
        assert behind["shed_by"]["overload"] > 0 and "cutting the tails" in output
    assert behind["lost"] == 0


@pytest.mark.parametrize("dry_run", ["no", "yes"])
def test_an_elephant_is_cut_and_named_and_short_flows_are_unharmed(
    engine_class, bed, tmp_path, dry_run
):
    size, engine = 2400 * KIB, engine_class(tmp_path, rule())
    frames = among(download(500, size), [attack(number) for number in range(50)])
    with watching(bed, engine, *SMALL, f"dry-run={dry_run}", "triage=no") as sensor:
        sensor.pile_up(frames)
    stats, records = engine.stats(), listed(engine)
    assert alerted(engine) == set(range(50))
    assert set(records) == {500}
    assert (records[500]["src_ip"], records[500]["dst_port"]) == ("198.18.1.244", 7000)
    start, end = payload_ranges(records[500])["to_client", "overload"]
    assert 16 * KIB <= start < end == size
    if dry_run == "yes":
        assert records[500]["dry_run"] and stats["dry_run"]["shed"] > 0
        assert stats["delivered_by"]["original"] == len(frames)
    else:
        assert "dry_run" not in records[500] and stats["shed"] > 0


def late_attacks(first):
    """Their frames, and each one's direction and offset by its number."""
    flows, places = [], {}
    # The head is 16 to 24 KiB, and the cutoff a few heads.
    for number, offset in enumerate(range(15 * KIB, 100 * KIB, 2500), first):
        session, direction = connect(number), (TO_CLIENT, TO_SERVER)[number % 2]
        session.send(direction, b"." * offset)
        session.send(direction, MARKER + b"." * 5000)
        session.close()
        flows.append(session.frames)
        places[number] = DIRECTIONS[direction], offset
    for number, earlier in enumerate((3, 20, 60), first + 90):
        session = connect(number, 80)
        for target in [b"index"] * earlier + [MARKER]:
            offset = session.sent[TO_SERVER] + len(b"GET /")
            session.send(TO_SERVER, b"GET /%s HTTP/1.1\r\nHost: a.example\r\n\r\n" % target)
            response = b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n"
            session.send(TO_CLIENT, response + b"." * 9000)
        session.close()
        flows.append(session.frames)
        places[number] = "to_server", offset
    return flows, places


@pytest.mark.parametrize("triage", ["yes", "no"])
def test_an_attack_past_the_cutoff_or_late_in_a_session_is_found_or_in_the_ledger(
    engine_class, bed, tmp_path, triage
):
    engine = engine_class(tmp_path, rule())
    (calm_flows, when_calm), (flows, places) = late_attacks(0), late_attacks(100)
    # With a long jitter the heads need over 90% of 4M, where a flow is refused as in a flood.
    with watching(bed, engine, *SMALL, "memory=5M", f"triage={triage}") as sensor:
        # No more than the memory holds, however slow the engine is.
        sensor.feed(interleave(calm_flows[1::3]))
        sensor.pile_up(bulk(12 * MIB, flows=6) + interleave(flows))
    records, missed = listed(engine), set(places) - alerted(engine)
    assert set(list(when_calm)[1::3]) <= alerted(engine) - set(records)
    assert len(set(places) & set(records)) > 10
    assert bool(missed) == (triage == "no")
    assert all(is_listed(records[number], *places[number]) for number in missed)


def test_a_packet_rule_matches_past_the_engines_stream_depth_as_with_stock_capture(
    engine_class, bed, tmp_path
):
    def deep(number):
        session = connect(number)
        for _ in range(4):
            session.send(TO_CLIENT, b"." * (200 * KIB))
            session.send(TO_CLIENT, MARKER.center(session.segment_size, b"."))
        session.close()
        return session.frames

    protocol = "tcp-pkt" if engine_class is Suricata else "tcp"
    rules = [rule("flow:no_stream;", protocol), rule("flow:established,only_stream;", sid=2)]
    stock, ours = (engine_class(tmp_path / name, "\n".join(rules)) for name in ("stock", "scap"))
    for engine in (stock, ours):
        if engine_class is Suricata:
            engine.arguments += ["--set", "stream.reassembly.depth=64kb"]
        elif engine.name == "snort3":
            engine.configure("stream_tcp.track_only = true")
        else:
            # Snort has no depth, but it can be told to reassemble one side only.
            config = engine.config.read_text().replace("ports both all", "ports client all")
            engine.config.write_text(config)
    read_with_stock_capture(stock, saved(tmp_path / "in.pcap", deep(1) + deep(2)))
    with watching(bed, ours, "threads=1", "memory=8M") as sensor:
        sensor.feed(deep(1))
        sensor.pile_up(bulk(MIB) + deep(2))
    assert ours.alerts() == stock.alerts() == {(1, 7000): 8}
    assert ours.stats()["delivered"] == sensor.sent
    assert (ours.stats()["delivered_by"]["merged"] > 0) == (engine_class is Suricata)
