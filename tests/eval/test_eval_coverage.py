"""Scores by class, severity and kind of log, on made-up alerts and records."""

import json

import pytest
from eval_samples import write_jsonl

from scap_eval.formats.alerts import Alert, parse_fast, read_eve
from scap_eval.formats.flows import Flow
from scap_eval.formats.labels import Label, read_labels, write_labels
from scap_eval.formats.logs import add_record
from scap_eval.formats.rules import Rules
from scap_eval.report.coverage import coverage_table, percent, print_coverage
from scap_eval.scoring.calm import calm_from_record, calm_to_record, confirmed, make_calm
from scap_eval.scoring.comparison import compare_coverage
from scap_eval.scoring.coverage import coverage
from scap_eval.scoring.matching import score

FLOW = Flow(6, "198.18.0.1", 2000, "198.19.0.1", 80)
OTHER_PORT, OTHER_HOST = FLOW._replace(src_port=2001), FLOW._replace(src_ip="198.18.0.2")
HTTP, BY_SOURCE, BY_DESTINATION, GENERATED = 1, 2, 3, 9
LABELS = [Label(GENERATED, FLOW, origin="generated", rule_class="ja3")]
PAGE = {"hostname": "example.com", "url": "/", "http_method": "GET", "status": 200}


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "a.rules").write_text(
        'alert http any any -> any any (content:"a"; sid:1;)\n'
        "alert tcp any any -> any any (threshold:type both,track by_src,count 5; sid:2;)\n"
        "alert tcp any any -> any any (threshold:type both,track by_dst,count 5; sid:3;)\n"
    )
    return Rules([tmp_path / "a.rules"])


def event(kind, details, flow=FLOW):
    ends = dict(zip(("proto", "src_ip", "src_port", "dest_ip", "dest_port"), flow, strict=True))
    return {"event_type": kind, **ends, kind: details}


def logs(*events):
    result = {}
    for one in events:
        add_record(result, one)
    return result


def counts(record):
    return {
        f"{group} {name}": (tally["expected"], tally["found"], tally["false"])
        for group, rows in record["rows"].items()
        for name, tally in rows.items()
    }


def test_alerts_go_by_class_and_severity_with_false_ones_beside_them(rules):
    ours, theirs = Alert(GENERATED, FLOW, severity=1), Alert(HTTP, FLOW, "a page", severity=3)
    calm = make_calm(LABELS, [ours, theirs, theirs, Alert(HTTP, OTHER_PORT, severity=3)], rules)
    stray = Alert(77, FLOW, severity=2)
    record = coverage(calm, [ours, theirs, stray, stray], rules, None)
    assert counts(record) == {
        "all alerts": (3, 2, 1),
        "generated ja3": (1, 1, 0),
        "real http": (2, 1, 0),
        "real unknown": (0, 0, 1),
        "severity 1": (1, 1, 0),
        "severity 2": (0, 0, 1),
        "severity 3": (2, 1, 0),
    }
    assert [(rule["sid"], rule["missed"]) for rule in record["missed_rules"]] == [(HTTP, 1)]
    assert [alert["sid"] for alert in record["false_alerts"]] == [77]
    assert not record["has_logs"]


def test_an_alert_on_a_decoy_is_false_and_goes_with_the_generated_attacks(tmp_path):
    (tmp_path / "a.rules").write_text(
        "alert ip any any -> any any (metadata:scap_class decoy;sid:8;)"
    )
    rules = Rules([tmp_path / "a.rules"])
    record = coverage(make_calm(LABELS, [], rules), [Alert(8, FLOW)], rules, None)
    assert counts(record)["generated decoy"] == (0, 0, 1)


def test_a_labelled_attack_that_the_calm_run_misses_is_no_false_alert(rules):
    calm = make_calm(LABELS, [], rules)
    assert counts(coverage(calm, [Alert(GENERATED, FLOW)], rules, None)) == {
        "all alerts": (0, 0, 0)
    }


