"""Unmodified tcpdump and fprobe, with and without the shim."""

import json
import re
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from shim_runner import Program, by_flow

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.paths import PROGRAMS, STAGE
from support.running import Running, run, worker_held
from support.sending import play
from support.traffic import KIB, MIB, download, interleave, saved, tagged

CALM = interleave(download(n, n * KIB, port=(25, 80)[n % 2]) for n in range(1, 21))


@pytest.fixture
def tcpdump():
    return shutil.which("tcpdump") or pytest.skip("tcpdump is not installed")


@pytest.fixture
def fprobe():
    found = shutil.which(PROGRAMS / "fprobe") or shutil.which("fprobe")
    return found or pytest.skip("fprobe is not installed")


@pytest.fixture
def pair(open_dir):
    programs = Program(open_dir / "shim"), Program(open_dir / "stock", "stock")
    for program in programs:
        program.directory.chmod(0o777)
    return programs


def record(bed, program, tcpdump, *arguments, options=()):
    command = [tcpdump, "-n", "-U", "-i", bed.sensor_interface, "-w", program.saved, *arguments]
    return program.start(bed, command, "listening on", options)


def totals(output):
    """Captured, received by the filter, and dropped."""
    return [int(n) for n in re.findall(r"(?m)^(\d+) packets? (?:capt|rece|dropped by k)", output)]


@pytest.mark.parametrize("arguments", ["", "-s 96 --nano tcp port 25", "vlan 7"])
def test_calm_tcpdump_saves_the_same(bed, pair, tcpdump, arguments):
    frames = CALM + [tagged(frame, (0x8100, 7)) for frame in CALM]
    shim, stock = pair
    with (
        record(bed, shim, tcpdump, *arguments.split()) as ours,
        record(bed, stock, tcpdump, *arguments.split()) as theirs,
    ):
        play(bed, frames, mbps=20)
        delivered = shim.wait_for_packets(len(frames))["delivered"]
        stock.wait_for_saved(delivered)
        assert totals(ours.stop()) == totals(theirs.stop()) == [delivered, delivered, 0]
    assert delivered > 0 and shim.ledger() == []
    assert shim.saved.read_bytes()[:24] == stock.saved.read_bytes()[:24]
    assert [r[2:] for r in shim.records()] == [r[2:] for r in stock.records()]


def test_calm_tcpdump_prints_the_same(bed, pair, tcpdump):
    command = [tcpdump, "-ntvve", "-i", bed.sensor_interface, "-c", len(CALM)]
    with (
        pair[0].start(bed, command, "listening on") as ours,
        pair[1].start(bed, command, "listening on") as theirs,
    ):
        play(bed, CALM, mbps=20)
        assert ours.process.wait(PATIENCE) == theirs.process.wait(PATIENCE) == 0
    assert re.sub(r"(?m)^scap: .*\n", "", ours.output()) == theirs.output()
    assert pair[0].stats()["delivered"] == len(CALM)


def test_a_burst_of_ten_times_the_memory_is_lost_only_without_the_shim(bed, pair, tcpdump):
    frames = interleave(download(n, 4 * MIB) for n in range(20))
    shim, stock = pair
    with (
        record(bed, shim, tcpdump, options=["memory=8M"]) as ours,
        record(bed, stock, tcpdump, "-B", 8 * KIB) as theirs,
    ):
        play(bed, CALM[:1])
        shim.wait_for_packets(1)
        with worker_held(ours.process.pid), worker_held(theirs.process.pid):
            play(bed, frames)
            stats = shim.wait_for(lambda stats: stats["seen"] == 1 + len(frames))
        assert stats["paged"] > len(frames) * 0.8
        shim.wait_for_packets(1 + len(frames))
        assert totals(ours.stop()) == [1 + len(frames), 1 + len(frames), 0]
        assert totals(theirs.stop())[2] > len(frames) * 0.8
    assert by_flow(shim.frames()[1:]) == by_flow(frames)
    assert shim.ledger() == []


