import pytest

pytest.register_assert_rewrite("library_dump", "library_events")

from library_api import Mode  # noqa: E402
from library_dump import Dump  # noqa: E402


@pytest.fixture(params=["plain", "sanitized"])
def dump(request, tmp_path):
    return Dump(request.param, tmp_path)


@pytest.fixture(params=Mode, ids=lambda mode: mode.name.lower())
def mode(request, dump):
    """Runs a test in each reassembly mode."""
    dump.mode = request.param
    return request.param
