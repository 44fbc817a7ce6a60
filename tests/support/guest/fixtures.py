"""Each kernel boots when a test first needs it, and again only after a failed check."""

import os
from contextlib import ExitStack

import pytest

from scap_eval.rig.guest.machine import why_no_kernels
from scap_eval.rig.process import require_tool

from ..accounts import ON_DEBUG_KERNEL
from ..paths import PROGRAMS
from .bed import GuestBed
from .guest import Guest

TOOLS = ("busybox", "cat", "ethtool", "ip", "taskset", "tcpreplay")
KERNEL_NAMES = os.environ.get("SCAP_KERNELS", "6.1 6.12").split()
KERNELS = [pytest.param(name, marks=pytest.mark.guest(name)) for name in KERNEL_NAMES]
NO_BTF = pytest.mark.skip(reason="the eBPF programs need BTF, which the debugging kernels lack")
NEEDS_BTF = [NO_BTF] * ON_DEBUG_KERNEL
BPF_KERNELS = [
    pytest.param(name, marks=[pytest.mark.guest(name), *[NO_BTF] * name.endswith("-debug")])
    for name in KERNEL_NAMES
]


def require_kernels():
    if reason := why_no_kernels():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def booted():
    guests = {}
    yield guests
    with ExitStack() as endings:
        for guest in guests.values():
            endings.callback(guest.close)
            endings.callback(guest.check_unloading)


@pytest.fixture
def guest_of(booted, tmp_path_factory):
    """A function from a kernel's name to its guest, which is checked after the test."""
    used = set()

    def get(kernel):
        require_kernels()
        if os.geteuid() != 0:
            pytest.skip("sharing files with a guest needs root")
        used.add(kernel)
        if kernel not in booted:
            console = tmp_path_factory.mktemp("guest") / "console.log"
            booted[kernel] = Guest(kernel, tmp_path_factory.getbasetemp(), console)
            booted[kernel].keep_in_memory(*map(require_tool, TOOLS), PROGRAMS / "plain/stream_dump")
            booted[kernel].load()
        return booted[kernel]

    yield get
    for kernel in used & booted.keys():
        try:
            booted[kernel].check()
        except BaseException:
            booted.pop(kernel).close()
            raise


@pytest.fixture(params=KERNELS)
def kernel(request):
    require_kernels()
    return request.param


@pytest.fixture
def guest(guest_of, kernel):
    return guest_of(kernel)


@pytest.fixture
def guest_bed(guest):
    with GuestBed(guest) as bed:
        yield bed
