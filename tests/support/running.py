"""A program that a test starts, talks to by signals, and ends."""

import ctypes
import os
import select
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from scap_eval.rig.process import wait_until

from .accounts import PATIENCE

SEIZE, INTERRUPT, DETACH, ANY_THREAD = 0x4206, 0x4207, 17, 0x40000000
MUTEX_WAIT = ["0x80", "0x2"]  # futex's operation and value, as glibc passes them for a mutex
_ptrace = ctypes.CDLL(None, use_errno=True).ptrace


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

    def suspend(self):
        """Returns once every thread has stopped, which the signal alone does not wait for."""
        self.send(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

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


def _read_unless_gone(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def threads_named(pid, prefix):
    """The folders in /proc of a process's threads whose names begin so."""
    tasks = Path(f"/proc/{pid}/task").glob("*")
    return [task for task in tasks if _read_unless_gone(task / "comm").startswith(prefix)]


def waits_for_work(call):
    """Judges the text of a thread's syscall file.

    A thread also sleeps while it waits for a lock that a preempted thread holds. It then has work
    to do, and may hold a lock itself.
    """
    words = call.split()
    return words[0].isdigit() and words[2:4] != MUTEX_WAIT


def has_work(thread):
    """Whether the thread with this folder in /proc would run now, given a core, disk and locks."""
    call, stat = (_read_unless_gone(thread / name) for name in ("syscall", "stat"))
    return ") R " in stat or ") D " in stat or (") S " in stat and not waits_for_work(call))


def packet_threads(pid):
    """Their folders in /proc. Snort 2.9 inspects on its main thread."""
    workers = threads_named(pid, ("W#", "snort.ins-", "snort.core-"))
    return workers or [Path(f"/proc/{pid}/task/{pid}")]


def _stop_if_asleep(thread):
    """Stops a thread, but lets it go on unless that found it in the system call it slept in."""
    call = Path(f"/proc/{thread}/syscall")
    before = call.read_text()
    if not waits_for_work(before):
        return False
    assert _ptrace(SEIZE, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    _ptrace(INTERRUPT, thread, None, None)
    os.waitpid(thread, ANY_THREAD)
    if call.read_text() == before:
        return True
    _ptrace(DETACH, thread, None, None)
    return False


@contextmanager
def worker_held(pid, number=0):
    """Stops a packet thread of an engine that this test started, and no other thread.

    An idle worker wakes every second. Stopped just then, it could keep its shard's lock, and so
    stop the intake and the statistics too.
    """
    with thread_held(int(packet_threads(pid)[number].name)):
        yield


@contextmanager
def thread_held(thread):
    wait_until(lambda: _stop_if_asleep(thread), PATIENCE, "the thread to wait for work")
    try:
        yield
    finally:
        _ptrace(DETACH, thread, None, None)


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
