"""Suricata's configuration, run modes and life cycle."""

import signal
from pathlib import Path

import pytest

from scap_traces.packets import UDP, fragment_frames
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.engines import MARKER_RULE, Suricata
from support.paths import PLUGIN, PROGRAMS, SURICATA_YAML, UNPATCHED_SURICATA
from support.running import Running, daemon, run, worker_held
from support.sending import play
from support.traffic import KIB, MIB, connect, download, in_vxlan, interleave, saved

BYPASS_RULE = 'alert tcp-pkt any any -> any any (msg:"b"; content:"BYPASS"; bypass; sid:2;)'


@pytest.fixture
def engine(tmp_path):
    return Suricata(tmp_path, f"{MARKER_RULE}\n{BYPASS_RULE}")


def config_with(engine, text):
    path = engine.directory / "suricata.yaml"
    path.write_text(SURICATA_YAML.read_text() + text)
    return ["-c", path]


def test_an_unpatched_suricata_loads_the_plugin(engine, tmp_path):
    path = saved(tmp_path / "in.pcap", download(1, 10, b"MARKER"))
    command = [*engine.base_command(UNPATCHED_SURICATA), "-c", SURICATA_YAML]
    assert "--scap" not in run([UNPATCHED_SURICATA, "-h"], tmp_path)[1]
    command += ["--set", f"plugins.0={PLUGIN}", "--capture-plugin=scap"]
    status, output = run([*command, f"--capture-plugin-args=interface=file:{path}"], tmp_path)
    assert status == 0, output
    assert set(engine.alerts()) == {(1, 20001)}


def test_the_yaml_list_and_the_arguments_combine(engine, tmp_path):
    frames = download(1, 100 * KIB) + download(2, 10, port=25)
    path = saved(tmp_path / "in.pcap", frames)
    config = config_with(
        engine,
        f"""
scap:
  - interface: file:{path}
    cutoff: 2kb
    threads: 3
    priority: ["1:tcp port 22", "-1:udp"]
    ledger: {engine.ledger_file}
  - interface: default
    cutoff: 50kb
    bpf-filter: not port 25
    stats-file: /nowhere/overridden
""",
    )
    arguments = f"--capture-plugin-args=stats-file={engine.stats_file}"
    status, output = run([*engine.base_command(), *config, "--scap", arguments], tmp_path)
    assert status == 0, output
    assert "W: 3" in output
    assert engine.stats()["filtered_by"]["bpf"] > 0
    assert payload_ranges(engine.ledger()[0])["to_client", "cutoff"][0] < 4 * KIB


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", ["--scap"], "no interface or file to read"),
        ("", ["--scap=file:a", "--scap=file:b"], "cannot be read together"),
        ("", ["--af-packet=x", "--scap=y"], "more than one run mode"),
        ("scap:\n  memory: 1G\n", ["--scap=x"], 'must start with "- interface:"'),
        ("scap:\n  - interface: x\n    cutof: 1\n", ["--scap"], 'unknown option "cutof"'),
        ("scap:\n  - interface: x\n    cutoff:\n", ["--scap"], "cutoff needs a value"),
        ("scap:\n  - interface: x\n    priority:\n      - 1: tcp\n", ["--scap"], "quoted values"),
    ],
)
def test_a_bad_configuration_is_named(engine, tmp_path, text, arguments, message):
    status, output = run([*engine.base_command(), *config_with(engine, text), *arguments], tmp_path)
    assert status != 0
    assert message in output


@pytest.mark.parametrize("live", [False, True], ids=["file", "live"])
def test_each_flow_stays_on_one_of_several_workers(engine, tmp_path, request, live):
    flows = []
    for number in range(120):
        session = connect(number)
        cuts = [8, 16] if number % 3 == 0 else ()
        session.send(TO_SERVER, b"....MARKER" + b"." * 20, fragment_at=cuts, last_first=bool(cuts))
        session.send(TO_CLIENT, b"ok")
        session.close()
        flows.append(
            [in_vxlan(f, 1) for f in session.frames] if number % 3 == 1 else session.frames
        )
    frames = interleave(flows)
    config = engine.directory / "suricata.yaml"
    config.write_text(SURICATA_YAML.read_text().replace("threads: no ", "threads: yes "))
    if live:
        bed = request.getfixturevalue("bed")
        with engine.listen(bed, "-c", config, options=["threads=4"]) as running:
            play(bed, frames)
            engine.wait_for_packets(len(frames))
            running.stop()
    else:
        engine.read(saved(tmp_path / "in.pcap", frames), "-c", config, options=["threads=4"])
    counters = engine.counters()
    workers = [thread for name, thread in counters["threads"].items() if name.startswith("W#")]
    assert len(engine.alerts()) == 120
    assert len(workers) == 4 and all(worker["decoder"]["pkts"] > 50 for worker in workers)
    assert (
        counters["capture"]["kernel_packets"] == counters["capture"]["scap"]["seen"] == len(frames)
    )
    assert counters["tcp"]["pkt_on_wrong_thread"] == 0


def test_two_interfaces(engine, bed):
    bed.run("ip", "link", "add", "replay1", "type", "veth", "peer", "name", "sensor1")
    for end in ("replay1", "sensor1"):
        bed.run("ip", "link", "set", end, "up")
    command = [*engine.base_command(), "--scap=sensor0", "--scap=sensor1"]
    with Running(bed.wrap(command), engine.directory, engine.ready) as running:
        for number in range(2):
            bed.replay_interface = f"replay{number}"
            play(bed, download(number, 10, b"MARKER"))
        running.stop()
    assert {event["in_iface"] for event in engine.events("alert")} == {"sensor0", "sensor1"}


