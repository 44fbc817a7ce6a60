"""Which of the sensors that scapctl finds by itself it takes for this host's own."""

import json
import os
import time

import pytest

from support.backlog import in_own_mounts
from support.scapctl import MISUSE

STRANGER = 65534
OWN, STRANGERS = "run/streamcap", f"shm/streamcap-{STRANGER}"


@pytest.fixture
def ask(shipped, tmp_path, monkeypatch):
    """Runs scapctl on a host whose /run, /dev/shm and /var/log are in tmp_path."""
    monkeypatch.delenv("SCAP_RUN_DIR")
    places = {"run": "/run", "shm": "/dev/shm", "log": "/var/log"}
    for name in (OWN, STRANGERS, "log/suricata"):
        (tmp_path / name).mkdir(parents=True)
    os.chown(tmp_path / STRANGERS, STRANGER, STRANGER)
    mounts = "; ".join(f"mount -B {tmp_path / name} {place}" for name, place in places.items())
    return lambda *words: shipped(*words, wrap=lambda command: in_own_mounts(mounts) + command)


def announce(directory, name, **fields):
    counters = ("seen", "delivered", "filtered", "bypassed", "shed", "lost", "queued")
    stats = {"version": 1, "time": time.time() + 3600, "source": "eth0", "running": True}
    stats |= dict.fromkeys(counters, 0) | {"default_file": True} | fields
    path = directory / f"{name}.json"
    path.write_text(json.dumps(stats))
    os.chown(path, directory.stat().st_uid, -1)


def test_metrics_are_only_of_the_hosts_own_sensors(ask, tmp_path):
    """The end of any other would raise ScapSensorGone for a day."""
    announce(tmp_path / OWN, "suricata")
    announce(tmp_path / OWN, "tcpdump", transient=True)
    announce(tmp_path / STRANGERS, "snort")
    assert ask("status").out.count("eth0: ") == 3
    up = [line for line in ask("metrics").out.splitlines() if line.startswith("scap_up")]
    assert up == ['scap_up{file="/run/streamcap/suricata.json",source="eth0"} 1']


def test_a_program_under_the_shim_that_names_its_file_is_a_sensor(ask, tmp_path):
    announce(tmp_path / OWN, "suricata")
    announce(tmp_path / OWN, "fprobe", transient=True, default_file=False, running=False)
    assert ask("status").status == 3
    assert 'scap_up{file="/run/streamcap/fprobe.json",source="eth0"} 0' in ask("metrics").out


def test_no_other_ledger_answers_for_a_sensor(ask, tmp_path):
    def refusal():
        result = ask("ledger")
        assert result.status == MISUSE
        return result.err

    ledger = tmp_path / "other.jsonl"
    ledger.touch()
    announce(tmp_path / STRANGERS, "snort", ledger=str(ledger))
    assert "found no ledger" in refusal()

    announce(tmp_path / OWN, "tcpdump", transient=True, ledger=str(ledger))
    (tmp_path / "log/suricata/scap-ledger.jsonl").touch()
    assert "found several ledgers" in refusal()

    announce(tmp_path / OWN, "suricata")
    assert "found no ledger" in refusal()
