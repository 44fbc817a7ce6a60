"""Runs stream_dump on a file or on a test bed."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from library_api import Mode
from library_events import Capture, parse

from scap_eval.rig.process import wait_until
from scap_traces.pcap import START_TIME, PcapWriter
from support.accounts import PATIENCE
from support.paths import PROGRAMS
from support.running import Running, threads_named
from support.sending import play
from support.traffic import MIB, saved

# An experimental Ethernet type, which only the count of ignored packets sees.
PROBE = bytes.fromhex("020000000001 020000000002 88b5").ljust(60, b"\0")


class Dump:
    # A back end that is chosen by its device name can be run through the same tests.
    device_prefix = os.environ.get("SCAP_TEST_DEVICE_PREFIX", "")
    patience = PATIENCE
    cpus = tuple(sorted(os.sched_getaffinity(0)))

    def __init__(self, build, directory):
        self.program = PROGRAMS / build / "stream_dump"
        self.directory = directory
        self.mode = Mode.FAST

    def command(self, device, *calls, memory=64 * MIB, need_pkts=False, events="cdt"):
        words = [self.program, device, memory, self.mode, int(need_pkts), events]
        return [str(word) for word in words] + [word for call in calls for word in call]

    def attempt(self, device, *calls, wrap=list, prefix=(), stdin=None, **settings):
        """Runs to the end, and checks only that the program survived."""
        command = wrap([*prefix, *self.command(device, *calls, **settings)])
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=self.patience)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return Capture(done.stdout.splitlines())

    def run(self, device, *calls, **settings):
        return checked(self.attempt(device, *calls, **settings))

    def file(self, frames):
        return f"file:{saved(self.directory / 'input.pcap', frames)}"

    def read(self, frames, *calls, **settings):
        """Reads frames that are 100 microseconds apart."""
        capture = self.run(self.file(frames), *calls, **settings)
        assert (capture.stats.pkts_dropped, capture.stats.pkts_lost) == (0, 0)
        return capture

    def read_timed(self, timed_frames, *calls, **settings):
        return self.run(f"file:{self.timed_file(timed_frames)}", *calls, **settings)

    def timed_file(self, timed_frames):
        """Writes (seconds, frame) pairs in order of time."""
        path = self.directory / "input.pcap"
        with path.open("wb") as file:
            writer = PcapWriter(file)
            for seconds, frame in sorted(timed_frames, key=lambda pair: pair[0]):
                writer.write(timestamp(seconds), frame)
        return path

    @contextmanager
    def listen(self, bed, *calls, **settings):
        with self.started(bed, *calls, **settings) as running:
            yield Live(bed, running)

    def started(self, bed, *calls, prefix=(), **settings):
        device = self.device_prefix + bed.sensor_interface
        command = bed.wrap([*prefix, *self.command(device, *calls, **settings)])
        return Running(command, self.directory, '"ready"')


class Live:
    def __init__(self, bed, running):
        self.bed, self.running = bed, running
        self.sent = 0
        self._read = 0
        self._lines = []
        self._reports = []
        wait_until(self._has_started, PATIENCE, "the capture to start")

    def _has_started(self):
        play(self.bed, [PROBE])
        return self.stats().pkts > 0

    def _catch_up(self):
        ended = self.running.process.poll() is not None
        with self.running.log.open("rb") as log:
            log.seek(self._read)
            *lines, _ = log.read().split(b"\n")
        for line in lines:
            assert line.startswith(b"{"), self.running.output()[self._read :][:4000]
            self._read += len(line) + 1
            self._lines.append(line)
            if line.startswith(b'{"event":"stats"'):
                self._reports.append(parse(line))
        return ended

    def stats(self):
        def reported():
            assert not self._catch_up(), self._lines[-2:]
            return len(self._reports) > before

        before = len(self._reports)
        self.running.send(signal.SIGUSR2)
        wait_until(reported, PATIENCE, "the statistics")
        return self._reports[-1]

    def _count(self, stats):
        """How many of the played frames these statistics show."""
        return stats.pkts - stats.pkts_ignored

    def play(self, frames, mbps=100):
        """Sends frames, and returns the statistics once they count them all."""
        play(self.bed, frames, mbps, readers=self.readers())
        return self.wait_until_counted(frames)

    def readers(self):
        """The thread of each shard. The calling thread is the first one's."""
        pid = self.running.process.pid
        return [Path(f"/proc/{pid}/task/{pid}"), *threads_named(pid, "scap-capture")]

    def wait_until_counted(self, frames):
        self.sent += len(frames)
        wait_until(lambda: self._count(self.stats()) >= self.sent, PATIENCE, f"{self.sent} packets")
        return self._reports[-1]

    def wait_for(self, kind, count=1):
        def happened():
            assert not self._catch_up(), self._lines[-2:]
            return sum(line.startswith(start) for line in self._lines) >= count

        start = f'{{"event":"{kind}"'.encode()
        wait_until(happened, PATIENCE, f"{count} {kind} events")

    def release(self):
        self.running.send(signal.SIGUSR1)

    def stop(self):
        self.running.send(signal.SIGTERM)
        status = self.running.process.wait(PATIENCE)
        self._catch_up()
        assert status == 0
        capture = checked(Capture(self._lines))
        assert self._count(capture.stats) == self.sent
        return capture


def checked(capture):
    assert capture.errors == []
    capture.check()
    return capture


def timestamp(seconds):
    return START_TIME * 1_000_000 + round(seconds * 1_000_000)
