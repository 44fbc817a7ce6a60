"""The parts of the test rig whose failure would hide a fault or invent one."""

import ctypes
import fcntl
import sys
import threading
from pathlib import Path

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.paths import ROOT
from support.running import Running, has_work, run, worker_held
from support.skips import ALLOWED

WORKER = """
import fcntl, time
lock = open("lock", "w")
print("ready", flush=True)
while True:
    fcntl.flock(lock, fcntl.LOCK_EX)
    sum(range(100_000))
    fcntl.flock(lock, fcntl.LOCK_UN)
    time.sleep(0.002)
"""


def test_a_held_worker_keeps_no_lock(tmp_path):
    worker = Running([sys.executable, "-c", WORKER], tmp_path, "ready")
    with worker, (tmp_path / "lock").open() as lock:
        for _ in range(40):
            with worker_held(worker.process.pid):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(lock, fcntl.LOCK_UN)
            sum(range(50_000))


def test_a_thread_that_waits_for_a_lock_is_not_at_rest():
    libc, mutex, done = ctypes.CDLL(None), ctypes.create_string_buffer(64), threading.Event()

    def work():
        libc.pthread_mutex_lock(mutex)
        done.wait()

    libc.pthread_mutex_lock(mutex)
    intake = threading.Thread(target=work)
    intake.start()
    task, address = Path(f"/proc/self/task/{intake.native_id}"), hex(ctypes.addressof(mutex))
    try:
        wait_until(lambda: address in (task / "syscall").read_text(), PATIENCE, "it to block")
        assert has_work(task)
        libc.pthread_mutex_unlock(mutex)
        wait_until(lambda: not has_work(task), PATIENCE, "it to wait for work")
    finally:
        libc.pthread_mutex_unlock(mutex)
        done.set()
        intake.join()


def run_tests(directory, source, *arguments):
    (directory / "test_it.py").write_text("import pytest\n" + source)
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pytest.ini", "-p", "conftest"]
    return run([*command, "-p", "no:cacheprovider", "test_it.py", *arguments], directory)


SKIPS = {
    "in a test": "def test_a(): pytest.skip({!r})",
    "by a mark": "@pytest.mark.skipif(True, reason={!r})\ndef test_a(): pass",
    "in a fixture": "@pytest.fixture\ndef f(): pytest.skip({!r})\ndef test_a(f): pass",
}


def test_only_the_named_skips_leave_a_strict_run_green(tmp_path):
    def source(reasons):
        cases = [form.format(reason) for form in SKIPS.values() for reason in reasons]
        return "\n".join(case.replace("test_a", f"test_{n}") for n, case in enumerate(cases))

    status, output = run_tests(tmp_path, source(ALLOWED), "--strict-skips")
    assert (status, output.splitlines()[-1]) == (0, "0 passed, 0 failed, 6 skipped")
    status, output = run_tests(tmp_path, source(["a tool is missing"]), "--strict-skips")
    assert (status, output.splitlines()[-1]) == (1, "0 passed, 3 failed, 0 skipped")
    assert "a tool is missing" in output


@pytest.mark.parametrize(
    "source", ["pytest.importorskip('absent')", "@pytest.mark.xfail\ndef test_a(): assert 0"]
)
def test_a_skipped_module_or_an_expected_failure_fails_a_strict_run(tmp_path, source):
    status, output = run_tests(tmp_path, source, "--strict-skips")
    assert status != 0 and output.splitlines()[-1] == "0 passed, 1 failed, 0 skipped"


def test_the_full_run_has_what_the_run_for_every_change_leaves_out(tmp_path):
    source = (
        "def test_always(): pass\n"
        "@pytest.mark.full\ndef test_full(): pass\n"
        "@pytest.mark.sampled(8)\n@pytest.mark.parametrize('n', range(80))\ndef test_some(n): pass"
    )
    quick, full = (run_tests(tmp_path, source, *tier)[1] for tier in ([], ["--full"]))
    assert full.splitlines()[-1] == "82 passed, 0 failed, 0 skipped"
    assert 1 + 5 <= int(quick.splitlines()[-1].split()[0]) <= 1 + 15
