"""Both engines open the module before they fork and give up root, and keep using it after."""

from contextlib import contextmanager

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import Snort, Suricata
from support.sending import play
from support.traffic import MIB, download

OPEN_DIR = "/run/engine"
NOBODY = 65534
NICENESS_FIELD = 18
OPTIONS = ["backend=kmod", "cutoff=8K"]


@pytest.fixture
def directory(guest, tmp_path):
    """The guest has it at OPEN_DIR too, since nobody cannot reach pytest's directories."""
    path = tmp_path / "engine"
    path.mkdir()
    path.chmod(0o777)
    guest.shell(f"mkdir -p {OPEN_DIR}; mount --bind {path} {OPEN_DIR}")
    yield path
    guest.shell(f"umount -l {OPEN_DIR}")


@contextmanager
def daemon(engine, bed, arguments, pid_file):
    """Starts it, and gives its id in the guest. It is asked to stop at the end, and must."""

    def wrap(command):
        words = [str(word).replace(str(engine.directory), OPEN_DIR) for word in command]
        # A Snort whose parent is process 1 takes itself for a daemon already, and does not fork.
        return bed.wrap(["sh", "-c", '"$@"; exit $?', "sh", *words])

    status, output = engine.attempt(bed.sensor_interface, *arguments, options=OPTIONS, wrap=wrap)
    assert status == 0, output
    wait_until(lambda: pid_file.exists() and pid_file.read_text(), PATIENCE, "the pid file")
    pid = int(pid_file.read_text())
    try:
        engine.wait_for(lambda stats: stats["running"])
        yield pid
    finally:
        alive = f"grep -qs '^State:.[^Z]' /proc/{pid}/status"
        bed.guest.shell(f"kill {pid}; while {alive}; do sleep 0.1; done")


def check_capture(engine, bed, arguments, pid_file):
    frames = download(1, MIB, b"MARKER")
    with daemon(engine, bed, arguments, pid_file) as pid:
        play(bed, frames[:40])
        engine.wait_for_packets(40)
        threads = bed.guest.shell(f"grep -hE '^(Uid|CapEff):' /proc/{pid}/task/*/status")
        intake = bed.guest.shell(f"grep -h '(scap-intake)' /proc/{pid}/task/*/stat")
        play(bed, frames[40:])
        stats = engine.wait_for_packets(len(frames))
    assert set(threads.splitlines()) == {"Uid:" + f"\t{NOBODY}" * 4, "CapEff:\t" + "0" * 16}
    assert int(intake.split()[NICENESS_FIELD]) == -5
    assert stats["backend"] == "kmod" and stats["seen"] == len(frames)
    assert stats["kernel_dropped"] > 1000
    assert set(engine.alerts()) == {(1, 20001)}
    assert len(engine.ledger()) == 1


def test_suricata_as_a_daemon_and_another_user(guest_bed, directory):
    pid_file = directory / "pid"
    arguments = ["-D", "--pidfile", pid_file]
    arguments += ["--set", "run-as.user=nobody", "--set", "run-as.group=nogroup"]
    for setting in ("classification-file", "reference-config-file"):
        (directory / setting).touch()
        arguments += ["--set", f"{setting}={directory / setting}"]
    check_capture(Suricata(directory), guest_bed, arguments, pid_file)


@pytest.mark.usefixtures("snort")
def test_snort_as_a_daemon_and_another_user(guest_bed, directory):
    guest_bed.guest.expect(r"^snort\[\d+\]: ")  # with no syslog daemon, it logs to the console
    arguments = ["-D", "--create-pidfile", "--pid-path", directory, "-u", "nobody", "-g", "nogroup"]
    check_capture(Snort(directory), guest_bed, arguments, directory / "snort_sensor0.pid")
