import shutil
import tempfile
from pathlib import Path

import pytest
from debian_root import bootstrap
from installed import found_by_stock_capture, succeed


@pytest.fixture(scope="session")
def prefix():
    """An install that every user can read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        succeed("make", "install", f"PREFIX={directory}")
        yield Path(directory)


@pytest.fixture(scope="session")
def expected(labelled_trace, tmp_path_factory):
    return found_by_stock_capture(labelled_trace, tmp_path_factory.mktemp("stock"))


@pytest.fixture
def job(labelled_trace, tmp_path):
    """A directory outside the checkout that has the labelled trace."""
    return shutil.copytree(labelled_trace, tmp_path / "job")


@pytest.fixture(scope="session")
def trixie(tmp_path_factory):
    """A fresh Debian 13. Tests take copies of it."""
    root = bootstrap("trixie", tmp_path_factory.mktemp("trixie"))
    yield root
    shutil.rmtree(root.path)
