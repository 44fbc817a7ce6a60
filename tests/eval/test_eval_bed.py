import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from eval_samples import need_bed, write_pcap, write_workload

from scap_eval.bed import Bed
from scap_eval.errors import EvalError
from scap_eval.replay import BATCHES, BATCHES_FROM_MBPS, TCPREPLAY, replay
from scap_eval.rig.process import Process, engine_core, require_tool, wait_until
from scap_eval.trace import Trace
from support.traffic import download, tagged

HOLD_A_BED = """
import pathlib, signal, sys, time
from scap_eval.bed import Bed
from scap_eval.rig.process import engine_core
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit it ignored
with Bed() as bed:
    child = bed.spawn(["sleep", "60"], pathlib.Path(sys.argv[1]), engine_core())
    print(bed.namespace, child.pid, flush=True)
    time.sleep(60)
"""


def namespaces():
    return subprocess.check_output([require_tool("ip"), "netns", "list"], text=True)


def test_the_bed_is_sealed_and_carries_only_the_replay(tmp_path):
    need_bed()
    trace = Trace(write_workload(tmp_path) / "trace.pcap")
    with Bed() as bed:
        assert replay(bed, trace, 50, packets=120).packets == 120
        links = json.loads(bed.run("ip", "-json", "-stats", "address"))
        up = {link["ifname"]: link for link in links if "UP" in link["flags"]}
        assert set(up) == {bed.replay_interface, bed.sensor_interface}
        for link in up.values():
            assert not link["addr_info"]
            assert "NOARP" in link["flags"]
            assert link["link"] in up
        for family in ("-4", "-6"):
            assert bed.run("ip", family, "route", "show", "table", "all") == ""
        sensor = up[bed.sensor_interface]["stats64"]
        assert (sensor["rx"]["packets"], sensor["tx"]["packets"]) == (120, 0)
        assert "generic-receive-offload: on" in bed.run("ethtool", "-k", bed.sensor_interface)
    assert bed.namespace not in namespaces()


@pytest.mark.parametrize(
    ("mbps", "sender", "packets"),
    [(1000, TCPREPLAY, None), *((BATCHES_FROM_MBPS, BATCHES, n) for n in (7, 120, None))],
)
def test_frames_arrive_as_they_are_although_the_offloads_are_on(tmp_path, mbps, sender, packets):
    """Or else the captures that turn offloads off would be given other packets than the rest."""
    need_bed()
    mergeable = download(1, 100_000)
    mergeable += [tagged(frame, (0x8100, 5)) for frame in download(2, 100_000)]
    trace = Trace(write_pcap(tmp_path / "trace.pcap", mergeable))
    frames, got = mergeable[:packets], tmp_path / "got.pcap"
    with Bed() as bed:
        command = [require_tool("tcpdump"), "-i", bed.sensor_interface, "-Z", "root", "-B", "65536"]
        command += ["-c", str(len(frames)), "-w", str(got)]
        tcpdump = bed.spawn(command, tmp_path / "log", engine_core())
        wait_until(lambda: "listening" in tcpdump.output(), 30, "tcpdump to start")
        sent = replay(bed, trace, mbps, packets)
        wait_until(lambda: tcpdump.status() is not None, 30, "tcpdump to end")
    assert (sent.sender, sent.packets) == (sender, len(frames))
    assert sent.bytes == sum(map(len, frames))
    assert sender == TCPREPLAY or sent.mbps <= mbps
    assert list(Trace(got).frames()) == frames


def test_a_failed_set_up_leaves_nothing():
    need_bed()
    bed = Bed(mtu=1)
    with pytest.raises(EvalError, match="mtu"), bed:
        pass
    assert bed.namespace not in namespaces()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_children_and_deletes_the_namespace(tmp_path, number):
    need_bed()
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_BED, tmp_path / "log"],
        stdout=subprocess.PIPE,
        text=True,
    ) as holder:
        namespace, pid = holder.stdout.readline().split()
        assert namespace in namespaces()
        holder.send_signal(number)
    assert namespace not in namespaces()
    assert not Path("/proc", pid).exists()


def test_cpu_time_includes_threads_that_have_ended(tmp_path):
    spin = "import threading, time\ndef spin():\n while time.thread_time() < 0.1: pass\n"
    command = [sys.executable, "-c", spin + "threading.Thread(target=spin).start()"]
    with Process(command, tmp_path / "log", engine_core()) as process:
        wait_until(lambda: process.status() is not None, 60, "the child")
        assert process.cpu_seconds() >= 0.1


def test_a_child_that_computes_has_work_and_one_that_sleeps_has_none(tmp_path):
    with Process(["sleep", "600"], tmp_path / "log", engine_core()) as process:
        wait_until(lambda: not process.has_work(), 60, "the child to sleep")
    command = ["sh", "-c", "echo begun; while :; do :; done"]
    with Process(command, tmp_path / "log", engine_core()) as process:
        wait_until(lambda: "begun" in process.output(), 60, "the child to begin")
        assert process.has_work()


def test_missing_root_and_tools_come_with_a_remedy(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(EvalError, match="sudo"), Bed():
        pass
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(EvalError, match="apt-get install iproute2"), Bed():
        pass
