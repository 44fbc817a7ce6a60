import pytest

from support.scapctl import PLAIN, SANITIZED, Scapctl


@pytest.fixture
def scapctl():
    return Scapctl(SANITIZED)


@pytest.fixture
def shipped():
    """For tests that write much, or that trace it."""
    return Scapctl(PLAIN)


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"
