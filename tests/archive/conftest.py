import pytest


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"
