"""A fleet on the real broker, whose sensors are files that a test has made."""

import json
import subprocess
import time
from pathlib import Path

from scap_eval.fleet.rig import AGENT_READY, OPERATOR, Fleet, import_archive, wait_for_output
from scap_eval.rig.process import wait_until
from scap_traces.pcap import PcapWriter
from support.accounts import PATIENCE
from support.paths import PROGRAMS, ROOT, STAGE
from support.scapctl import Scapctl

RECORDED = json.loads((ROOT / "tests/formats/version1/stats.json").read_text())
CALM = {"step": 0, "shed": 0, "lost": 0, "backlog_bytes": 0, "backlog_ms": 0}
# On a busy machine an agent may be slow to answer, and no test is about that unless it says so.
PATIENT = ("--timeout", f"{PATIENCE}s", "--lease", "5min")


def stats(**fields):
    """Its time lies ahead, so that the sensor counts as alive for as long as a test takes."""
    return RECORDED | CALM | {"running": True, "time": time.time() + 3600} | fields


def write_timed(path, packets):
    """Each packet is a time in seconds and a frame."""
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for seconds, frame in sorted(packets, key=lambda packet: packet[0]):
            writer.write(round(seconds * 1e6), frame)
    return path


def spread(frames, start, gap=0.001):
    return [(start + number * gap, frame) for number, frame in enumerate(frames)]


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def wait_for_workers(agent, count):
    wait_until(lambda: len(children_of(agent)) == count, PATIENCE, f"{count} workers")


class TestFleet(Fleet):
    __test__ = False

    def __init__(self, nats_server, directory, programs=PROGRAMS / "sanitized", wrap=list):
        super().__init__(programs, Path(nats_server), directory, wrap)
        self.scapctl = Scapctl(self.programs / "scapctl")
        self.agents = {}

    def stats_file(self, name, **fields):
        path = self.directory / f"{name}.json"
        path.write_text(json.dumps(stats(**fields)))
        return path

    def archive(self, name, packets, **fields):
        """Returns the statistics file of a sensor whose archive has these packets."""
        capture = write_timed(self.directory / f"{name}.pcap", packets)
        return import_archive(STAGE / "bin", capture, self.directory / name, stats(**fields))

    def run_with(self, **sensors):
        """Each sensor is its agent's arguments, or None for one whose agent does not run."""
        self.begin(list(sensors))
        for name, arguments in sensors.items():
            if arguments is not None:
                words = arguments if isinstance(arguments, list) else [arguments]
                self.agents[name] = self.spawn_agent(name, *words)
        for agent in self.agents.values():
            wait_for_output(agent, AGENT_READY)

    def __call__(self, action, *arguments, user=OPERATOR, **settings):
        words = ["fleet", action, "--credentials", self.credentials(user), *PATIENT, *arguments]
        return self.scapctl(*words, wrap=self.wrap, **settings)

    def start(self, action, *arguments):
        """The test reads its output, or does not."""
        command = self.command(action, *PATIENT, *arguments)
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process
