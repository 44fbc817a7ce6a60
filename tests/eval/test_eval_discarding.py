"""What the discarding experiments compute, from made-up runs."""

from pathlib import Path

import pytest
from eval_samples import LABEL, write_jsonl

from scap_eval.engines.snort import Snort
from scap_eval.errors import EvalError
from scap_eval.experiments.ceiling import Step, find_ceiling
from scap_eval.experiments.triage import variant, work_done
from scap_eval.formats.labels import to_label
from scap_eval.formats.ledger import read_ledger
from scap_eval.formats.spd_stats import Sample, judge, read_samples
from scap_eval.report.discarding import print_ceiling
from scap_eval.scoring.matching import Score


def label(**fields):
    return to_label(LABEL | fields)


def test_placements_are_scored_against_the_calm_run():
    labels = [label(placement="deep")] * 3 + [label(placement="keepalive", position="head")]
    calm = Score(labels, frozenset({0, 1, 3}), [])
    record = Score(labels, frozenset({1, 2, 3}), []).to_record(calm)
    assert [record["deep"][name] for name in ("share", "missed", "extra")] == [0.5, 1, 1]
    assert record["keepalive"]["found"] == record["head"]["found"] == 1
    assert record["misses"][0]["placement"] == "deep"


@pytest.mark.parametrize("field", ["placement", "straddles"])
def test_a_bad_label_field_is_named(field):
    with pytest.raises(ValueError, match=field):
        label(**{field: "far"})


def test_a_variants_options_replace_the_users(tmp_path):
    engine = Snort(Path("snort"), [], scap_options=["triage=yes", "head=8K"]).without_spool()
    settings = variant(engine, "cutoff").scap_settings(tmp_path)
    assert [value for key, value in settings if key == "triage"] == ["no"]
    assert {("head", "8K"), ("spool-size", "0"), ("promote", "0")} <= set(settings)
    assert variant(engine, "stock").capture == "stock"


def test_scanned_bytes_are_a_gap_in_the_ledger(tmp_path):
    ranges = [{"direction": "to_client", "reason": "scanned", "from": 5, "to": 9}]
    path = write_jsonl(tmp_path / "ledger", [LABEL | {"type": "flow", "ranges": ranges}])
    assert [gap.reason for gaps in read_ledger(path).gaps.values() for gap in gaps] == ["scanned"]


def test_triages_counters_leave_out_invalid_runs_and_do_not_invent_zeros():
    def run(scanned, invalid=None):
        stats = {"shed_by": {"scanned": scanned}, "delivered_by": {}, "rescues": 2}
        return {"variant": "triage", "invalid": invalid, "accounting": {"stats": stats}}

    work = work_done([run(10), run(30), run(999, "too slow")])["triage"]
    assert work["scanned"] == {"median": 20, "min": 10, "max": 30}
    assert (work["rescues"]["median"], work["unreassembled"]) == (2, None)


@pytest.mark.parametrize(
    ("sensor", "replayer", "tries", "bound", "low", "high", "said"),
    [
        (500, 9000, 9, "sensor", 475, 500, "The sensor is the bound"),
        (70, 9000, 9, "sensor", 66, 70, "The sensor is the bound"),
        (9000, 500, 9, "replayer", 475, 500, "The REPLAYER is the bound"),
        (9000, 9000, 3, "steps", 400, 400, "lower bound"),
        (1, 9000, 3, "sensor", 0, 0, "At NO load"),
    ],
)
def test_the_ceiling_names_its_bound(capsys, sensor, replayer, tries, bound, low, high, said):
    labels = [label(position="head")] * 100
    rates = []

    def measure(mbps):
        rates.append(mbps)
        reached = min(mbps, replayer)
        run = {
            "engine": "snort",
            "variant": "scap",
            "invalid": "the replayer fell short" if reached < mbps else None,
            "replay": {"mbps": reached, "core_cpu_seconds": 1},
            "score": Score(
                labels, frozenset(range(99 if reached <= sensor else 98)), []
            ).to_record(),
        }
        return [run | {"drop_share": 0.5, "cpu_seconds": 1, "accounting": None}]

    ceiling = find_ceiling(measure, Step(100, measure(100)), tries)
    assert ceiling["bound"] == bound
    assert low <= (ceiling["mbps"] or 0) <= high
    assert rates.count(100) == 1
    print_ceiling(ceiling, 50)
    assert said in capsys.readouterr().out


def samples(*limits):
    """One a second, with 1,000 packets each, and drops only in the first two seconds."""
    return [Sample(t, limit, 1000 * t, 0, 500 * min(t, 2)) for t, limit in enumerate(limits)]


def test_a_steady_controller():
    result = judge(samples(None, 900, 50, 50, 50, 50, 400, None, None), 2, 5.5, 8)
    assert result == {
        "settled_drop_share": 0,
        "lowest_limit": 50,
        "highest_limit": 50,
        "reversals": 0,
        "lifts": 0,
        "recovery_seconds": 1.5,
        "relapses": 0,
    }


def test_an_oscillating_controller():
    result = judge(samples(None, 50, None, 20, 80, 20, None, 90, None), 1, 5, 8)
    assert result["settled_drop_share"] == 500 / 4500
    assert (result["reversals"], result["lifts"], result["highest_limit"]) == (3, 1, 80)
    assert (result["recovery_seconds"], result["relapses"]) == (3, 1)


def test_a_limit_that_goes_only_on_a_silent_link_has_not_recovered():
    assert judge(samples(50, 50, 50, 50, None), 0, 1, 3)["recovery_seconds"] is None


def test_an_overload_too_short_to_settle_has_no_settled_figures():
    result = judge(samples(None, 50, None), 5, 1, 2)
    assert (result["settled_drop_share"], result["reversals"]) == (None, None)


def test_a_preprocessor_that_did_not_run_is_an_error(tmp_path):
    with pytest.raises(EvalError, match="wrote no statistics"):
        read_samples(tmp_path / "absent")
