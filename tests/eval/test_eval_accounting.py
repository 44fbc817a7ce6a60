from dataclasses import replace

import pytest
from eval_samples import START, write_jsonl, write_pcap

from scap_eval.errors import EvalError
from scap_eval.formats.flows import Flow
from scap_eval.formats.labels import Label
from scap_eval.formats.ledger import Ledger, read_ledger, read_stats
from scap_eval.replay import Replay
from scap_eval.scoring.accounting import account, explain, send_time
from scap_eval.trace import Trace

FLOW = Flow(6, "198.18.0.1", 2000, "198.19.0.1", 80)
MISS = Label(1, FLOW, direction="to_client", offset=1500, length=10)
STATS = {
    "seen": 21,
    "delivered": 1,
    "filtered": 2,
    "bypassed": 3,
    "shed": 4,
    "lost": 5,
    "queued": 6,
}


def cut(flow=FLOW, direction="to_client", start=1000, end=2000):
    ranges = [{"direction": direction, "reason": "overload", "from": start, "to": end}]
    return {"version": 1, "type": "flow", "ranges": ranges} | flow._asdict()


@pytest.fixture
def ledger_of(tmp_path):
    return lambda *records: read_ledger(write_jsonl(tmp_path / "ledger.jsonl", records))


@pytest.mark.parametrize(
    ("offset", "reason"), [(990, None), (991, "overload"), (1999, "overload"), (2000, None)]
)
def test_a_miss_must_overlap_the_range(ledger_of, offset, reason):
    assert explain(replace(MISS, offset=offset), ledger_of(cut()), None) == reason


@pytest.mark.parametrize(
    "record",
    [
        cut(direction="to_server"),
        cut(flow=FLOW._replace(src_port=2001)),
        cut(flow=FLOW.reversed()),
        cut(start=1505, end=1505),
        cut() | {"dry_run": True},
        {"version": 1, "type": "from-a-later-release"},
    ],
)
def test_records_that_explain_nothing(ledger_of, record):
    assert explain(MISS, ledger_of(record), None) is None


def test_the_ledger_may_have_taken_the_server_for_the_client(ledger_of):
    assert explain(MISS, ledger_of(cut(FLOW.reversed(), "to_server")), None) == "overload"


def test_a_label_without_a_place_needs_only_the_flow(ledger_of):
    assert explain(Label(1, FLOW), ledger_of(cut()), None) == "overload"


def test_lost_ranges_are_compared_with_the_time_of_sending(tmp_path, ledger_of):
    # The third packet is two seconds into the trace, but nine tenths into its bytes.
    trace = Trace(write_pcap(tmp_path / "t.pcap", [bytes(800), bytes(100), bytes(100)]))
    sent = Replay(1, 1, 3, 3, 1000, start=5000, seconds=10, core_cpu_seconds=0)
    assert send_time(replace(MISS, time=START + 2), trace, sent) == 5009
    assert send_time(replace(MISS, time=START + 1), trace, sent) == 5008
    assert send_time(MISS, trace, sent) is None
    ledger = ledger_of({"version": 1, "type": "lost", "start": 5008.5, "end": 5009.5})
    assert [explain(MISS, ledger, time) for time in (5008, 5009, None)] == [None, "lost", None]


@pytest.mark.parametrize(
    ("change", "sent", "verdict"),
    [({}, 21, (True, True)), ({"shed": 5}, 21, (False, True)), ({}, 22, (True, False))],
)
def test_counter_checks(change, sent, verdict):
    result = account(STATS | change, Ledger(), sent, [MISS], lambda _: None)
    assert (result["counters_add_up"], result["seen_equals_sent"]) == verdict
    assert result["misses_unlisted"] == 1


def test_newer_formats_and_missing_counters_are_refused(tmp_path, ledger_of):
    with pytest.raises(EvalError, match="version 2 is newer"):
        ledger_of(cut() | {"version": 2})
    with pytest.raises(EvalError, match="missing field 'lost'"):
        read_stats(write_jsonl(tmp_path / "stats.json", [STATS | {"lost": None}]))


@pytest.mark.parametrize(
    ("rule_class", "at", "reason"),
    [
        ("address-list", 0, "overload"),
        ("scan", 0, "overload"),
        ("address-list", 212, None),
        ("http", 0, None),
    ],
)
def test_a_shed_syn_explains_only_rules_that_need_no_payload(ledger_of, rule_class, at, reason):
    label = Label(1, FLOW, direction="to_server", rule_class=rule_class)
    assert explain(label, ledger_of(cut(FLOW, "to_server", at, at)), None) == reason


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (cut(FLOW._replace(src_port=2001), "to_server", 0, 90), "overload"),
        (cut(FLOW, "to_server", 0, 90), "overload"),
        (cut(FLOW._replace(src_port=2001), "to_client", 0, 90), None),
        (cut(FLOW._replace(src_port=2001), "to_server", 0, 0), None),
        (cut(FLOW._replace(src_ip="198.18.0.2"), "to_server", 0, 90), None),
    ],
)
def test_a_count_by_source_needs_all_that_the_source_sent(ledger_of, record, reason):
    label = replace(MISS, direction="to_server", rule_class="threshold", match="source")
    assert explain(label, ledger_of(record), None) == reason
