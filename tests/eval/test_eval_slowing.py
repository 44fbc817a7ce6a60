"""The slowing of the engine's core. Each test holds it for a moment only."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from eval_samples import need_bed, need_engine, write_workload

from scap_eval.bed import Bed
from scap_eval.cli import main
from scap_eval.errors import EvalError
from scap_eval.rig import slowing, throttle
from scap_eval.rig.process import engine_core, replayer_core, wait_until
from scap_eval.sensor import Sensor
from scap_eval.suricata import Suricata

HOLDER = """
import sys, time
from pathlib import Path
from scap_eval.rig.slowing import slowed
with slowed(1.1, int(sys.argv[1]), Path(sys.argv[2])) as process:
    print(process.pid, flush=True)
    time.sleep(30)
"""


@pytest.fixture
def core():
    need_bed()
    if engine_core() == replayer_core():
        pytest.skip("slowing needs two cores")
    if subprocess.run(["chrt", "--fifo", "1", "true"], check=False).returncode:
        pytest.skip("real-time priorities are not allowed here")
    return engine_core()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("lateness", [0, 0.0003])
def test_the_others_get_their_part_on_a_simulated_clock(monkeypatch, lateness):
    clock = {"now": 0.0, "slept": 0.0}

    def sleep(seconds):
        clock["now"] += seconds + lateness
        clock["slept"] += seconds + lateness

    def monotonic():
        clock["now"] += 1e-6
        return clock["now"]

    monkeypatch.setattr(throttle.os, "sched_setscheduler", lambda *_: None)
    monkeypatch.setattr(throttle.os, "getppid", lambda: 7 if clock["now"] < 0.1 else 1)
    monkeypatch.setattr(throttle, "time", type("", (), {"sleep": sleep, "monotonic": monotonic}))
    throttle.throttle(4, 7)
    assert clock["slept"] / clock["now"] == pytest.approx(0.25, abs=0.002)


def test_it_dies_with_a_harness_that_is_killed(core, tmp_path):
    command = [sys.executable, "-c", HOLDER, str(core), tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as harness:
        try:
            pid = int(harness.stdout.readline())
            assert os.sched_getscheduler(pid) == os.SCHED_FIFO
            assert os.sched_getaffinity(pid) == {core}
        finally:
            harness.kill()
    wait_until(lambda: not is_running(pid), 10, "the throttle to end")


def test_a_live_engine_is_slowed_until_it_drains_and_a_lapse_is_an_error(core, tmp_path):
    rules = [write_workload(tmp_path) / "test.rules"]
    engine = replace(Suricata(need_engine("suricata"), rules, work_dir=tmp_path), slow=1.1)
    with Bed() as bed, Sensor(engine, bed) as sensor:
        pid = sensor._throttle.pid
        assert is_running(pid)
        sensor.wait_drained()
        assert not is_running(pid)
    with Bed() as bed, Sensor(engine, bed) as sensor:
        sensor._throttle.send(signal.SIGKILL)
        wait_until(lambda: not is_running(sensor._throttle.pid), 10, "the throttle to end")
        with pytest.raises(EvalError, match="slowing ended during the run"):
            sensor.wait_drained()


def test_more_than_the_kernel_allows_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(slowing, "SETTINGS", tmp_path)
    (tmp_path / "sched_rt_period_us").write_text("1000000\n")
    (tmp_path / "sched_rt_runtime_us").write_text("800000\n")
    slowing.require_slowing(4, replayer_core() + 1)
    with pytest.raises(EvalError, match="sched_rt_runtime_us"):
        slowing.require_slowing(6, replayer_core() + 1)
    with pytest.raises(EvalError, match="second core"):
        slowing.require_slowing(2, replayer_core())


@pytest.mark.parametrize("factor", ["0.5", "17", "nan", "fast"])
def test_a_factor_out_of_range_is_refused(factor, capsys):
    with pytest.raises(SystemExit):
        main(["limit", "--slow", factor])
    assert f"--slow: '{factor}' is not" in capsys.readouterr().err


def test_the_least_slowing_brings_the_load_within_reach():
    assert [slowing.least_slowing(mbps, 2000) for mbps in (5, 2000, 2001, 1e9)] == [1, 1, 2, 16]
