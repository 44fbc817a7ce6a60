import json

import pytest

from scap_traces.pcap import read_pcap
from support.accounts import Accounts
from support.paths import BUILDS, PROGRAMS
from support.running import Running, run
from support.skips import need_daq


class Client(Accounts):
    """tests/daq_client.c, with a statistics file and a ledger."""

    def __init__(self, build, directory):
        super().__init__(directory)
        self.directory = directory
        self.saved = directory / "delivered.pcap"
        shipped = need_daq()
        modules = shipped if build == "plain" else PROGRAMS / build / "daq"
        self.program = [PROGRAMS / build / "daq_client", modules]

    def command(self, mode, name, *settings):
        return [*self.program, mode, name, self.saved, *self.options, *settings]

    def attempt(self, mode, name, *settings, **keywords):
        return run(self.command(mode, name, *settings), self.directory, **keywords)

    def read(self, path, *settings, **keywords):
        status, output = self.attempt("read-file", path, *settings, **keywords)
        assert status == 0, output
        return self.daq_stats(output)

    def listen(self, bed, *settings, prefix=(), interface=None):
        command = self.command("passive", interface or bed.sensor_interface, *settings)
        return Running(bed.wrap([*prefix, *command]), self.directory, "started")

    def delivered(self):
        return [frame for _, frame in read_pcap(self.saved)]

    @staticmethod
    def daq_stats(output):
        return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


@pytest.fixture(params=BUILDS)
def client(request, tmp_path):
    return Client(request.param, tmp_path)


@pytest.fixture
def plain_client(tmp_path):
    return Client("plain", tmp_path)


@pytest.fixture
def second_client(tmp_path):
    (tmp_path / "second").mkdir()
    return Client("plain", tmp_path / "second")
