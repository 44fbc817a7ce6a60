"""Episodes and uninspected flows in the real Suricata's EVE log."""

import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import pytest

from scap_eval.rig.namespace import replay_socket
from scap_eval.rig.process import wait_until
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession
from support.accounts import PATIENCE
from support.backlog import SMALL_SPOOL, bulk, in_own_mounts, pile_up
from support.engines import Suricata
from support.paths import PLUGIN, SURICATA_YAML, UNPATCHED_SURICATA
from support.running import Running, worker_held
from support.scapctl import NO
from support.sending import Link
from support.traffic import KIB, MIB, connect, download, json_lines, new_frames, saved, tagged

SMALL = ["threads=1", "memory=4M", SMALL_SPOOL, "max-delay=10min"]
# A fixed cutoff leaves flows uninspected at less cost than an overload does.
CUTTING = ["threads=1", "cutoff=4K"]
BYPASS_RULE = 'alert tcp-pkt any any -> any any (msg:"b"; content:"MARKER"; bypass; sid:1;)'
PEAK = bulk(12 * MIB, flows=40)
JOINED_BY = ("in_iface", "vlan", "src_ip", "src_port", "dest_ip", "dest_port", "proto", "ip_v")


@pytest.fixture
def engine(tmp_path):
    return Suricata(tmp_path)


def eve_log(name, types="alert", **settings):
    more = "".join(f", {key.replace('_', '-')}: {value}" for key, value in settings.items())
    return f"{{eve-log: {{enabled: yes, filename: {name}, types: [{types}]{more}}}}}"


def ours(events):
    return [event for event in events if event["event_type"] == "scap"]


def of_type(events, *types):
    return [event["scap"] for event in ours(events) if event["scap"]["type"] in types]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def cut_flow(number=1):
    """Its segments leave room for VLAN tags."""
    session = connect(number)
    session.send(TO_SERVER, b"MARKER")
    session.send(TO_CLIENT, b"." * 20 * KIB, split_at=range(KIB, 20 * KIB, KIB))
    session.close()
    return session.frames


@contextmanager
def sensor(bed, engine, *options):
    with engine.listen(bed, options=options) as running:
        yield Link(bed, engine, running), running
        running.stop()


def overload(link, frames=PEAK):
    with worker_held(link.pid):
        pile_up(link.bed, link.engine, frames, link.pid, earlier=link.sent)
    link.sent += len(frames)


def run_overloaded(bed, engine, *options, frames=PEAK):
    with sensor(bed, engine, *SMALL, *options) as (link, _):
        overload(link, frames)
        link.drain()
    return engine.events("scap")


def test_an_overload_s_events_agree_with_the_ledger(bed, engine, shipped):
    events = run_overloaded(bed, engine)
    stats, records = engine.stats(), {r["number"]: r for r in engine.uninspected()}
    assert [event["scap"]["number"] for event in events] == list(range(1, len(events) + 1))
    assert {(e["in_iface"], e["scap"]["version"]) for e in events} == {(bed.sensor_interface, 1)}
    assert not of_type(events, "left_out", "ring_loss")

    start, *steps, end = of_type(events, "episode_start", "episode_step", "episode_end")
    assert (start["type"], end["type"]) == ("episode_start", "episode_end")
    climbed = [event["step"] for event in (start, *steps)]
    assert climbed == sorted(set(climbed)) and end["step"] == climbed[-1] >= 3
    assert end["episode"] == stats["episodes"] == 1 and "dry_run" not in end
    assert end["start"] == start["start"] < end["end"]
    assert end["packets"] == len(PEAK) and end["shed"]
    assert all(end[name] == stats[name] for name in ("shed", "lost", "paged"))

    flows = [event for event in events if event["scap"]["type"] == "flow"]
    assert sorted(event["scap"]["record"] for event in flows) == sorted(records) != []
    for event in flows:
        flow, record = event["scap"], records[event["scap"]["record"]]
        assert (event["dest_ip"], event["dest_port"]) == (record["dst_ip"], record["dst_port"])
        assert all(event[name] == record[name] for name in ("src_ip", "src_port", "community_id"))
        assert (event["proto"], flow["run"]) == ("TCP", record["run"])
        assert flow["ranges"] == record["ranges"]
        assert set(flow["reasons"]) == {part["reason"] for part in record["ranges"]}
        for name in ("packets", "bytes"):
            assert flow[name] == sum(part[name] for part in record["ranges"])
        assert (seconds(flow["start"]), seconds(flow["end"])) == (record["start"], record["end"])

    event = json.dumps(flows[0]).encode()
    answer = shipped("ledger", engine.ledger_file, "--alert", "--json", input=event)
    assert answer.status == NO and records[flows[0]["scap"]["record"]] in answer.records()


