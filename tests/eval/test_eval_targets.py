"""The coverage experiment: its search, its choice of slowing and its verdicts, on made-up runs."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from scap_eval.engines.engine import MIB
from scap_eval.engines.runs import Run
from scap_eval.experiments.suite import capacity, coverage, lab
from scap_eval.experiments.suite.coverage import LOADS, VARIANTS, measure_coverage, subjects_for
from scap_eval.experiments.suite.highest import FULL_SPOOL, NO_SPOOL, contender
from scap_eval.experiments.suite.journal import Journal
from scap_eval.formats.alerts import Alert
from scap_eval.formats.flows import Flow
from scap_eval.formats.rules import Rules
from scap_eval.replay import Replay
from scap_eval.report.page import write_page
from scap_eval.rig.edge import MOST_RUNS, STEP, find_edge
from scap_eval.rig.limit import Limit
from scap_eval.scoring.calm import make_calm
from scap_eval.suricata import Suricata

ENGINE = Suricata(Path("suricata"), [Path("a.rules")])
CALM = make_calm(None, [Alert(1, Flow(6, "198.18.0.1", 2000, "198.19.0.1", 80))], Rules())


def searched(outcome, start=1, repeats=3, known=None):
    tried = []

    def attempt(load, earlier):
        assert earlier <= tried.count(load) + len((known or {}).get(load, ()))
        tried.append(load)
        return outcome(load, earlier)

    return find_edge(attempt, start, 0.5, repeats, known), tried


@pytest.mark.parametrize("edge", [0.6, 1, 1.3, 4, 12])
def test_the_edge_is_bracketed_within_a_step_and_only_its_sides_are_repeated(edge):
    found, tried = searched(lambda load, _: load <= edge)
    assert found.held <= edge < found.failed <= found.held * STEP * 1.02
    assert found.confirmed and not found.out_of_reach
    assert {load for load in tried if tried.count(load) > 1} == {found.held, found.failed}


def test_a_good_start_takes_four_runs_and_a_single_repeat_two():
    assert searched(lambda load, _: load <= 5, start=5)[1] == [5, 5.5, 5, 5.5]
    assert searched(lambda load, _: load <= 5, start=5, repeats=1)[1] == [5, 5.5]


@pytest.mark.parametrize("fluke", [1.1, 1.21, 1.33])
def test_one_run_that_goes_the_wrong_way_is_outvoted(fluke):
    found, _ = searched(lambda load, earlier: (load <= 1.25) != (load == fluke and not earlier))
    assert (found.held, found.failed, found.confirmed) == (1.21, 1.33, True)


def test_known_runs_are_not_made_again():
    known = {1: [True] * 3, 2: [True, False, True], 5: [False] * 3}
    found, tried = searched(lambda load, _: load <= 3, start=2, known=known)
    assert found.held <= 3 < found.failed and all(2 < load < 5 for load in tried)


def test_a_search_names_what_ended_it():
    found, _ = searched(lambda load, _: True if load < 3 else None)
    assert (found.failed, found.out_of_reach) == (None, True) and 3 / STEP <= found.held < 3
    assert searched(lambda *_: False)[0] == (None, 0.5, False, True)
    assert searched(lambda *_: None)[0][:3] == (None, None, True)
    found, tried = searched(lambda *_: True)
    assert (found.failed, found.confirmed, len(tried)) == (None, False, MOST_RUNS)


class Sensor:
    """Stands for a bench. Its L falls by more than the slowing, as a real one's may."""

    trace = SimpleNamespace(size=330 * MIB)

    def __init__(self, full_speed, behaviour=None, top=4000):
        self.full_speed, self.behaviour, self.top = full_speed, behaviour, top

    def true_limit(self, engine):
        return self.full_speed / engine.slow * (1 if engine.slow == 1 else 0.95)

    def limit(self, engine, *_):
        return Limit(self.true_limit(engine), 1.05 * self.true_limit(engine), [])

    def is_sustained(self, _):
        return True

    def replay(self, engine, mbps):
        return Run(engine, None, 100, Replay(mbps, min(mbps, self.top), 100, 100, 1, 0, 1, 0))

    def record(self, run, _):
        engine = run.engine
        load = round(run.replay.target_mbps / self.true_limit(engine), 2)
        alerts, dns, dropped, spool = self.behaviour(engine.title, load)

        def tally(share):
            return {"expected": 100, "found": 100 * share, "share": share, "false": 0}

        rows = {"all": {"alerts": tally(alerts)}, "generated": {"ja3": tally(alerts)}, "real": {}}
        return {
            "variant": engine.title,
            "capture": engine.capture,
            "invalid": run.replay.shortfall(),
            "memory": engine.memory,
            "sent": 100,
            "dropped": 100 * dropped,
            "drop_share": dropped,
            "spool_bytes": spool * engine.memory,
            "score": {"all": {"share": alerts}, "unexpected": []},
            "coverage": {"rows": rows | {"severity": {}, "log": {"dns": tally(dns)}}}
            | {"has_logs": True},
        }


@pytest.fixture
def make_lab(tmp_path, monkeypatch):
    def make(sensor, **given):
        calm = {"calm": CALM, "estimate": 0.7 * sensor.full_speed, "rules_failed": 0}
        monkeypatch.setattr(lab, "stored_calm", lambda *_: calm)
        monkeypatch.setattr(lab, "measure_top", lambda *_: {"mbps": sensor.top})
        monkeypatch.setattr(lab.Lab, "bench", lambda *_: sensor)
        options = dict.fromkeys(("quick", "repeats", "memory", "fresh", "only", "limit", "slow"))
        return lab.Lab(Namespace(**options | given), [ENGINE], Journal(tmp_path, str(given)))

    return make


