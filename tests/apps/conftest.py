import pytest

from support.guest.bed import GuestBed
from support.guest.fixtures import KERNELS


@pytest.fixture(params=["host", *KERNELS])
def link(request, guest_of):
    """A bed, and the name of its sensor as a source: for AF_PACKET here, or for the module."""
    if request.param == "host":
        bed = request.getfixturevalue("bed")
        yield bed, bed.sensor_interface
    else:
        with GuestBed(guest_of(request.param)) as bed:
            yield bed, f"kmod:{bed.sensor_interface}"
