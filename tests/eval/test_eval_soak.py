"""The soak, shortened, and how it judges a run."""

import ctypes
import json

import pytest
from eval_samples import need_bed, need_engine

from scap_eval.cli import main
from scap_eval.experiments.soak import checks
from support.paths import ROOT, STAGE, SURICATA_YAML

PR_SET_THP_DISABLE = 41
COUNTS = {
    "seen": 9,
    "delivered": 9,
    "filtered": 0,
    "bypassed": 0,
    "shed": 0,
    "lost": 0,
    "queued": 0,
}
ROUND = COUNTS | {
    "sent": 3,
    "spool_bytes": 0,
    "resident_bytes": 100,
    "threads": 5,
    "descriptors": 9,
}


@pytest.mark.parametrize(
    ("last", "failed"),
    [
        ({"resident_bytes": 104}, []),
        ({"resident_bytes": 106}, ["memory is flat"]),
        ({"descriptors": 10}, ["threads and descriptors are flat"]),
        ({"sent": 4}, ["every packet sent was seen"]),
        ({"delivered": 8}, ["the counters add up"]),
        ({"spool_bytes": 1}, ["every backlog drained"]),
    ],
)
def test_each_fault_fails_its_own_check(last, failed):
    results = checks([ROUND | {"resident_bytes": 50}, ROUND, ROUND | last], COUNTS)
    assert [name for name, holds in results.items() if not holds] == failed


@pytest.fixture
def small_pages():
    """A huge page adds 3% to the engine's memory, in whichever round first touches it."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0
    yield
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)


def write_lean_config(path):
    """Suricata's own tables take many minutes to fill, so it is given little to keep."""
    parsers = ("http", "tls", "dns.udp", "dns.tcp", "smtp", "ftp", "quic", "ssh")
    lines = ["%YAML 1.1", "---", f"include: {SURICATA_YAML}", "stream.reassembly.depth: 1"]
    lines += [f"app-layer.protocols.{name}.enabled: no" for name in parsers]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.full
def test_three_rounds_pass_every_check(tmp_path, small_pages):
    need_bed()
    need_engine("suricata")
    arguments = ["soak", "--rules", ROOT / "rules/suricata-slow.rules", "--stage", STAGE]
    arguments += ["--suricata-config", write_lean_config(tmp_path / "lean.yaml")]
    # Both fill in the first round.
    arguments += ["--memory", "4M", "--scap-option", "max-flows=1024"]
    arguments += ["--minutes", "0.01", "--round-seconds", "0.1", "--work-dir", tmp_path]
    assert main([*map(str, arguments), "--json", str(tmp_path / "out")]) == 0
    result = json.loads((tmp_path / "out").read_text())
    assert all(result["checks"].values())
    assert len(result["rounds"]) == 3 and result["stats"]["flows_deferred"] >= 3