def test_any_alert_from_its_source_finds_a_label_that_says_so(tmp_path):
    write_labels(tmp_path / "labels", [Label(5, FLOW, match="source", rule_class="scan")])
    assert json.loads((tmp_path / "labels").read_text())["class"] == "scan"
    labels = read_labels(tmp_path / "labels")
    result = score(labels, [Alert(5, OTHER_PORT._replace(dst_ip="198.19.0.7"))])
    assert (result.found, result.unexpected) == ({0}, [])
    strays = [Alert(5, OTHER_HOST), Alert(5, FLOW.reversed()), Alert(6, FLOW)]
    result = score(labels, strays)
    assert (result.found, result.unexpected) == (set(), strays)


def test_a_table_of_labels_has_classes_and_matches_too(tmp_path):
    (tmp_path / "a.csv").write_text(
        "sid,proto,src_ip,dst_ip,Class,Match\r\n5,icmp,198.18.0.1,198.19.0.1,scan,Source\r\n"
    )
    (label,) = read_labels(tmp_path / "a.csv")
    assert (label.rule_class, label.match) == ("scan", "source")


@pytest.mark.parametrize("labels", [None, LABELS])
def test_an_unlabelled_threshold_counts_once_for_what_it_tracks(rules, labels):
    first = [Alert(BY_SOURCE, FLOW, direction="to_client"), Alert(BY_SOURCE, OTHER_PORT)]
    calm = make_calm(labels, [*first, Alert(BY_DESTINATION, FLOW)], rules)
    later = [Alert(BY_SOURCE, FLOW._replace(src_port=9)), Alert(BY_DESTINATION, OTHER_HOST)]
    later += [Alert(BY_SOURCE, OTHER_HOST._replace(src_port=port)) for port in (1, 2)]
    assert counts(coverage(calm, later, rules, None))["real scan"] == (2, 2, 1)


def test_what_depends_on_the_pace_is_neither_missed_nor_false(rules):
    steady, slow, fast = Alert(HTTP, FLOW), Alert(BY_SOURCE, FLOW), Alert(BY_SOURCE, OTHER_HOST)
    pages = [event("http", PAGE, flow) for flow in (FLOW, OTHER_PORT, OTHER_HOST)]
    calm = make_calm(None, [steady, slow], rules, logs(*pages[:2]))
    calm = confirmed(calm, [steady, fast], rules, logs(pages[0], pages[2]))
    stored = calm_from_record(json.loads(json.dumps(calm_to_record(calm))))
    assert stored == calm and (calm.unsteady, calm.found) == (2, {0})
    for alerts, written in (([steady], pages[:1]), ([steady, slow, fast], pages)):
        result = counts(coverage(calm, alerts, rules, logs(*written)))
        assert result["all alerts"] == result["log http"] == (1, 1, 0)


FILE = {"filename": "/a", "state": "CLOSED", "size": 900, "gaps": False}
ANSWER = {"type": "response", "id": 7, "queries": [{"rrname": "example.com"}], "answers": [1]}


@pytest.mark.parametrize(
    ("kind", "whole", "harmless", "damage"),
    [
        ("http", PAGE, {"length": 5}, {"url": "/libhtp::request_uri_not_seen"}),
        ("http", PAGE, {}, {"status": None}),
        ("tls", {"sni": "example.com", "version": "TLS 1.3"}, {}, {"version": "UNDETERMINED"}),
        ("dns", ANSWER, {"tx_id": 4}, {"answers": []}),
        ("fileinfo", FILE, {"tx_id": 4}, {"size": 100}),
        ("fileinfo", FILE | {"state": "TRUNCATED"}, {"size": 1000}, {"filename": "/b"}),
        ("smb", {"command": "READ", "status": "OK"}, {"id": 4}, {"status": None}),
        ("ssh", {"client": "a", "server": "b"}, {"tx_id": 4}, {"server": None}),
    ],
)
def test_a_record_counts_only_with_its_essential_content(rules, kind, whole, harmless, damage):
    calm = make_calm(None, [], rules, logs(event(kind, whole), event(kind, whole)))

    def tally(*events):
        return counts(coverage(calm, [], rules, logs(*events)))[f"log {kind}"]

    assert tally(event(kind, whole | harmless, FLOW.reversed())) == (2, 1, 0)
    assert tally(event(kind, whole | damage), event(kind, whole, OTHER_PORT)) == (2, 0, 2)
    assert tally(*[event(kind, whole)] * 3) == (2, 2, 1)