def test_the_spool_of_a_killed_tcpdump_can_be_exported(bed, pair, tcpdump):
    frames = interleave(download(n, 4 * MIB) for n in range(3))
    shim = pair[0]
    with record(bed, shim, tcpdump, options=["memory=8M"]) as ours:
        play(bed, CALM[:1])
        shim.wait_for_packets(1)
        export = [STAGE / "bin/scapctl", "spool", "export", shim.spool, "-o", "left.pcapng"]
        with worker_held(ours.process.pid):
            play(bed, frames)
            shim.wait_for(lambda stats: stats["seen"] > len(frames) and stats["spool_packets"])
            assert "in use by a running sensor" in run(export, shim.directory)[1]
            ours.send(signal.SIGKILL)
    assert run(export, shim.directory)[0] == 0
    assert run(["editcap", "-F", "pcap", "left.pcapng", shim.saved], shim.directory)[0] == 0
    left = shim.frames()
    start = frames.index(left[0])
    assert len(left) > len(frames) / 2 and left == frames[start : start + len(left)]


def test_tcpdump_with_a_direction_runs_on_libpcap(bed, pair, tcpdump):
    shim = pair[0]
    with record(bed, shim, tcpdump, "-Q", "in") as ours:
        play(bed, CALM, mbps=20)
        shim.wait_for_saved(len(CALM))
        assert ours.stop().count("left to libpcap") == 1
    assert shim.frames() == CALM


def test_tcpdump_names_a_bad_option(bed, pair, tcpdump):
    command = [*pair[0].environment(["spool-size=big"]), tcpdump, "-i", bed.sensor_interface]
    status, output = run(bed.wrap(command), pair[0].directory)
    assert status == 1 and 'SCAP_OPTIONS: bad value "big" for option spool-size' in output


def test_savefiles_are_untouched(tmp_path, tcpdump):
    shim = Program(tmp_path)
    command = [tcpdump, "-nvv", "-r", saved(tmp_path / "in.pcap", CALM), "port 25"]
    status, output = run([*shim.environment(["deliver=grouped"]), *command], tmp_path)
    assert status == 0 and ".25:" in output and output == run(command, tmp_path)[1]
    assert not shim.stats_file.exists() and not shim.spool.exists()


def export_flows(bed, program, fprobe, frames, options):
    """Packets and bytes for each flow, as a collector on the bed's loopback gets them."""
    bed.run("ip", "link", "set", "lo", "up")
    place = program.directory / "collector"
    place.mkdir()
    listen = [sys.executable, Path(__file__).with_name("netflow_collector.py")]
    with Running(bed.wrap(listen), place, "\n") as collector:

        def collected():
            packets, octets = Counter(), Counter()
            for line in collector.output().split("\n")[1:-1]:
                flow, flow_packets, flow_octets = json.loads(line)
                packets[flow] += flow_packets
                octets[flow] += flow_octets
            return packets, octets

        command = [fprobe, "-i", bed.sensor_interface, "-fip", "-l2", "-v7", "-s1", "-d1"]
        command += ["-q10000", f"127.0.0.1:{int(collector.output())}"]
        with program.start(bed, ["stdbuf", "-oL", *command], "pid: ", options) as probe:
            play(bed, frames, mbps=20)
            wait_until(lambda: collected()[0].total() >= len(frames), PATIENCE, "the flows")
            probe.send(signal.SIGTERM)
            assert probe.process.wait(PATIENCE) == 0, probe.output()
        return collected()


@pytest.mark.parametrize("deliver", ["packets", "grouped"])
def test_fprobe_exports_the_same_flows(bed, pair, fprobe, deliver):
    ours, theirs = (export_flows(bed, p, fprobe, CALM, [f"deliver={deliver}"]) for p in pair)
    assert ours == theirs and len(ours[0]) == 40
    assert pair[0].stats()["delivered"] == len(CALM) and pair[0].ledger() == []
