"""Agents beside real sensors that capture."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from fleet_rig import TestFleet

from scap_eval.fleet.path import LossyPath, marked
from scap_eval.fleet.rig import AGENT_READY, wait_for_output, without_privileges
from scap_traces.pcap import read_pcap
from support.accounts import PATIENCE
from support.backlog import bulk
from support.engines import Suricata
from support.paths import ROOT, STAGE
from support.scapctl import UNKNOWN
from support.sending import play, pour_through
from support.traffic import MIB, download


def archiving(directory):
    return [f"archive-dir={directory / 'archive'}", "archive-size=256M"]


def measure_while_playing(fleet, bed, batches):
    """Each batch is sent once the one before it has been reported, so the counts are pushed."""
    measure = fleet.start("measure", "--json", "--search", "MARKER", "tcp")
    records = map(json.loads, measure.stdout)
    assert next(records)["packets"] == 0
    for frames in batches:
        play(bed, frames)
        missing = len(frames)
        while missing > 0:
            missing -= next(records)["packets"]
    measure.send_signal(signal.SIGINT)
    *_, total = records
    assert measure.wait(PATIENCE) == 0, measure.stderr.read()
    frames = [frame for frames in batches for frame in frames]
    assert (total["packets"], total["bytes"]) == (len(frames), sum(map(len, frames)))
    return total


def test_an_agent_of_nobody_serves_its_sensor_and_cannot_harm_it(fleet, bed, open_dir):
    engine = Suricata(open_dir)
    open_dir.chmod(0o755)
    nobody = [*without_privileges(), "--reuid=65534", "--regid=65534", "--clear-groups"]
    fleet.authority = open_dir / "authority"
    fleet.begin(["a"])
    subprocess.run(["chown", "65534:65534", open_dir, fleet.credentials("a")])
    batches = [download(1, MIB, b"MARKER"), download(2, MIB)]
    user = ["--user", "nobody", "--group", "nogroup"]
    with engine.listen(bed, *user, options=["threads=2", *archiving(open_dir)]) as running:
        engine.wait_for(lambda stats: stats["running"])
        agent = fleet.spawn_agent("a", engine.stats_file, prefix=nobody)
        wait_for_output(agent, AGENT_READY)
        assert measure_while_playing(fleet, bed, batches)["matches"] == 1
        assert fleet("status").status == fleet("ledger", "--host", "198.18.0.1").status == 0
        assert fleet("export", "-o", open_dir / "out").status == 0
        assert [frame for _, frame in read_pcap(open_dir / "out")] == batches[0] + batches[1]

        assert fleet.start("measure").stdout.readline()
        agent.close()
        fleet.broker.close()
        play(bed, last := download(3, MIB, b"MARKER"))
        stats = engine.wait_for_packets(sum(map(len, batches)) + len(last))
        running.stop()
    assert stats["delivered"] == stats["seen"] and set(engine.alerts()) == {(1, 20001), (1, 20003)}


@pytest.mark.full
def test_without_an_archive_an_agent_needs_the_right_to_capture(nats_server, bed, tmp_path):
    engine = Suricata(tmp_path)
    bed.run("ip", "link", "set", "lo", "up")
    with TestFleet(nats_server, tmp_path / "fleet", wrap=bed.wrap) as fleet, engine.listen(bed):
        engine.wait_for(lambda stats: stats["running"])
        fleet.run_with(a=engine.stats_file)
        result = fleet("measure", "--for", "1s")
        assert result.status == UNKNOWN and "no archive" in result.err
        assert "grant CAP_NET_RAW" in result.err
        fleet.agents["a"].close()
        capable = ["setpriv", "--bounding-set=-all,+net_raw"]
        wait_for_output(fleet.spawn_agent("a", engine.stats_file, prefix=capable), AGENT_READY)
        assert measure_while_playing(fleet, bed, [download(1, MIB, b"MARKER")])["matches"] == 1


@pytest.mark.full
def test_a_ring_overflow_and_a_lost_link_are_no_loss_on_the_path(fleet, host_bed, tmp_path):
    with ExitStack() as stack:
        path = stack.enter_context(LossyPath())
        engines = {name: Suricata(tmp_path / name) for name in ("west", "east")}
        running = {}
        for name, engine in engines.items():
            options = ["threads=1", "memory=16M", *archiving(engine.directory)]
            running[name] = stack.enter_context(engine.listen(getattr(path, name), options=options))
        fleet.run_with(**{name: engine.stats_file for name, engine in engines.items()})

        def send(frames, *names):
            pids = [running[name].process.pid for name in names or running]
            pour_through(lambda frame: path.send(path.west, frame), frames, *pids)
            time.sleep(4)

        began = time.time()
        time.sleep(3)
        frames = download(1, 100_000)
        send([marked(frame) if at in (10, 20, 30) else frame for at, frame in enumerate(frames)])
        running["east"].suspend()
        pour_through(
            lambda frame: path.send(path.west, frame), bulk(8 * MIB), running["west"].process.pid
        )
        running["east"].send(signal.SIGCONT)
        assert engines["east"].wait_for(lambda stats: stats["lost"])
        time.sleep(4)
        path.hop.run("ip", "link", "set", "east0", "down")
        engines["east"].wait_for(lambda stats: not stats["link_up"])
        send(download(1, 5000, port=1))
        path.hop.run("ip", "link", "set", "east0", "up")
        engines["east"].wait_for(lambda stats: stats["link_up"])
        total = fleet("loss", "west", "east", "--json", "--from", began + 1).records()[-1]
    assert total["lost"] == 3 and set(total["unknown"]) == {"ring-overflow", "link-down"}


@pytest.mark.full
def test_the_demo_finds_what_it_has_injected(nats_server, host_bed, tmp_path):
    command = [sys.executable, "-m", "scap_eval", "demo-fleet", "--stage", STAGE]
    command += ["--nats-server", nats_server, "--rules", ROOT / "rules/suricata.rules"]
    command += ["--work-dir", tmp_path, "--json", tmp_path / "result.json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    injected = json.loads((tmp_path / "result.json").read_text())["injected"]
    assert injected > 100 and done.stdout.count(f"injected {injected}, estimated {injected}") == 2
