"""Fixtures for every test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scap_eval.bed import Bed
from scap_eval.errors import EvalError

from .engines import Snort, Snort3, Suricata
from .skips import need_snort, need_snort3


@pytest.fixture(autouse=True)
def own_run_directory(tmp_path, monkeypatch):
    """Sensors announce themselves there, and no test may see another's."""
    monkeypatch.setenv("SCAP_RUN_DIR", str(tmp_path / "run"))


@pytest.fixture
def host_bed():
    try:
        entered = Bed().__enter__()
    except EvalError as error:
        pytest.skip(str(error))
    yield entered
    entered.__exit__()


@pytest.fixture
def bed(host_bed):
    return host_bed


@pytest.fixture(scope="session")
def snort():
    return need_snort()


@pytest.fixture(scope="session")
def snort3():
    return need_snort3()


@pytest.fixture(
    params=[Suricata, Snort, pytest.param(Snort3, marks=pytest.mark.sampled(8))],
    ids=lambda kind: kind.name,
)
def engine_class(request):
    if request.param is not Suricata:
        request.getfixturevalue(request.param.name)
    return request.param


@pytest.fixture(scope="session")
def labelled_trace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trace")
    generate = ["generate", "--seed", "7", "--size", "30M", "--quiet", "--out", directory]
    subprocess.run([sys.executable, "-m", "scap_traces", *generate], check=True)
    return directory


@pytest.fixture
def open_dir():
    """A directory that an engine can still use after it has become nobody."""
    if os.geteuid() != 0:
        pytest.skip("dropping privileges needs root")
    directory = Path(subprocess.check_output(["mktemp", "-d", "-p", "/tmp"], text=True).strip())
    directory.chmod(0o777)
    yield directory
    shutil.rmtree(directory)