@pytest.mark.parametrize(
    ("full_speed", "highest", "slow"), [(80, 10, 1), (280, 10, 1), (1000, 5, 2), (1000, 10, 4)]
)
def test_the_slowing_is_the_least_and_l_is_found_at_it(make_lab, full_speed, highest, slow):
    sensor = Sensor(full_speed)
    subject = make_lab(sensor).subject(ENGINE, highest_load=highest)
    assert (subject.engine.slow, subject.limit_mbps) == (slow, sensor.true_limit(subject.engine))
    assert subject.can_reach(highest)


def test_a_given_slowing_and_limit_are_taken(make_lab):
    subject = make_lab(Sensor(1000), slow=5).subject(ENGINE)
    assert (subject.engine.slow, subject.limit_mbps) == (5, 190)
    subject = make_lab(Sensor(1000), limit=123).subject(ENGINE)
    assert (subject.engine.slow, subject.limit_mbps) == (1, 123)


def behaviour(variant, load):
    """Without a spool it meets every target, and with one it misses each."""
    through = min(1, (1.3 if variant == "tuned" else 1) / load)
    if variant == FULL_SPOOL:
        return min(1, 1.7 / load), through / 2, 0.04, 0.9 if load > 2 else 0.5
    return (
        (min(1, 7 / load), 1, 1 - through, 0)
        if "scap" in variant
        else (through,) * 2 + (1 - through, 0)
    )


def test_each_target_is_judged_for_each_capture_and_class(make_lab, tmp_path):
    own = make_lab(Sensor(1000, behaviour))
    part = measure_coverage(own, subjects_for(own, ENGINE, LOADS), VARIANTS, search=True)
    targets, classes, *by_load = part["tables"]
    assert [row[2:] for row in targets] == [
        ["tuned", NO_SPOOL, FULL_SPOOL],
        ["met at 2, 5, 10 L", "met at 2, 5, 10 L", "NOT MET at 2, 5, 10 L"],
        ["NOT MET at 2 L", "met at 2 L", "NOT MET at 2 L"],
        ["1.24 L", "6.91 L", "1.65 L"],
        ["-", "met: 5.6", "NOT MET: 1.3"],
        ["met at 0.8, 1 L", "met at 0.8, 1 L", "NOT MET at 0.8, 1 L"],
    ]
    assert [(row[0], row[-1]) for row in classes[2:]] == [
        ("generated: ja3", "1: met; 2: NOT MET"),
        ("log: dns", "1: NOT MET at 2, 5, 10 L"),
    ]
    assert len(by_load) == len(LOADS) and len(part["runs"]) == 3 * len(LOADS) * len(VARIANTS)
    assert "spool did NOT fill in 3 of 9 runs under overload, at 2 L" in part["finding"]
    assert "For 0.8, 1, 2 L, L is 1000 Mbit/s." in part["notes"]
    assert "For 5, 10 L, L is 238 Mbit/s with the core slowed 4 times." in part["notes"]
    assert [(one["load"], one["slow"]) for one in part["coverage"]][2:4] == [(2, 1), (5, 4)]
    write_page(tmp_path / "page.html", "", {"about": [], "sections": [part]})
    assert "TRAILS" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("given", "named"), [(None, "a.rules"), ([Path("b.rules")], "b.rules")])
def test_coverage_takes_its_own_rules_if_it_is_given_any(make_lab, monkeypatch, given, named):
    monkeypatch.setattr(coverage, "with_class_rules", lambda _, engine: engine)
    own = make_lab(Sensor(1000, behaviour), coverage_rules=given, test_data=Path("absent"))
    (part,) = coverage.coverage(own)
    assert any(f"The rules are {named}." in note for note in part["notes"])
    assert own.engines[0].rules == ENGINE.rules


def test_a_target_without_its_runs_is_not_called_met(make_lab):
    own = make_lab(Sensor(1000, behaviour), limit=1000)
    subjects = subjects_for(own, ENGINE, [3, 10])
    part = measure_coverage(own, subjects, ["stock", NO_SPOOL], search=False)
    assert [row[-1] for row in part["tables"][0][1:]] == [
        "met at 3 L",
        *["not measured"] * 2,
        "-",
        "not measured",
    ]
    assert "no valid run at 10 L" in part["finding"]


def test_capacity_slows_the_core_further_when_the_replayer_is_the_bound(make_lab):
    def strong(variant, load):
        return (float(load <= 19), 1, 0, 0) if variant == NO_SPOOL else behaviour(variant, load)

    (part,) = capacity.capacity(make_lab(Sensor(1000, strong)))
    (edge,) = (run for run in part["runs"] if run["variant"] == NO_SPOOL)
    assert edge["held"] <= 19 < edge["failed"] and edge["slow"] > 4
    assert "target of 5 L is met" in part["finding"] and "5 L is NOT MET" in part["finding"]


def test_scap_has_its_defaults_but_for_the_size_of_the_spool():
    stock = replace(ENGINE, scap_options=["spool-size=1G"])
    assert contender(stock, NO_SPOOL).scap_options == ["spool-size=0"]
    assert contender(stock, FULL_SPOOL).scap_options == [f"spool-size={32 * MIB}"]
