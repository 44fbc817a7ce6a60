"""Captures in either mode, several at a time, each with a directory of its own."""

from contextlib import ExitStack, contextmanager
from itertools import count

from daq.conftest import Client
from kmod_links import count_taps, wait_for_taps
from library_api import call
from library_dump import Dump, Live, checked
from library_events import Capture

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.running import Running, run
from support.traffic import MIB

# A dry run keeps the order of arrival even if an emulated engine falls behind.
IN_ORDER = "dry-run"


class Sensor:
    @contextmanager
    def frozen(self):
        """Stops every thread, so that only the kernel is at work."""
        guest = self.bed.guest
        pid = guest.pid_of(self.running.process.pid)
        tasks = f"/proc/{pid}/task/*/status"
        guest.shell(f"kill -STOP {pid}; while grep -q '^State:.[RSD]' {tasks}; do :; done")
        yield
        guest.shell(f"kill -CONT {pid}")

    def kill(self):
        self.running.process.kill()
        self.running.process.wait()


class Streams(Sensor, Live):
    """The library's stream_dump."""

    def __init__(self, bed, running, dump, calls):
        super().__init__(bed, running)
        self._dump, self._calls = dump, calls

    def _has_started(self):
        return True

    def wait_until(self, condition):
        wait_until(lambda: condition(self.stats()), PATIENCE, "the statistics to meet a condition")

    def wait_for_packets(self, total):
        self.wait_until(lambda stats: stats.pkts >= total)

    def ended(self):
        """What it printed, once it has ended."""
        assert self.running.process.wait(PATIENCE) == 0
        self._catch_up()
        return Capture(self._lines)

    def stop(self):
        self.running.stop()
        return checked(self.ended())

    def expect(self, frames, rejected=0):
        """Stops, having got the streams of these frames. rejected is a count, or None for any."""
        self.wait_until(lambda stats: stats.pkts - stats.pkts_ignored >= len(frames))
        self.wait_for_packets(len(frames) + (rejected or 0))
        capture = self.stop()
        settings = [words for words in self._calls if not words[0].startswith(("filter", "@"))]
        assert capture.contents() == self._dump.read(frames, *settings).contents()
        assert capture.stats.pkts - capture.stats.pkts_ignored == len(frames)
        assert rejected in (None, capture.stats.pkts_ignored)
        return capture


class Packets(Sensor):
    """The DAQ module under daq_client."""

    def __init__(self, bed, running, client):
        self.bed, self.running, self.client = bed, running, client

    def wait_for_packets(self, total):
        return self.client.wait_for_packets(total)

    def stop(self):
        self.running.stop()
        return self.client.delivered()

    def expect(self, frames, rejected=0):
        """Stops, having got exactly these frames. rejected is a count, or None for any."""
        self.client.wait_for(lambda s: s["seen"] - s["filtered_by"]["bpf"] >= len(frames))
        self.client.wait_for_at_least(len(frames) + (rejected or 0))
        assert self.stop() == frames
        stats = self.client.stats()
        assert stats["seen"] - stats["filtered_by"]["bpf"] == len(frames)
        assert rejected in (None, stats["filtered_by"]["bpf"])


class Sensors(ExitStack):
    """Starts captures, and kills what is left of them at the end."""

    def __init__(self, bed, directory):
        super().__init__()
        self.bed, self.directory = bed, directory
        self._numbers = count()

    def _new_directory(self):
        directory = self.directory / f"sensor{next(self._numbers)}"
        directory.mkdir()
        return directory

    def streams(self, *calls, bed=None, backend="kmod:", memory=16 * MIB, prefix=(), **settings):
        bed, dump = bed or self.bed, Dump("plain", self._new_directory())
        command = dump.command(backend + bed.sensor_interface, *calls, memory=memory, **settings)
        taps = count_taps(bed)
        running = Running(bed.wrap([*prefix, *command]), dump.directory, '"ready"')
        self.enter_context(running)
        wait_for_taps(bed, taps + 1)
        return Streams(bed, running, dump, calls)

    def packets(self, *options, bed=None, backend="kmod", memory=16 * MIB, prefix=()):
        bed, client = bed or self.bed, Client("plain", self._new_directory())
        running = client.listen(
            bed, f"backend={backend}", f"memory={memory}", *options, prefix=prefix
        )
        return Packets(bed, self.enter_context(running), client)

    def start(self, kind, expression=None, **settings):
        if kind == "streams":
            return self.streams(*([call("filter", expression)] if expression else []), **settings)
        return self.packets(
            IN_ORDER, *([f"+filter={expression}"] if expression else []), **settings
        )

    def both(self, expression=None, **settings):
        return [self.start(kind, expression, **settings) for kind in ("streams", "packets")]

    def refusal(self, kind, memory=16 * MIB, prefix=()):
        """The message of a capture on the module that must not start."""
        directory, name = self._new_directory(), self.bed.sensor_interface
        if kind == "streams":
            capture = Dump("plain", directory).attempt(
                f"kmod:{name}", wrap=self.bed.wrap, prefix=prefix, memory=memory
            )
            (error,) = capture.errors
            return error.message
        command = Client("plain", directory).command(
            "passive", name, "backend=kmod", f"memory={memory}"
        )
        status, output = run(self.bed.wrap([*prefix, *command]), directory)
        assert status == 1, output
        return output
