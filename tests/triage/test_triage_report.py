"""scapctl rules, and with it the reading of rule files as people save them."""

import gzip
import json
import os
from collections import Counter

import pytest

from support.paths import ROOT, SHARED
from support.skips import NO_OUTSIDE_DATA

RULES = """\
# Local rules
alert tcp any any -> any 80 (msg:"plain"; content:"zq-4711|00 3b|Q"; sid:1;)

alert http any any -> any any (msg:"café"; \\
    http.uri; content:"/ZQ-4711.cgi"; \\
    nocase; sid:2;)
#alert tcp any any -> any any (msg:"off"; content:"zq-4711-off"; sid:3;)
alert tcp any any -> any any (msg:"regex"; pcre:"/a+b/"; sid:4;)
pass tcp any any -> any any (msg:"trusted"; content:"zq-4711-pass"; sid:5;)
"""
FOUND = [
    (1, "covered", "on-wire", "zq-4711|00 3b|Q", False),
    (2, "partly", "uri", "/zq-4711.cgi", True),
    (4, "uncovered", "pcre", None, False),
    (5, "covered", "on-wire", "zq-4711-pass", False),
]


def rule(sid, options='content:"zq-4711";'):
    return f"alert tcp any any -> any any ({options} sid:{sid};)\n"


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def verdicts(done):
    return [
        (r["sid"], r["coverage"], r["reason"], r["literal"], r["nocase"]) for r in records(done)
    ]


def sids(done):
    return [record["sid"] for record in records(done)]


def test_the_three_forms_agree(scapctl, tmp_path):
    (tmp_path / "a.rules").write_text(RULES)
    summary = scapctl("a.rules").stdout
    assert summary.startswith("4 rules in 1 file\n\nCovered: 2 (50.0%)\n")
    assert "1  pcre            only a regular expression has to match" in summary
    assert scapctl("--each", "a.rules").stdout.splitlines()[:3] == [
        'a.rules:2: [1:1] covered (on-wire) by "zq-4711|00 3b|Q", protection literal: "plain"',
        'a.rules:4: [1:2] partly (uri) by "/zq-4711.cgi" nocase, protection literal'
        ' (http-header): "café"',
        'a.rules:8: [1:4] uncovered (pcre), protection heads: "regex"',
    ]
    assert verdicts(scapctl("a.rules", "--json")) == FOUND


def test_a_companion_is_shown(scapctl, tmp_path):
    (tmp_path / "a.rules").write_text(rule(1, 'content:"jokers"; content:"Wxyz"; nocase;'))
    assert 'by "jokers" with "wxyz" nocase' in scapctl("--each", "a.rules").stdout
    assert records(scapctl("--json", "a.rules"))[0]["companion"] == "wxyz"


