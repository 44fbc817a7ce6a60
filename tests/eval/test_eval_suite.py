import json

import pytest

from scap_eval.cli import build_parser
from scap_eval.errors import EvalError
from scap_eval.experiments.suite.run import run_suite
from scap_eval.report.sections import section
from scap_eval.report.targets import targets_table


@pytest.mark.parametrize("error", [OSError("the disk is full"), ZeroDivisionError("a fault")])
def test_no_failure_of_one_experiment_costs_the_others(tmp_path, error):
    def broken(_):
        yield section("First", "done")
        raise error

    arguments = ["suite", "--out", str(tmp_path), "--suricata-rules", __file__]
    experiments = {"broken": broken, "sound": lambda _: iter([section("Later", "done")])}
    with pytest.raises(EvalError, match="these experiments failed: broken"):
        run_suite(build_parser().parse_args(arguments), experiments, [], {})
    first, failed, later = json.loads((tmp_path / "results.json").read_text())["sections"]
    assert (first["title"], later["title"]) == ("First", "Later")
    assert str(error) in failed["skipped"]


@pytest.mark.parametrize(
    ("ours", "tuned", "verdict"),
    [
        ((6, 6.6), (2, 2.2), "met: 3.0"),
        ((4, 4.4), (2, 2.2), "NOT MET: 2.0"),
        ((4, None), (2, 2.2), "undecided: over 2.0"),
        ((6, None), (2, 2.2), "met: over 3.0"),
        ((6, 6.6), (2, None), "undecided: under 3.0"),
        ((4, 4.4), (2, None), "NOT MET: under 2.0"),
        ((6, None), (2, None), "undecided"),
    ],
)
def test_a_mere_bound_decides_only_what_it_can(ours, tuned, verdict):
    def verdicts(held, failed):
        edge = {"held": held, "failed": failed, "out_of_reach": not failed, "confirmed": True}
        targets = ("never_worse", "full_coverage", "nothing_shed")
        return {target: {"met": None} for target in targets} | {"highest": edge}

    assert targets_table({"tuned": verdicts(*tuned), "scap": verdicts(*ours)})[4][2] == verdict
