"""Runs libpcap programs with and without the shim."""

import json
import struct

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE, Accounts
from support.paths import PROGRAMS, STAGE
from support.running import Running, run

SHIM = STAGE / "lib/libstreamcap-pcap.so"


class Program(Accounts):
    """build is plain or sanitized for the shim, and stock for none."""

    def __init__(self, directory, build="plain"):
        directory.mkdir(exist_ok=True)
        super().__init__(directory)
        self.directory, self.build = directory, build
        self.saved = directory / "saved.pcap"
        self.spool = directory / "spool"
        self.options += [f"spool-dir={self.spool}", "spool-size=256M"]

    def environment(self, options):
        preload = [f"LD_PRELOAD={SHIM}"] if self.build == "plain" else []
        return ["env", *preload, "SCAP_OPTIONS=" + ",".join([*self.options, *options])]

    def start(self, bed, command, ready, options=()):
        # A small ring overflows when a busy machine keeps the intake thread waiting.
        urgent = ["nice", "-n", "-10", *self.environment(options), *command]
        return Running(bed.wrap(urgent), self.directory, ready)

    def records(self):
        """(seconds, fraction, wire length, frame) for each whole packet saved so far."""
        data, at, found = self.saved.read_bytes(), 24, []
        while at + 16 <= len(data):
            seconds, fraction, captured, wire = struct.unpack_from("=4I", data, at)
            at += 16 + captured
            if at <= len(data):
                found.append((seconds, fraction, wire, data[at - captured : at]))
        return found

    def frames(self):
        return [record[-1] for record in self.records()]

    def wait_for_saved(self, count):
        wait_until(lambda: len(self.records()) >= count, PATIENCE, f"{count} saved packets")


class Client(Program):
    """tests/shim/pcap_client.c."""

    def command(self, device, words):
        folder = "sanitized" if self.build == "sanitized" else "plain"
        return [PROGRAMS / folder / "pcap_client", device, self.saved, *words]

    def listen(self, bed, *words, options=(), device=None):
        command = self.command(device or bed.sensor_interface, words)
        return self.start(bed, command, "started", options)

    def attempt(self, bed, *words, options=(), device=None):
        command = self.command(device or bed.sensor_interface, words)
        return run(bed.wrap([*self.environment(options), *command]), self.directory)


def pcap_stats(output):
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def by_flow(frames):
    """The frames of each connection of support.traffic, by the client's number."""
    flows = {}
    for frame in frames:
        flows.setdefault(max(struct.unpack_from("!HH", frame, 34)) - 20000, []).append(frame)
    return flows
