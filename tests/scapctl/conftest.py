import pytest

from support.scapctl import PLAIN, SANITIZED, Scapctl


@pytest.fixture
def scapctl():
    """Under ASan and UBSan."""
    return Scapctl(SANITIZED)


@pytest.fixture
def shipped():
    return Scapctl(PLAIN)
