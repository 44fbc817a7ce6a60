"""The guest is only worth its tests if it passes everything on, and notices trouble."""

import re
import signal
import subprocess
from random import Random

import pytest

from scap_eval.errors import EvalError
from support.accounts import PATIENCE
from support.guest.guest import MODULES, Guest
from support.running import Running
from support.sending import play
from support.traffic import MIB, download


def test_it_runs_the_chosen_kernel_on_two_processors_with_no_network(guest):
    series = guest.kernel.removesuffix("-debug")
    if series in ("oldest", "newest"):
        series = re.match(r"\d+\.\d+", (MODULES / series / "linux/version").read_text())[0]
    assert re.match(r"\d+\.\d+", guest.run("uname", "-r"))[0] == series
    assert guest.shell("nproc; ls /sys/class/net").split() == ["2", "lo"]
    assert guest.shell("stat -c %F /dev/streamcap") == "character special file\n"


def test_input_output_and_status_pass(guest):
    data = Random(0).randbytes(MIB)
    command = guest.wrap(["sh", "-c", "cat; echo said >&2; exit 3"])
    done = subprocess.run(command, input=data, capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (3, data, b"said\n")
    assert guest.attempt("no-such-program").returncode == 127


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_signal_ends_the_command(guest, tmp_path, number):
    with Running(guest.wrap(["sh", "-c", "echo $$ up; exec sleep 1000"]), tmp_path, "up") as app:
        pid = guest.pid_of(app.process.pid)
        assert app.output() == f"{pid} up\n"
        app.send(number)
        assert app.process.wait(PATIENCE) == -number
    assert guest.shell(f"test -e /proc/{pid} || echo gone") == "gone\n"


def test_only_writes_to_temporary_directories_reach_the_host(guest, tmp_path):
    outside = guest.module.with_name("written-by-the-guest")
    for path in (tmp_path / "inside", outside):
        guest.write(path, "text")
        assert guest.read(path) == "text\n"
    assert (tmp_path / "inside").read_text() == "text\n"
    assert not outside.exists()


def test_the_bed_carries_what_is_played_and_nothing_else(guest_bed):
    frames = download(1, 5000)
    play(guest_bed, frames)
    count = guest_bed.run("cat", "/sys/class/net/sensor0/statistics/rx_packets")
    assert int(count) == len(frames)


def test_it_survives_patches_to_code_that_the_other_processor_runs(guest):
    """Without stale_traps.ko, QEMU 7.2 turns this into an oops or a hang within seconds."""
    switch = "/proc/sys/kernel/sched_schedstats"
    if guest.attempt("test", "-e", switch).returncode != 0:
        pytest.skip("this kernel keeps no scheduler statistics")
    script = f"""
        taskset -p 2 $$ >/dev/null
        yes | dd bs=1 of=/dev/null 2>/dev/null &
        taskset -p 1 $$ >/dev/null
        for _ in $(seq 100); do echo 1 >{switch}; echo 0 >{switch}; done
        kill $!
        cat {switch}
    """
    assert guest.shell(script) == "0\n"


def test_a_warning_or_a_crash_fails_the_check(guest, tmp_path):
    spare = Guest(guest.kernel, tmp_path, tmp_path / "console.log")
    try:
        spare.write("/dev/kmsg", "<4>WARNING: made up")
        with pytest.raises(EvalError, match="WARNING: made up"):
            spare.check()
        spare.check()
        assert spare.attempt("sh", "-c", "echo c >/proc/sysrq-trigger").returncode == 125
        with pytest.raises(EvalError, match="Kernel panic"):
            spare.check()
    finally:
        spare.close()
