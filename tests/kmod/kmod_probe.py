"""Drives probe.c, which makes the module's requests one at a time."""

import subprocess
from contextlib import ExitStack

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.paths import PROGRAMS
from support.traffic import MIB

PARAMETERS = "/sys/module/streamcap/parameters"


class Probe:
    def __init__(self, process, directory):
        self.process, self._directory = process, directory

    def ask(self, step):
        """Returns the step's result, or the name of its error."""
        print(step, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().strip()
        assert answer, f"the probe ended at {step!r} with {self.process.wait(PATIENCE)}"
        return int(answer) if answer.isdigit() else answer

    def do(self, *steps):
        for step in steps:
            answer = self.ask(step)
            assert isinstance(answer, int), f"{step}: {answer}"

    def set_up(self, kind, *steps, memory=4 * MIB):
        self.do("open", "version", f"{kind} {memory}", *steps)
        return self

    def mapping(self):
        path = self._directory / "mapping"
        self.do(f"save {path}")
        return path.read_bytes()

    def wait_for_ignored(self, count):
        wait_until(lambda: self.ask("ignored") >= count, PATIENCE, f"{count} rejected packets")

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Probes(ExitStack):
    def __init__(self, guest, directory):
        super().__init__()
        self._guest, self._directory = guest, directory

    def start(self, bed=None, prefix=()):
        command = [*prefix, PROGRAMS / "kmod/probe", bed.sensor_interface if bed else "none"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.enter_context(subprocess.Popen((bed or self._guest).wrap(command), **pipes))
        self.callback(process.kill)
        return Probe(process, self._directory)