def test_the_bound_holds_and_what_it_leaves_out_adds_up(bed, engine):
    rate, began = 5, time.monotonic()
    events = run_overloaded(bed, engine, f"eve-rate={rate}")
    minutes = (time.monotonic() - began) / 60
    flows, left_out = of_type(events, "flow"), of_type(events, "left_out")
    assert rate <= len(flows) <= rate + rate * minutes and left_out
    records = engine.uninspected()
    assert len(flows) + sum(count["flows"] for count in left_out) == len(records)
    listed = sum(part["bytes"] for record in records for part in record["ranges"])
    assert sum(event["bytes"] for event in flows + left_out) == listed
    assert len(of_type(events, "episode_start", "episode_end")) == 2


def test_a_calm_sensor_writes_none_also_for_a_bypassed_flow(bed, tmp_path):
    engine = Suricata(tmp_path, BYPASS_RULE)
    session = connect(1)
    session.send(TO_SERVER, b"MARKER")
    session.send(TO_CLIENT, b"ok")
    with sensor(bed, engine) as (link, _):
        link.send(session.frames)
        link.drain()
        link.send(new_frames([session], lambda each: each.send(TO_CLIENT, b"." * 20 * KIB)))
        link.send(download(2, 20 * KIB))
        link.drain()
    assert engine.alerts() and engine.stats()["bypassed"]
    assert engine.events("scap") == []


def test_each_log_with_alerts_has_them_in_its_own_way(bed, engine, tmp_path):
    """Suricata's own alerts show what a SIEM would join them with."""
    engine.arguments += ["--set", "sensor-name=north"]
    engine.use_outputs(
        eve_log("eve.json", "alert, alert", community_id="yes", sensor_id=9),
        eve_log("flows.json", "flow"),
        eve_log("disabled.json", "{alert: {enabled: no}}"),
        eve_log("threads.json", threaded="yes", prefix='"@cee: "'),
        eve_log("seeded.json", community_id="yes", community_id_seed=7, suricata_version="yes"),
    )
    six = TcpSession(Endpoint.parse("2001:db8::1", 20002), Endpoint.parse("2001:db8::2", 7000))
    six.handshake()
    six.send(TO_SERVER, b"MARKER")
    six.send(TO_CLIENT, b"." * 20 * KIB)
    frames = [tagged(frame, (0x88A8, 5), (0x8100, 6)) for frame in cut_flow()] + six.frames
    with sensor(bed, engine, *CUTTING) as (link, _):
        link.send(frames)
        link.drain()

    def names(events, kind, *fields):
        chosen = (event for event in events if event["event_type"] == kind)
        return {json.dumps([event.get(name) for name in (*JOINED_BY, *fields)]) for event in chosen}

    for name in ("eve.json", "seeded.json"):
        events = json_lines(tmp_path / name)
        fields = ("community_id", "host", "sensor_id", "suricata_version")
        assert len(ours(events)) == 2
        assert names(events, "scap", *fields) == names(events, "alert", *fields)
    assert json_lines(tmp_path / "flows.json")
    assert not ours(json_lines(tmp_path / "flows.json") + json_lines(tmp_path / "disabled.json"))
    lines = [line for log in tmp_path.glob("threads.*") for line in log.read_text().splitlines()]
    assert all(line.startswith("@cee: ") for line in lines)
    assert ours(json.loads(line.removeprefix("@cee: ")) for line in lines) == engine.events("scap")


@pytest.mark.full
def test_a_rate_of_0_turns_them_off(bed, engine):
    assert run_overloaded(bed, engine, "eve-rate=0") == []
    assert engine.stats()["shed"] and engine.uninspected()


@pytest.mark.full
def test_a_file_gives_none(engine, tmp_path):
    engine.read(saved(tmp_path / "in.pcap", cut_flow()), options=CUTTING)
    assert engine.uninspected() and engine.events("scap") == []


@pytest.mark.full
def test_without_a_ledger_there_are_only_episodes(bed, engine):
    events = run_overloaded(bed, engine, "ledger=none")
    (end,) = of_type(events, "episode_end")
    assert end["shed"] == engine.stats()["shed"] > 0
    assert not of_type(events, "flow", "left_out")


@pytest.mark.full
def test_a_dry_run_names_no_flow_that_it_has_delivered(bed, engine):
    # A dry run sheds nothing, so its peak has to fit in memory.
    events = run_overloaded(bed, engine, "dry-run", frames=download(1, 2400 * KIB))
    stats = engine.stats()
    assert engine.uninspected() and stats["dry_run"]["shed"] and not stats["shed"]
    assert not of_type(events, "flow", "left_out")
    episodes = of_type(events, "episode_start", "episode_step", "episode_end")
    assert all(event["dry_run"] for event in episodes)
    assert (episodes[-1]["shed"], episodes[-1]["would_shed"]) == (0, stats["dry_run"]["shed"])


