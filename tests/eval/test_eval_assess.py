"""What assess tells an operator, in the terminal and on the page alike, on made-up runs."""

from dataclasses import replace
from html.parser import HTMLParser

import pytest

from scap_eval.experiments.assess import describe
from scap_eval.report.assessment import print_assessment, write_assessment
from scap_eval.report.findings import PAGING, Assessment
from scap_eval.rig.limit import Limit

HOSTILE = "<script>alert(1)</script>\x1b[2J\u202e"
GROUPS = ("all", "generated", "real", "severity", "log")


def run(variant, load, share=1.0, missed=None, dns=None, false=0, seconds=30, shed=100, paged=0):
    """missed has the misses of each sid, out of 100."""
    ours = variant.startswith("scap")
    lost = shed if load > 1 else 0
    counters = {"shed": lost, "lost": 0, "paged": paged}
    account = {"counters": counters, "stats": counters}
    account |= {"counters_add_up": True, "seen_equals_sent": True}
    rows = {group: {} for group in GROUPS}
    rows["all"]["alerts"] = {"expected": 100, "share": share, "false": false}
    dns = share if dns is None else dns
    rows["log"]["dns"] = {"expected": 50, "found": int(50 * dns), "share": dns, "false": 0}
    rules = [
        {"sid": sid, "message": f"rule {sid} {HOSTILE}", "expected": 100, "missed": count}
        for sid, count in (missed or {}).items()
    ]
    return {
        **{"variant": variant, "capture": "scap" if ours else variant, "load": load},
        **{"invalid": None, "sent": 1000, "dropped": lost, "drop_share": lost / 1000},
        "rules_failed": 0,
        "replay": {"seconds": seconds, "core_cpu_seconds": 1},
        "score": {"all": {"share": share}, "misses": []},
        "coverage": {"rows": rows, "has_logs": True, "missed_rules": rules},
        "accounting": account if ours else None,
    }


def assessment(changes=None, **fields):
    """Without changes, nothing is wrong with it. They are for each variant at the highest load."""
    shares = {"stock": 0.4, "tuned": 0.5, "scap": 0.97, PAGING: 0.9996}
    runs = [run(variant, 1) for variant in shares]
    for variant, share in shares.items():
        runs.append(run(variant, 3, **{"share": share} | (changes or {}).get(variant, {})))
    sound = Assessment(
        engine="suricata",
        memory=32 << 20,
        slow=1,
        trace_bytes=400 << 20,
        limit_mbps=200,
        search=Limit(200, 215, []),
        labels=100,
        calm_found=100,
        unsteady=0,
        shares_core=False,
        runs=runs * 3,
        trials=[],
    )
    return replace(sound, **fields)


@pytest.fixture
def told(tmp_path, capsys):
    """The words of the page, once they are known to be those of the terminal."""

    def tell(assessed):
        result = describe(assessed) | {"about": [("Rules", HOSTILE)]}
        print_assessment(result)
        write_assessment(tmp_path / "page", result)
        terminal, texts, tags = capsys.readouterr().out, [], set()
        parser = HTMLParser()
        parser.handle_data = texts.append
        parser.handle_starttag = lambda tag, _: tags.add(tag)
        parser.feed((tmp_path / "page").read_text().partition("</h1>")[2])
        assert "script" not in tags and terminal.replace("\n", "").isprintable()
        page = " ".join(texts).split()
        printed = [word for word in terminal.split() if word.strip("-=*")]
        assert sorted(printed) == sorted(word for word in page if word.strip("-=*"))
        return " ".join(page)

    return tell


def caveats(assessed):
    return [one["text"] for one in describe(assessed)["findings"] if one["kind"] == "caveat"]


