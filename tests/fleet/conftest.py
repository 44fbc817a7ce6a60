import shutil
from pathlib import Path

import pytest
from fleet_rig import TestFleet

from support.paths import PROGRAMS


@pytest.fixture(scope="session")
def nats_server():
    found = shutil.which(PROGRAMS / "nats-server") or shutil.which("nats-server")
    if not found or not (PROGRAMS / "sanitized/scap-agent").exists():
        pytest.skip("nats-server or libnats is not installed")
    return found


@pytest.fixture
def fleet(nats_server, tmp_path, monkeypatch):
    """Under ASan and UBSan, with nothing set up yet."""
    leaks = Path(__file__).with_name("leaks.supp")
    monkeypatch.setenv("LSAN_OPTIONS", f"suppressions='{leaks}':print_suppressions=0")
    with TestFleet(nats_server, tmp_path / "fleet") as made:
        yield made
    for log in made.directory.glob("*.log"):
        text = log.read_text(errors="replace")
        assert "Sanitizer" not in text and "runtime error" not in text, text