@pytest.mark.full
def test_a_running_sensor_tells_of_the_end_and_of_flows_that_go_on(bed, engine):
    def logged(*types):
        text = (engine.directory / "eve.json").read_text()
        return of_type(map(json.loads, text[: text.rfind("\n") + 1].splitlines()), *types)

    with sensor(bed, engine, *SMALL, "eve-rate=5", "ledger-interval=1s") as (link, _):
        overload(link)
        wait_until(lambda: logged("episode_end") and logged("left_out"), PATIENCE, "the end")
    flows, left_out = logged("flow"), logged("left_out")
    records = [record for record in json_lines(engine.ledger_file) if record.get("ranges")]
    ongoing = sum("ongoing" in flow for flow in flows)
    ongoing += sum(count["ongoing_flows"] for count in left_out)
    assert ongoing == sum("ongoing" in record for record in records) > 0
    run = json_lines(engine.ledger_file.with_suffix(".jsonl.runs"))[-1]
    assert sum(e["bytes"] for e in flows + left_out if "ongoing" not in e) == run["owed_bytes"]


@pytest.mark.full
def test_all_that_the_ring_loses_is_told(bed, engine):
    # These are all past the cutoff, so that no backlog comes of them.
    frames = download(1, 4 * MIB)
    with sensor(bed, engine, *SMALL, "cutoff=0", "kernel-filter=no") as (_, running):
        running.suspend()
        with replay_socket(bed) as link:
            for frame in frames:
                link.send(frame)
        running.send(signal.SIGCONT)
        engine.wait_for_packets(len(frames))
    losses = of_type(engine.events("scap"), "ring_loss")
    assert sum(loss["lost"] for loss in losses) == engine.stats()["lost"] > 0


@pytest.mark.full
@pytest.mark.parametrize("threaded", ["no", "yes"])
def test_they_follow_a_rotation(bed, engine, tmp_path, threaded):
    engine.use_outputs(eve_log("eve.json", threaded=threaded))

    def files(pattern):
        return [log for log in tmp_path.glob(pattern) if '"scap"' in log.read_text()]

    with sensor(bed, engine, *CUTTING, "ledger-interval=1s") as (link, running):
        link.send(cut_flow())
        wait_until(lambda: files("eve*.json"), PATIENCE, "an event")
        (log,) = files("eve*.json")
        log.rename(tmp_path / "rotated")
        running.send(signal.SIGHUP)
        sent = time.time()
        engine.wait_for(lambda stats: stats["time"] > sent + 1)
        link.send(cut_flow(2))
        link.drain()
    assert {event["src_port"] for event in ours(json_lines(tmp_path / "rotated"))} == {20001}
    assert 20002 in {event["src_port"] for event in ours(json_lines(log))}


def received(listener):
    listener.setblocking(False)
    events = []
    while True:
        try:
            text = listener.recv(65536).decode()
        except BlockingIOError:
            return events
        events.append(json.loads(text[text.index("{") :]))


@pytest.mark.full
def test_they_reach_a_socket_and_syslog_from_an_unpatched_suricata(bed, engine, open_dir):
    """The engine gets a /dev of its own, in which the test is the system's log."""
    engine.use_outputs(
        eve_log(open_dir / "eve", filetype="unix_dgram"), eve_log("unused", filetype="syslog")
    )
    devices = f"for name in null urandom; do : >{open_dir}/$name; "
    devices += f"mount --bind /dev/$name {open_dir}/$name; done; mount --rbind {open_dir} /dev"
    options = ",".join([f"interface={bed.sensor_interface}", *engine.options, *CUTTING])
    command = [*in_own_mounts(devices), *engine.base_command(UNPATCHED_SURICATA)]
    command += ["-c", SURICATA_YAML, "--set", f"plugins.0={PLUGIN}", "--capture-plugin=scap"]
    command += [f"--capture-plugin-args={options}"]
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as eve,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog,
    ):
        eve.bind(str(open_dir / "eve"))
        syslog.bind(str(open_dir / "log"))
        with Running(bed.wrap(command), engine.directory, engine.ready) as running:
            link = Link(bed, engine, running)
            link.send(cut_flow())
            link.drain()
            running.stop()
        (event,) = ours(received(eve))
        assert event["scap"]["reasons"] == ["cutoff"] and ours(received(syslog)) == [event]


@pytest.mark.full
def test_a_blocked_log_holds_up_neither_the_ledger_nor_the_statistics(bed, engine, tmp_path):
    engine.use_outputs(eve_log("pipe"))
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "pipe", "r+b", buffering=0) as writer:
        os.set_blocking(writer.fileno(), False)
        while writer.write(b"\n" * 4096):
            pass
        with (
            open(tmp_path / "pipe") as reader,
            ThreadPoolExecutor(1) as thread,
            engine.listen(bed, options=SMALL) as running,
        ):
            writer.close()
            link = Link(bed, engine, running)
            overload(link)
            link.drain()
            running.send(signal.SIGTERM)
            engine.wait_for(lambda stats: not stats["running"])
            records = engine.uninspected()
            text = thread.submit(reader.read).result(PATIENCE)
            assert running.process.wait(PATIENCE) == 0
    events = [json.loads(line) for line in text.splitlines() if line]
    assert len(of_type(events, "flow")) == len(records) > 0 and of_type(events, "episode_end")
