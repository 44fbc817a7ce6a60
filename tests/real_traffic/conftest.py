import pytest

from support.mirror import Mirror
from support.services import Services


@pytest.fixture(params=[False, True], ids=["tso", "segments"])
def mirror(request, bed):
    with Mirror(bed, segments=request.param) as entered:
        yield entered


@pytest.fixture
def services(mirror, tmp_path):
    with Services(mirror, tmp_path) as entered:
        yield entered