def test_the_page_opens_with_the_answer_and_defines_l(told):
    opening, _, rest = told(assessment()).partition("Caveats")
    assert opening.startswith("The answer At 600 Mbit/s")
    assert "finds 40.0% of the attacks" in opening and "With scap it finds 97.0%" in opening
    assert "99.9% while a spool" in opening  # a miss is never rounded away
    assert "log records, stock capture keeps 40.0% and scap 96.0%" in opening
    assert "keeps up with 200 Mbit/s" in opening and "for 3 times L" in opening
    assert "is called L: the highest rate at which it drops under 0.01%" in opening
    assert "log: dns" in rest
    assert caveats(assessment()) == []


def with_runs(change):
    return assessment(runs=[one | change(one) for one in assessment().runs])


@pytest.mark.parametrize(
    ("assessed", "words"),
    [
        (assessment(search=Limit(200, None, [])), "L is only a lower bound"),
        (assessment(search=Limit(200, 400, [])), "between 200 and 400 Mbit/s"),
        (assessment(search=None), "L was given, not measured"),
        (with_runs(lambda _: {"rules_failed": 12}), "12 rules did not load"),
        (assessment({"scap": {"seconds": 0.6}}), "The load of 3 L lasted only 0.6 s"),
        (assessment(trace_bytes=64 << 20), "only 2.0 times the 32 MiB of memory"),
        (assessment({PAGING: {"shed": 0, "paged": 9}}), "The spool absorbed the load of 3 L"),
        (assessment({PAGING: {"paged": 9}}), "The spool absorbed part of the load of 3 L"),
        (with_runs(lambda _: {"drop_share": 0.2}), "dropped 20.0% at 1 L"),
        (assessment({"stock": {"shed": 0}}), "Stock capture dropped nothing at 3 L"),
        (
            assessment({"stock": {"missed": {7: 4, 8: 9}}, "scap": {"missed": {7: 8, 8: 1}}}),
            "scap missed more than stock on 1 rule: sid 7",
        ),
        (
            assessment({PAGING: {"dns": 0.1}}),
            'At 3 L with a spool, scap trails stock in "log: dns" (10.0% against 40.0%)',
        ),
        (assessment({"scap": {"false": 2}}), "scap raised up to 2 false alerts in a run"),
        (assessment(calm_found=90), "10 of the 100 labelled attacks"),
        (assessment(unsteady=5), "5 alerts came in only one"),
        (assessment(shares_core=True), "one core"),
        (assessment(slow=4), "slowed 4 times"),
        (assessment(runs=assessment().runs[:8]), "single run"),
        (
            with_runs(
                lambda one: {
                    "accounting": (a := one["accounting"]) and a | {"counters_add_up": False}
                }
            ),
            "counters did not account for",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_caveat_comes_alone_and_before_the_figures(told, assessed, words):
    (caveat,) = caveats(assessed)
    assert words in caveat and words in told(assessed).partition("Detection by load")[0]


def test_a_bound_is_not_stated_as_the_limit(told):
    assert "keeps up with at least 200 Mbit/s" in told(assessment(search=Limit(200, None, [])))


def test_the_answer_owns_up_to_where_scap_does_worse(told):
    worse = assessment({"scap": {"share": 0.2, "missed": {7: 80}}})
    answer = told(worse).partition("Caveats")[0]
    assert "scap does worse than stock capture" in answer
    assert "does worse" not in told(assessment())


def test_a_rule_that_is_worse_at_a_lower_load_is_named_too(told):
    runs = [*assessment().runs, *[run("stock", 2), run("scap", 2, missed={9: 3})] * 3]
    assert "sid 9" in told(assessment(runs=runs)).partition("Detection by load")[0]


def test_the_answer_is_for_the_highest_load_that_has_a_result(told):
    failed = {"invalid": f"too slow {HOSTILE}", "load": 9}
    runs = [*assessment().runs, *({"variant": name} | failed for name in ("stock", "scap"))]
    text = told(assessment(runs=runs))
    assert text.startswith("The answer At 600 Mbit/s") and "no result for stock at 9 L" in text


def test_without_a_valid_run_there_is_no_answer(told):
    runs = [{"variant": name, "invalid": "too slow", "load": 2} for name in ("stock", "scap")]
    assert told(assessment(runs=runs)).startswith("The answer There is none")
