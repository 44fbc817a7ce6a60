"""scapctl metrics and the example alerts, as Prometheus's own promtool reads them."""

import json
import re
import shutil
import stat
from pathlib import Path

import pytest

from support.backlog import SMALL_SPOOL, bulk, pile_up
from support.engines import Suricata
from support.paths import PROGRAMS, ROOT
from support.running import run, worker_held
from support.scapctl import HOSTILE
from support.traffic import MIB

ALERTS = ROOT / "examples/prometheus/alerts.yml"


@pytest.fixture
def promtool(tmp_path):
    found = shutil.which(PROGRAMS / "promtool") or shutil.which("promtool")

    def check(*arguments, text=""):
        status, output = run([found, *arguments], tmp_path, input=text.encode())
        assert status == 0, output
        return output

    return check if found else pytest.skip("promtool is not installed")


def values(text, name, labels=""):
    samples = re.findall(rf"^scap_{name}{{(.*)}} (\S+)$", text, re.MULTILINE)
    return [float(value) for found, value in samples if labels in found]


def test_an_overloaded_engines_metrics(scapctl, promtool, bed, tmp_path):
    engine, frames, out = Suricata(tmp_path), bulk(8 * MIB), tmp_path / "scap.prom"
    # A spool would keep this backlog from the last step.
    options = ["threads=1", "memory=4M", "triage=no", SMALL_SPOOL]
    options += [f"archive-dir={tmp_path / 'archive'}", "archive-size=64M"]
    with engine.listen(bed, options=options) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid):
            stats = pile_up(bed, engine, frames, running.process.pid)
            assert scapctl("metrics", "-o", out, engine.stats_file) == (0, "", "")
        running.stop()
    text = out.read_text()
    assert promtool("check", "metrics", text=text) == ""
    assert stat.S_IMODE(out.stat().st_mode) == 0o644 and list(tmp_path.glob("*.prom*")) == [out]
    assert values(text, "up", 'source="sensor0"') == values(text, "link_up") == [1]
    assert values(text, "step") == [4] and values(text, "seen_packets_total") == [len(frames)]
    assert sum(values(text, "packets_total") + values(text, "queued_packets")) == len(frames)
    assert sum(values(text, "packets_total", 'outcome="shed"')) == stats["shed"] > 0
    assert 0 < values(text, "backlog_age_seconds")[0] < 600

    declared = set(re.findall(r"^# TYPE scap_(\w+)", text, re.MULTILINE))
    assert all(values(text, name) for name in declared)
    assert set(re.findall(r"scap_(\w+)", ALERTS.read_text())) <= declared
    manual = (ROOT / "docs/operating.md").read_text()
    assert set(re.findall(r"`scap_(\w+)", manual)) == declared

    stopped = scapctl("metrics", engine.stats_file).out
    assert values(stopped, "up") == [0] and values(stopped, "cutoff_bytes") == []


def test_hostile_names_stay_inside_their_labels(scapctl, promtool, tmp_path):
    stats = {"version": 1, "source": HOSTILE, "seen": 7, "shed_by": {HOSTILE: 7}}
    files = [tmp_path / HOSTILE, tmp_path / "caf\udce9.json"]
    for path in files:
        path.write_text(json.dumps(stats))
    result = scapctl("metrics", *files, files[0])
    assert promtool("check", "metrics", text=result.out) == ""
    assert values(result.out, "packets_total") == [7, 7]


def test_a_sensor_that_has_gone_replaces_its_last_metrics(scapctl, tmp_path):
    out = tmp_path / "scap.prom"
    out.write_text('scap_up{file="gone.json"} 1\n')
    result = scapctl("metrics", "-o", out, tmp_path / "gone.json")
    assert result.status == 1 and "gone.json: No such file" in result.err
    assert values(out.read_text(), "up") == [0]


def test_only_a_regular_file_is_replaced(scapctl, tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    result = scapctl("metrics", "-o", tmp_path / "link", tmp_path / "a.json")
    assert result.status == 1 and "not a regular file" in result.err
    assert (tmp_path / "link").is_symlink()


def test_the_example_alerts_fire_when_they_should(promtool):
    assert "SUCCESS: 12 rules found" in promtool("check", "rules", ALERTS)
    assert "SUCCESS" in promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