@pytest.mark.parametrize(
    "plugin", [PLUGIN, PROGRAMS / "local-bypass/scap.so"], ids=["offload", "local"]
)
def test_bypass_is_enforced_in_the_kernel(engine, bed, plugin):
    frames = download(1, MIB, b"BYPASS")
    arguments = ["--runmode", "single", "--set", f"plugins.0={plugin}"]
    with engine.listen(bed, *arguments) as running:
        play(bed, frames[:6])
        engine.wait_for_packets(6)
        play(bed, frames[6:])
        stats = engine.wait_for_packets(len(frames))
        running.stop()
    assert stats["kernel_dropped"] >= len(frames) - 10
    assert payload_ranges(engine.ledger()[0])["to_client", "bypass"][1] == MIB
    assert engine.counters()["capture"]["scap"]["bypassed"] == stats["bypassed"]
    assert engine.counters()["capture"]["kernel_drops"] == 0
    assert "capture.scap.bypassed" in (engine.directory / "stats.log").read_text()


def test_workers_keep_to_the_threading_section_and_have_their_interfaces_name(bed, tmp_path):
    name = "a-long-name-0"
    bed.add_pair("replay1", name)
    engine = Suricata(tmp_path)
    outputs = "[{eve-log: {enabled: yes, filename: eve.json, types: [{stats: {threads: yes}}]}}]"
    (tmp_path / "more.yaml").write_text(f"%YAML 1.1\n---\noutputs: {outputs}\n")
    arguments = ["--include", tmp_path / "more.yaml"]
    arguments += ["--set", "threading.detect-thread-ratio=0.001"]
    with Running(bed.wrap(engine.command(name, *arguments)), tmp_path, engine.ready) as running:
        running.stop()
    assert [each for each in engine.counters()["threads"] if "W#" in each] == [f"W#01-{name}"]


def test_rules_reload_on_a_silent_link_and_state_survives(engine, bed):
    session = connect(1)
    session.send(TO_SERVER, b"NEWS")
    session.close()
    with engine.listen(bed) as running:
        play(bed, session.frames[:3])
        engine.rules.write_text(MARKER_RULE.replace("MARKER", "NEWS") + "\n")
        running.send(signal.SIGUSR2)
        running.wait_for_output("rule reload complete")
        play(bed, session.frames[3:])
        running.stop()
    assert set(engine.alerts()) == {(1, 20001)}


@pytest.mark.parametrize("drain_time", [30, 0])
def test_a_stop_works_off_the_backlog_for_a_bounded_time(engine, bed, drain_time):
    frames = interleave(download(number, 10, b"MARKER") for number in range(200))
    with engine.listen(bed, options=["threads=1", f"drain-time={drain_time}"]) as running:
        with worker_held(running.process.pid):
            play(bed, frames)
            running.send(signal.SIGTERM)
            running.wait_for_output("Stopping engine")
        running.stop()
    assert engine.stats()["seen"] == len(frames)
    assert engine.counters()["capture"]["scap"]["shed"] == engine.stats()["shed"]
    assert bool(engine.ledger()) == (len(engine.alerts()) < 200) == (drain_time == 0)


def test_as_a_daemon_and_another_user(bed, open_dir):
    engine = Suricata(open_dir)
    (open_dir / "root-only").mkdir()
    engine.stats_file = open_dir / "root-only/scap.json"
    pid_file = open_dir / "pid"
    arguments = ["-D", "--pidfile", pid_file, "--user", "nobody", "--group", "nogroup"]
    for setting, name in [("classification-file", "c"), ("reference-config-file", "r")]:
        (open_dir / name).touch()
        arguments += ["--set", f"{setting}={open_dir / name}"]
    options = ["cutoff=8K", f"stats-file={engine.stats_file}"]
    status, output = engine.attempt(
        bed.sensor_interface, *arguments, options=options, wrap=bed.wrap
    )
    assert status == 0, output
    frames = download(1, MIB, b"MARKER")
    with daemon(pid_file) as pid:
        engine.wait_for(lambda stats: stats["running"])
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text()
        play(bed, frames[:40])
        engine.wait_for_packets(40)
        play(bed, frames[40:])
        assert engine.wait_for_packets(len(frames))["kernel_dropped"] > 1000
    assert set(engine.alerts()) == {(1, 20001)}
    assert len(engine.ledger()) == 1


def test_a_fragmented_tunnel_keeps_each_inner_flow_on_its_worker(engine, tmp_path):
    frames = []
    for number in range(100):
        for frame in download(number, 10, b"MARKER" + b"." * 600):
            outer = in_vxlan(frame, 1)
            hosts, datagram = (outer[26:30], outer[30:34]), outer[34:]
            large = len(frame) > 500
            frames += fragment_frames(*hosts, UDP, datagram, [400], number) if large else [outer]
    engine.read(saved(tmp_path / "in.pcap", frames), options=["threads=4"])
    assert len(engine.alerts()) == 100
    assert engine.counters()["tcp"]["pkt_on_wrong_thread"] == 0


def test_wrong_checksums_are_noticed_and_a_reused_tuple_starts_afresh(engine, tmp_path):
    flows = [download(number, 40 * KIB) for number in range(100)]
    flows.append(download(99, 10, b"MARKER", isn=(1_500_000, 2_900_000)))
    frames = [f[:50] + b"\xba\xad" + f[52:] for flow in flows for f in flow]
    engine.read(saved(tmp_path / "in.pcap", frames), options=["cutoff=16K"])
    assert set(engine.alerts()) == {(1, 20099)}
