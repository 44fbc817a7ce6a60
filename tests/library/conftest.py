import pytest
from library_api import Mode
from library_dump import Dump
from library_module import ModuleDump, Wires

from support.guest.bed import GuestBed
from support.guest.fixtures import KERNEL_NAMES
from support.paths import BUILDS

# The conformance set. Emulation makes it the slowest part of all.
KERNELS = [
    pytest.param(name, marks=[pytest.mark.guest(name), pytest.mark.sampled(8)])
    for name in KERNEL_NAMES
]


def pytest_generate_tests(metafunc):
    if "dump" in metafunc.fixturenames:
        kernels = [] if metafunc.definition.get_closest_marker("not_on_module") else KERNELS
        metafunc.parametrize("dump", [*BUILDS, *kernels], indirect=True)


@pytest.fixture(scope="module")
def wires():
    with Wires() as kept:
        yield kept


@pytest.fixture
def dump(request, tmp_path, guest_of, wires):
    """The library in each build, and the module on each kernel."""
    if request.param in BUILDS:
        return Dump(request.param, tmp_path)
    return ModuleDump(guest_of(request.param), wires, tmp_path)


@pytest.fixture
def bed(request, dump):
    """A bed on the machine that dump runs on."""
    if isinstance(dump, ModuleDump):
        with GuestBed(dump.guest) as entered:
            yield entered
    else:
        yield request.getfixturevalue("host_bed")


@pytest.fixture(params=Mode, ids=lambda mode: mode.name.lower())
def mode(request, dump):
    """Runs a test in each reassembly mode."""
    dump.mode = request.param
    return request.param
