"""Runs an application on crafted frames, as shipped and under ASan and UBSan."""

import json
import subprocess
from dataclasses import dataclass

import pytest

from scap_traces.packets import Endpoint
from scap_traces.sessions import UdpSession
from support.accounts import PATIENCE
from support.paths import PROGRAMS, STAGE
from support.traffic import connect, saved

BUILDS = {"plain": STAGE / "bin", "sanitized": PROGRAMS / "sanitized"}
both_builds = pytest.mark.parametrize("build", BUILDS)


@dataclass
class Outcome:
    status: int
    records: list
    said: str


class App:
    def __init__(self, name, build, directory):
        self.program = BUILDS[build] / name
        self.directory = directory

    def run(self, *arguments, **settings):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            capture_output=True,
            cwd=self.directory,
            timeout=PATIENCE,
            **settings,
        )
        said = done.stderr.decode(errors="replace")
        assert "Sanitizer" not in said and "runtime error" not in said, said
        # splitlines() ends a line at more characters than any other reader does.
        records = [json.loads(line) for line in done.stdout.decode().splitlines()]
        return Outcome(done.returncode, records, said)

    def read(self, frames, *arguments):
        outcome = self.run(*arguments, saved(self.directory / "in.pcap", frames))
        assert outcome.status == 0, outcome.said
        return outcome

    def records(self, frames, *arguments):
        return self.read(frames, *arguments).records


def talk(*turns, number=1, port=7000):
    """A whole connection. A turn is a direction and its bytes, or a count of bytes gone missing."""
    session = connect(number, port)
    for direction, data in turns:
        if isinstance(data, int):
            session.sent[direction] += data
        else:
            session.send(direction, data)
    session.close()
    return session.frames


def datagrams(*turns, number=1):
    client = Endpoint.parse("2001:db8::1", 30000 + number)
    session = UdpSession(client, Endpoint.parse("2001:db8::2", 7000))
    for direction, data in turns:
        session.send(direction, data)
    return session.frames
