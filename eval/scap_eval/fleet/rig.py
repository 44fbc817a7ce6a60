"""A broker and its agents, all started by us and listening on loopback only."""

import json
import os
import secrets
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ..errors import EvalError
from ..formats.jsonl import Record
from ..rig.process import Process, replayer_core, require_tool, signals_held, wait_until

PATIENCE = 120  # seconds
OPERATOR = "operator"
BROKER_READY = "Server is ready"
BROKER_RELOADED = "Reloaded server configuration"
AGENT_READY = "connected to the broker"

Wrap = Callable[[Sequence[str]], list[str]]


def wait_for_output(process: Process, text: str, times: int = 1) -> None:
    def has_appeared() -> bool:
        has_ended = process.status() is not None
        if process.output().count(text) >= times:
            return True
        if has_ended:
            raise process.failure(f"{process.log.stem} has ended")
        return False

    wait_until(has_appeared, PATIENCE, f"{process.log.stem} to say '{text}'")


def without_privileges() -> list[str]:
    """What an agent's command begins with, to show that it needs no capability."""
    drops = ["--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
    return [require_tool("setpriv"), *drops] if os.geteuid() == 0 else []


class Fleet:
    """A context manager. Leaving it ends the broker and every agent."""

    broker: Process

    def __init__(self, programs: Path, nats_server: Path, directory: Path, wrap: Wrap = list):
        self.programs, self.nats_server = programs.absolute(), nats_server.absolute()
        self.directory, self.wrap = directory.absolute(), wrap
        self.authority = self.directory / "authority"
        # An address of its own, so that fleets on one loopback do not vie for a port.
        self.address = "127.{}.{}.{}:14222".format(*(1 + secrets.randbelow(254) for _ in "abc"))
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self.directory.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        with signals_held():
            self._cleanup.close()

    def credentials(self, name: str) -> Path:
        return self.authority / f"{name}.creds"

    def set_up(self, *arguments: object) -> str:
        given = [self.authority, "--broker", self.address, *arguments]
        return self._output([str(self.programs / "scapctl"), "fleet", "setup", *map(str, given)])

    def begin(self, sensors: Sequence[str]) -> None:
        """Makes these sensors and an operator with every right, and starts the broker."""
        self.set_up("--sensor", ",".join(sensors), "--user", f"{OPERATOR}=all")
        self.start_broker()

    def start_broker(self) -> None:
        command = [self.nats_server, "--config", self.authority / "nats-server.conf"]
        self.broker = self._spawn("broker", command, replayer_core())
        wait_for_output(self.broker, BROKER_READY)

    def reload_broker(self) -> None:
        earlier = self.broker.output().count(BROKER_RELOADED)
        self.broker.send(signal.SIGHUP)
        wait_for_output(self.broker, BROKER_RELOADED, earlier + 1)

    def spawn_agent(
        self,
        name: str,
        *arguments: object,
        core: int | None = None,
        prefix: Sequence[str] | None = None,
    ) -> Process:
        """Returns before the agent has connected."""
        command = [*(without_privileges() if prefix is None else prefix)]
        command += [str(self.programs / "scap-agent"), f"--credentials={self.credentials(name)}"]
        return self._spawn(name, [*command, *arguments], replayer_core() if core is None else core)

    def start_agent(self, name: str, *arguments: object) -> Process:
        agent = self.spawn_agent(name, *arguments)
        wait_for_output(agent, AGENT_READY)
        return agent

    def command(self, action: str, *arguments: object, user: str = OPERATOR) -> list[str]:
        words = [self.programs / "scapctl", "fleet", action, "--credentials"]
        return self.wrap([str(word) for word in (*words, self.credentials(user), *arguments)])

    def ask(self, action: str, *arguments: object) -> str:
        """What scapctl fleet prints. It must have been able to ask."""
        return self._output(self.command(action, *arguments))

    def records(self, action: str, *arguments: object) -> list[Record]:
        return [json.loads(line) for line in self.ask(action, "--json", *arguments).splitlines()]

    def _spawn(self, name: str, command: Sequence[object], core: int) -> Process:
        words = self.wrap([str(word) for word in command])
        return self._cleanup.enter_context(Process(words, self.directory / f"{name}.log", core))

    @staticmethod
    def _output(command: Sequence[str]) -> str:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        if done.returncode and not done.stdout:
            raise EvalError(f"'{' '.join(command)}' failed: {done.stderr.strip()}")
        return done.stdout


def import_archive(programs: Path, capture: Path, directory: Path, stats: Record) -> Path:
    """Makes an archive of a capture file, and returns a statistics file that names it."""
    directory.mkdir(parents=True)
    archive, stats_file = directory.absolute() / "archive", directory.absolute() / "stats.json"
    command = [f"{programs}/scapctl", "archive", "import", f"{archive}", "--size=16G", f"{capture}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode:
        raise EvalError(f"cannot import {capture}: {done.stderr.strip()}")
    stats_file.write_text(json.dumps(stats | {"archive": str(archive)}))
    return stats_file
