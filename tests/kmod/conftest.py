import sys

import pytest

from support.paths import ROOT

sys.path.append(str(ROOT / "tests/library"))
pytest.register_assert_rewrite("kmod_probe", "kmod_sensors")

from kmod_probe import PARAMETERS, Probes  # noqa: E402
from kmod_sensors import Sensors  # noqa: E402


@pytest.fixture
def sensors(guest_bed, tmp_path):
    with Sensors(guest_bed, tmp_path) as entered:
        yield entered


@pytest.fixture
def probes(guest, tmp_path):
    with Probes(guest, tmp_path) as entered:
        yield entered


@pytest.fixture(params=["streams", "packets"])
def kind(request):
    """Runs a test in each of the module's modes."""
    return request.param


@pytest.fixture
def memory_limit(guest):
    """A function that sets the module's limit for the rest of the test."""
    path = f"{PARAMETERS}/memory_limit"
    before = guest.read(path).strip()
    yield lambda limit: guest.write(path, limit)
    guest.write(path, before)