def test_a_flow_counts_once_and_only_the_right_way_round(rules):
    calm = make_calm(None, [], rules, logs(*[event("flow", {"age": age}) for age in (1, 2)]))
    for flow, expected in ((FLOW, (1, 1, 0)), (FLOW.reversed(), (1, 0, 1))):
        result = coverage(calm, [], rules, logs(event("flow", {}, flow)))
        assert counts(result)["log flow"] == expected


def test_one_pass_reads_alerts_logs_and_the_last_statistics(tmp_path):
    alert = event("alert", {"signature_id": 4, "severity": 2}) | {"http": PAGE}
    stats = [{"event_type": "stats", "stats": {"uptime": seconds}} for seconds in (1, 2)]
    odd = event("rdp", {"event_type": "alert"})
    others = [odd, event("x", 5), event("scap", {"version": 1, "type": "flow"})]
    path = write_jsonl(tmp_path / "eve.json", [stats[0], alert, *others, stats[1]])
    (found,), written, last = read_eve(path)
    assert (found.sid, found.severity, set(written), last) == (4, 2, {"rdp", "x"}, {"uptime": 2})


def test_a_message_cannot_pose_as_the_priority():
    line = "01/02-03:04:05.6  [**] [1:5:1] [Priority: 1] [**] [Priority: 3] {TCP} ::1:1 -> ::2:2"
    assert parse_fast(line).severity == 3


def run(variant, share, invalid=None, name="dns"):
    tally = {"expected": 100, "found": round(100 * share), "share": share, "false": 0}
    rows = {"all": {}, "generated": {}, "real": {}, "severity": {}, "log": {name: tally}}
    record = {"variant": variant, "capture": variant, "invalid": invalid}
    return record | {"coverage": {"rows": rows, "has_logs": True}}


@pytest.mark.parametrize(("best", "flagged"), [(0.49, ["scap"]), (0.5, [])])
def test_scap_is_flagged_where_it_trails_stock_beyond_the_spread(best, flagged, capsys):
    runs = [run("stock", share) for share in (0.5, 0.6, 0.7)] + [run("tuned", 0.1)]
    runs += [run("scap", share) for share in (0.3, 0.4, best)] + [run("scap", 1, "too slow")]
    comparison = compare_coverage(runs)
    assert [row["variant"] for row in comparison["trails"]] == flagged
    assert coverage_table(comparison)[1][:4] == ["log: dns", 100, "60.0% (50.0 to 70.0)", "10.0%"]
    print_coverage(comparison)
    printed = capsys.readouterr().out
    assert ("scap TRAILS stock in log: dns (40.0% to 60.0%)" in printed) == bool(flagged)


def test_a_name_from_the_log_stays_text(capsys):
    print_coverage(compare_coverage([run("scap", 1, name="\x1b[2J")]))
    assert "log: \\x1b[2J" in capsys.readouterr().out


def test_runs_of_the_first_release_have_nothing_to_compare():
    assert compare_coverage([{"variant": "scap", "capture": "scap", "invalid": None}]) is None


def test_a_miss_is_never_rounded_away():
    assert [percent(share) for share in (1, 0.99999, 0)] == ["100", "99.9", "0"]
