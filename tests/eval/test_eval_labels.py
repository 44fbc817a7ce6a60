import json

import pytest
from eval_samples import LABEL, write_jsonl

from scap_eval.errors import EvalError
from scap_eval.formats.alerts import NO_FLOW, Alert
from scap_eval.formats.flows import Flow
from scap_eval.formats.labels import labels_from_alerts, read_labels, write_labels

FLOW = Flow(17, "198.18.0.1", 2000, "198.19.0.1", 7777)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_boms_crlf_and_blank_lines(tmp_path, encoding):
    lines = [json.dumps(LABEL), "", "  ", json.dumps(LABEL | {"proto": "UDP", "src_port": "2000"})]
    path = tmp_path / "labels.jsonl"
    path.write_bytes("\r\n".join(lines).encode(encoding))
    assert [label.flow for label in read_labels(path)] == [FLOW, FLOW]


def test_icmp_needs_no_ports(tmp_path):
    record = {"sid": 1, "proto": "icmp", "src_ip": "198.18.0.1", "dst_ip": "198.19.0.1"}
    (label,) = read_labels(write_jsonl(tmp_path / "labels.jsonl", [record]))
    assert label.flow == Flow(1, "198.18.0.1", 0, "198.19.0.1", 0)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (LABEL | {"version": 2}, "version 2 is newer"),
        (LABEL | {"sid": None}, "missing field 'sid'"),
        (LABEL | {"sid": True}, "'sid' must be a whole number"),
        (LABEL | {"dst_port": None}, "missing field 'dst_port'"),
        (LABEL | {"dst_port": 70000}, "'dst_port' must be 0 to 65535"),
        (LABEL | {"src_ip": "198.18.0"}, "198.18.0"),
        (LABEL | {"proto": "pigeon"}, "'proto' must be"),
        (LABEL | {"position": "middle"}, "'position' must be head or tail"),
        (LABEL | {"time": float("nan")}, "'time' must be"),
        (LABEL | {"time": 1700000000500}, "must be in seconds"),
        (LABEL | {"sid": 1.5}, "'sid' must be a whole number"),
        (LABEL | {"offset": -1}, "'offset' must be"),
        ([LABEL], "must be a JSON object"),
    ],
)
def test_bad_labels_name_file_line_and_cause(tmp_path, record, cause):
    with pytest.raises(EvalError, match=f"labels.jsonl:2: .*{cause}"):
        read_labels(write_jsonl(tmp_path / "labels.jsonl", [LABEL, record]))


def test_whole_numbers_may_have_a_point(tmp_path):
    (label,) = read_labels(write_jsonl(tmp_path / "a.jsonl", [LABEL | {"src_port": 2000.0}]))
    assert label.flow == FLOW and type(label.flow.src_port) is int


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps([LABEL], indent=2), "a JSON array"),
        (f"# mine\n{json.dumps(LABEL)}", ":1: not JSON"),
    ],
)
def test_what_is_nearly_json_lines_is_named(tmp_path, text, cause):
    (tmp_path / "labels.jsonl").write_text(text)
    with pytest.raises(EvalError, match=cause):
        read_labels(tmp_path / "labels.jsonl")


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(EvalError, match="no labels"):
        read_labels(write_jsonl(tmp_path / "labels.jsonl", []))


def test_calm_run_labels_start_at_the_client_and_read_back(tmp_path):
    reply = Alert(5, FLOW.reversed(), "marker", "to_client", 12.5)
    labels = labels_from_alerts([reply, Alert(5, FLOW), Alert(6, NO_FLOW)])
    assert [(label.sid, label.flow, label.origin) for label in labels] == [(5, FLOW, "calm-run")]
    write_labels(tmp_path / "labels.jsonl", labels)
    assert read_labels(tmp_path / "labels.jsonl") == labels
