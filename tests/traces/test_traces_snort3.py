"""On the real Snort 3, our rules find what the labels say and nothing else."""

from pathlib import Path

import pytest

from scap_eval.engines.runs import run_file
from scap_eval.engines.snort3 import Snort3
from scap_eval.experiments.crafting import with_limit_lifted
from scap_eval.formats.labels import read_labels
from scap_eval.scoring.matching import score
from scap_eval.trace import Trace, write_trace
from scap_traces import crafted
from scap_traces.generate import generate
from scap_traces.load_rules import load_rules
from support.paths import ROOT

RULES = ROOT / "rules"
WITHOUT_RULES = {"dns-dataset", "sni-dataset", "ja3", "ja4", "quic"}


@pytest.fixture
def inspect(tmp_path, snort3):
    def alerts(trace, *rules, lifted=False):
        engine = Snort3(Path(snort3), rules, config=RULES / "snort3.lua", work_dir=tmp_path)
        engine = with_limit_lifted(engine, crafted.MAX_COST_MS) if lifted else engine
        return run_file(engine, trace).outcome.alerts

    return alerts


@pytest.mark.parametrize(
    ("options", "across_pieces"),
    [
        # Snort 3 inspects a stream in pieces, and one marker of this trace lies across two.
        pytest.param({"mix": "sensor", "size": 12 << 20}, ["pattern-stream"], id="sensor"),
        pytest.param({"size": 6 << 20, "deep": 6, "keepalive": 8}, [], id="placed"),
    ],
)
@pytest.mark.full
def test_the_alerts_are_the_labels(inspect, tmp_path, options, across_pieces):
    generate(tmp_path, seed=7, **options)
    load = tmp_path / "load.rules"
    load.write_text("\n".join(load_rules("snort3", 300, 1)))
    rules = [RULES / "snort3.rules", RULES / "snort3-classes.rules", load]
    labels = read_labels(tmp_path / "labels.jsonl")
    result = score(labels, inspect(Trace(tmp_path / "trace.pcap"), *rules))
    missed = [label for label in result.missed() if label.rule_class not in WITHOUT_RULES]
    assert [label.kind for label in missed] == across_pieces
    assert len(result.found) >= 200 and result.unexpected == []


def test_the_slow_rule_matches_after_its_backtracking_unless_it_has_a_limit(inspect, tmp_path):
    payload = crafted.slow_payload("snort3", crafted.MAX_COST_MS)
    sessions = [
        crafted.connection([one], crafted.client(source))
        for source, one in enumerate([payload, crafted.with_match(payload)])
    ]
    trace = write_trace(tmp_path / "slow.pcap", [f for one in sessions for f in one.frames])
    slow, limited = RULES / "snort3-slow.rules", tmp_path / "limited.rules"
    limited.write_text(slow.read_text().replace('/O"', '/"'))
    found = {(alert.sid, alert.flow.src_ip) for alert in inspect(trace, slow, lifted=True)}
    assert found == {(crafted.SLOW_SID, crafted.client(1).ip)}
    assert inspect(trace, limited) == []