SAVED_AS = {
    "crlf": RULES.replace("\n", "\r\n").encode(),
    "cr": RULES.replace("\n", "\r").encode(),
    "crlf-twice": RULES.replace("\n", "\r\r\n").encode(),
    "bom": RULES.encode("utf-8-sig"),
    "latin-1": RULES.encode("latin-1"),
    "no-last-newline": RULES.rstrip().encode(),
    "trailing-spaces": RULES.replace("\n", " \t\n").encode(),
    "indented": RULES.replace("\n", "\n\t").encode(),
    "tabs": RULES.replace(" any", "\tany").replace("; ", ";\t").encode(),
    "blank-lines": RULES.replace("\n", "\n\n").encode(),
    "comment-inside": RULES.replace("\\\n", "\\\n  # depth:5; \\\n").encode(),
    "comment-after": RULES.replace(";)", ";)  # why (not)").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_of_saving_makes_no_difference(scapctl, tmp_path, form):
    (tmp_path / "a.rules").write_bytes(SAVED_AS[form])
    done = scapctl("--json", "a.rules")
    assert verdicts(done) == FOUND
    assert records(done)[1]["msg"] == "café"
    if form not in ("blank-lines", "comment-inside"):
        assert [record["line"] for record in records(done)] == [2, 4, 8, 9]


def test_what_cannot_be_read_is_named_and_the_rest_reported(scapctl, tmp_path):
    (tmp_path / "wide.rules").write_text(RULES, encoding="utf-16")
    (tmp_path / "packed.gz").write_bytes(gzip.compress(RULES.encode()))
    (tmp_path / "good.rules").write_text(rule(1))
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    names = ["wide.rules", "packed.gz", "pipe", "gone.rules", "empty", "good.rules"]
    done = scapctl("--json", *names, status=1)
    assert sids(done) == [1]
    assert [line.split(" in ", 1)[1] for line in done.stderr.splitlines()] == [
        "wide.rules: it is not plain text; unpack it, or save it as UTF-8",
        "packed.gz: it is not plain text; unpack it, or save it as UTF-8",
        "pipe: it is not a regular file",
        "gone.rules: No such file or directory",
        "empty/*.rules: No such file or directory",
    ]


def test_bad_rules_are_named_by_file_and_line(scapctl, tmp_path):
    too_long = rule(2, f'content:"{"a" * 70000}"; \\\n nocase;')
    text = rule(1) + too_long + rule(3, 'content:"a\0b";') + rule(4, 'content:"|4|";') * 50
    (tmp_path / "a.rules").write_text(text + rule(5))
    done = scapctl("a.rules", status=1)
    complaints = done.stderr.splitlines()
    assert complaints[:3] == [
        "scapctl: a.rules:2: it is longer than 64 KiB",
        "scapctl: a.rules:4: it holds a zero byte",
        "scapctl: a.rules:5: a content has an odd number of hex digits",
    ]
    assert len(complaints) == 21
    assert "Covered: 2 " in done.stdout and "Not parsed: 52 " in done.stdout
    assert scapctl("--each", "a.rules", status=1).stdout.count("unparsed") == 52


def test_the_number_of_rules_is_bounded(scapctl, tmp_path):
    (tmp_path / "a.rules").write_text("alert ()\n" * 250_005)
    done = scapctl("a.rules", status=1)
    assert "a.rules:250001: this rule and all after it are left out" in done.stderr
    assert done.stdout.startswith("250000 rules")


def test_directories_and_globs_give_each_file_once(scapctl, tmp_path):
    (tmp_path / "d").mkdir()
    for sid, name in enumerate(["d/a.rules", "d/b.rules", "d/b.rules.bak", "c[1].rules"], 1):
        (tmp_path / name).write_text(rule(sid))
    assert sids(scapctl("--json", "d", "d/a.rules", "c[1].rules", "/dev/null")) == [1, 2, 4]
    assert sids(scapctl("--json", "d/b*")) == [2, 3]


def test_snorts_configuration_is_followed(scapctl, tmp_path):
    (tmp_path / "etc/rules").mkdir(parents=True)
    (tmp_path / "etc/rules/a.rules").write_text(rule(1) + "include snort.conf\n")
    (tmp_path / "etc/rules/b.rules").write_text(rule(3))
    (tmp_path / "etc/vlan.conf").write_text(rule(4))
    (tmp_path / "etc/snort.conf").write_text(
        (ROOT / "rules/snort.conf").read_text()
        + "var RULE_PATH old\nvar RULE_PATH rules\ninclude $RULE_PATH/a.rules\n"
        + "ruletype red\n{\n type alert\n output alert_fast\n}\n"
        + rule(2).replace("alert", "red")
        + "include $(OTHER:-rules)/b.rules\nconfig binding: vlan.conf vlan 7\n"
    )
    assert sids(scapctl("--json", "etc/snort.conf")) == [1, 2, 3, 4]


def test_a_bound_policy_has_variables_of_its_own(scapctl, tmp_path):
    for sid, name in enumerate(["main", "vlan"], 1):
        (tmp_path / name).mkdir()
        (tmp_path / name / "local.rules").write_text(rule(sid))
    include = "include $RULES/local.rules\n"
    (tmp_path / "vlan.conf").write_text("var RULES vlan\n" + include)
    binding = "config binding: vlan.conf vlan 10\n"
    (tmp_path / "snort.conf").write_text("var RULES main\n" + binding + include)
    assert sids(scapctl("--json", "snort.conf")) == [1, 2]


def test_a_semicolon_begins_a_comment_unless_it_ends_an_option(scapctl, tmp_path):
    (tmp_path / "a.rules").write_text(
        "; an old comment \\\n"
        'alert tcp any any -> any any (content:"zq-4711"; \\\n'
        '  ; content:"a-literal-that-was-taken-out"; \\\n'
        "  sid:1;)\n"
        'alert tcp any any -> any any (content:"zq-4712" \\\n'
        "  ; sid:2;)\n"
    )
    found = records(scapctl("--json", "a.rules"))
    assert [(one["sid"], one["literal"]) for one in found] == [(1, "zq-4711"), (2, "zq-4712")]


def test_rule_text_stays_text(scapctl, tmp_path):
    name = "a\x1b[2J\n.rules"
    options = b'msg:"\x1b]0\\;x\x07 \xc2\x9b \x9b \\" \xe2\x80\xa8"; content:"zq\x1b[2J\\"4711";'
    (tmp_path / name).write_bytes(b"alert tcp any any -> any any (" + options + b")\nbad\x1b\n")
    for form in ([], ["--each"], ["--json"]):
        done = scapctl(*form, name, status=1)
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    first = records(done)[0]
    assert (first["file"], first["literal"]) == (name, "zq|1b|[2J|22|4711")
    assert first["msg"] == '\x1b]0;x\x07 \x9b \x9b " \u2028'


@pytest.mark.parametrize("arguments", [[], ["--json"], ["--all", "a.rules"]])
def test_misuse_prints_the_usage(scapctl, arguments):
    assert "usage:" in scapctl(*arguments, status=2).stderr


@pytest.mark.parametrize("engine", ["snort", "suricata"])
def test_each_of_the_projects_markers_is_a_literal(scapctl, engine):
    found = records(scapctl("--json", ROOT / f"rules/{engine}.rules"))
    assert found and all(str(record["sid"]) in record["literal"] for record in found)


@pytest.mark.parametrize("engine", ["snort", "suricata"])
def test_a_public_rule_set_is_understood(scapctl, tmp_path, engine):
    packed = SHARED / f"rules/et-open-{engine}.rules.gz"
    if not packed.exists():
        pytest.skip(NO_OUTSIDE_DATA)
    text = gzip.decompress(packed.read_bytes())
    (tmp_path / "et.rules").write_bytes(text)
    found = records(scapctl("--json", "et.rules"))
    reasons = Counter(record["reason"] for record in found)
    assert len(found) == sum(line.startswith(b"alert") for line in text.splitlines())
    assert reasons["syntax"] == reasons["unknown-buffer"] == 0
    assert sum(bool(record["literal"]) for record in found) > 0.9 * len(found)
