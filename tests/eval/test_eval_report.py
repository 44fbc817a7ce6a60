"""Sections, the page, the journal and the advice, on made-up runs."""

import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from scap_eval.experiments.assess import advice, missed_rules, remedies
from scap_eval.experiments.suite.discarding import compare
from scap_eval.experiments.suite.journal import Journal
from scap_eval.report.findings import PAGING
from scap_eval.report.page import write_page
from scap_eval.report.sections import found_percent, has_every_variant, plot, section, skipped

HOSTILE = '</td><script>alert("$x$")</script>\x1b[2J\u202e'


def run(variant, share, load=2, invalid=None, misses=()):
    score = {"all": {"share": share}, "misses": list(misses)}
    rules = [{"sid": miss["sid"], "message": miss["kind"], "missed": 1} for miss in misses]
    record = {"variant": variant, "load": load, "invalid": invalid, "score": score}
    return record | {"coverage": {"missed_rules": rules}}


def detection(runs, title="Detection"):
    return plot(title, runs, ("load", "load"), (found_percent, "found"))


def embedded(page, kind):
    return [base64.b64decode(data) for data in re.findall(f'"data:{kind};base64,([^"]*)"', page)]


def test_a_point_has_the_median_and_range_of_its_valid_runs():
    runs = [run("scap", share) for share in (0.5, 1, 0.75)]
    runs += [run("scap", 0, invalid="too slow"), run("stock", 0, invalid="too slow")]
    point = {"x": 2, "runs": 3, "median": 75, "min": 50, "max": 100}
    assert detection(runs)["series"] == {"scap": [point]}
    assert section("", "", runs)["invalid"] == ["scap: too slow (1)", "stock: too slow (1)"]


def test_the_page_stands_alone_and_text_stays_text(tmp_path):
    runs = [run(HOSTILE, 1), run("stock", 0.5), run("scap", 1, invalid=HOSTILE)]
    plots = [detection(runs, HOSTILE), detection([run("scap", 1, load=HOSTILE)]), detection([])]
    sections = [section(HOSTILE, HOSTILE, runs, plots, [[[HOSTILE], [HOSTILE]]], HOSTILE)]
    result = {"about": [[HOSTILE, HOSTILE]], "sections": [*sections, skipped("x", HOSTILE)]}
    write_page(tmp_path / "report.html", HOSTILE, result)
    page, tags = (tmp_path / "report.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert "script" not in {tag for tag, _ in tags} and page.replace("\n", "").isprintable()
    links = [values[key] for _, values in tags for key in ("src", "href") if key in values]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert [json.loads(raw) for raw in embedded(page, "application/json")] == [result]
    images = [ElementTree.fromstring(svg) for svg in embedded(page, r"image/svg\+xml")]
    assert len(images) == 2
    assert all('<script>alert("$x$")' in "".join(image.itertext()) for image in images)


def test_a_finding_says_where_scap_loses_and_ignores_incomplete_loads():
    runs = [run("tuned", 1, 2), run("scap", 0.995, 2), run("tuned", 0.5, 3), run("scap", 0.9, 3)]
    runs += [run("tuned", 0.1, 5), run("scap", 1, 5, invalid="too slow")]
    assert compare(runs, ["tuned", "scap"], [2, 3, 5]) == (
        "Attacks found at 3 L: tuned 50.0%, scap 90.0%. The highest load at which scap finds 99% "
        "is 2 L. Better than scap: tuned at 2 L."
    )


def test_the_journal_repeats_only_what_is_missing_invalid_or_of_another_set_up(tmp_path):
    measured = []

    def step(journal, key, invalid=None):
        return journal.step(key, lambda: measured.append(key) or {"invalid": invalid, "key": key})

    def interrupt():
        raise KeyboardInterrupt

    first = Journal(tmp_path, "one")
    step(first, "done")
    step(first, "invalid", "too slow")
    with pytest.raises(KeyboardInterrupt):
        first.step("interrupted", interrupt)
    measured.clear()
    again = Journal(tmp_path, "one")
    keys = ["done", "invalid", "interrupted"]
    assert [step(again, key)["key"] for key in keys] == keys
    step(Journal(tmp_path, "other"), "done")
    assert measured == ["invalid", "interrupted", "done"]


def test_renewing_measures_each_step_once_more_and_keeps_the_basis(tmp_path):
    numbers = iter(range(9))

    def both(journal):
        steps = ((journal.basis, "L"), (journal.step, "run"))
        return [step(key, lambda: {"n": next(numbers)})["n"] for step, key in steps]

    journal = Journal(tmp_path, "one")
    assert both(journal) == [0, 1]
    journal.renew()
    assert both(journal) == both(journal) == [0, 2]


def test_a_section_owns_up_to_extra_finds_and_to_a_capture_without_a_valid_run():
    lucky = run("scap", 1) | {"replay": {"core_cpu_seconds": 1, "seconds": 4}}
    lucky["score"]["all"]["extra"] = 3
    part = section("", "", [lucky, run("stock", 0.5), run("stock", 0, invalid="too slow")])
    assert "finds: scap 3." in part["notes"][0] and "25% to 25%" in part["notes"][1]
    assert has_every_variant(part)
    assert not has_every_variant(section("", "", [lucky, run("stock", 0, invalid="too slow")]))


def test_only_an_option_that_always_did_better_is_advised():
    miss = {"sid": 7, "kind": "a rule", "proto": 6, "dst_port": 25}
    runs = [run("scap", share, misses=[miss]) for share in (0.8, 0.9)] + [run(PAGING, 1)]
    assert remedies(runs)[-1] == 'never-cut="25"' and not remedies([run("scap", 1)])
    assert missed_rules(runs)["tables"][0][1] == [7, "a rule", "1", "0"]
    lucky = [run("head=64K", share) for share in (0.85, 1, 1)]
    assert "No option" in advice(runs, lucky, 100)["finding"]
    finding = advice(runs, [*lucky, run("head=4K", 0.95)], 100)["finding"]
    assert "Use head=4K" in finding and "716 MiB" in finding
