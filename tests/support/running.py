"""A program that a test starts, talks to by signals, and ends."""

import ctypes
import os
import select
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from scap_eval.process import wait_until

from .accounts import PATIENCE


class Running:
    def __init__(self, command, directory, ready):
        self.log = directory / "output.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdout=log, stderr=log, cwd=directory
            )
        self._ready = ready

    def __enter__(self):
        try:
            self.wait_for_output(self._ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text, times=1):
        def appeared():
            ended = self.process.poll() is not None
            found = self.output().count(text) >= times
            assert found or not ended, self.output()
            return found

        wait_until(appeared, PATIENCE, f"{text!r} to be printed")

    def send(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.send(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.output()
        return self.output()


def run(command, directory, **settings):
    """Runs a program to its end, and returns its status and all that it printed."""
    done = subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=directory,
        timeout=2 * PATIENCE,
        **settings,
    )
    return done.returncode, done.stdout.decode(errors="replace")


@contextmanager
def worker_held(pid, number=0):
    """Stops a packet thread of an engine that this test started, and no other thread."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    tasks = Path(f"/proc/{pid}/task").iterdir()
    workers = [int(task.name) for task in tasks if (task / "comm").read_text().startswith("W#")]
    thread = workers[number] if workers else pid
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip(f"cannot hold a thread: {os.strerror(ctypes.get_errno())}")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_thread)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


@contextmanager
def daemon(pid_file):
    """The id of a daemon that this test started. It is asked to stop at the end, and must."""
    wait_until(lambda: pid_file.exists() and pid_file.read_text(), PATIENCE, "the pid file")
    pid = int(pid_file.read_text())
    handle = os.pidfd_open(pid)
    try:
        yield pid
    finally:
        signal.pidfd_send_signal(handle, signal.SIGTERM)
        ended = select.select([handle], [], [], PATIENCE)[0]
        if not ended:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)
    assert ended
