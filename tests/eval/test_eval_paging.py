"""The logic of the burst, paging and pcre experiments, without an engine."""

from threading import Event
from types import SimpleNamespace

import pytest
from eval_samples import LABEL, write_jsonl, write_pcap

from scap_eval.engines import runs
from scap_eval.engines.watch import AlertLog
from scap_eval.errors import EvalError
from scap_eval.experiments.burst import drain_seconds, split
from scap_eval.experiments.paging_rate import Trial
from scap_eval.experiments.pcre import OFFENCES_TO_MARK, Attack, shapes
from scap_eval.formats.alerts import Alert
from scap_eval.formats.flows import parse_flow
from scap_eval.formats.labels import Label
from scap_eval.formats.ledger import Mark, read_ledger
from scap_eval.rig.search import search
from scap_eval.scoring.accounting import explain
from scap_eval.scoring.latency import alert_delays, marking, promptness
from scap_eval.trace import Trace
from scap_traces import crafted

FLOW = parse_flow(LABEL)


def test_the_ledger_tells_waiting_from_loss(tmp_path):
    deferred = {"reason": "source", "packets": 5, "offences": 0, "cost_us": 1500}
    gap = {"direction": "to_server", "reason": "spool", "from": 0, "to": 10}
    records = [
        LABEL | {"type": "flow", "ranges": [], "deferred": deferred},
        LABEL | {"type": "flow", "ranges": [gap], "src_port": 1},
        {"type": "client", "src_ip": "198.18.0.1", "reason": "cost", "marked": 12.5},
        {"type": "left", "packets": 7},
    ]
    ledger = read_ledger(write_jsonl(tmp_path / "ledger", records))
    assert [(item.flow, item.cost_seconds) for item in ledger.deferrals] == [(FLOW, 0.0015)]
    assert (ledger.marks, ledger.left_packets) == ([Mark("198.18.0.1", "cost", 12.5)], 7)
    assert explain(Label(1, FLOW), ledger, None) is None
    assert explain(Label(1, FLOW._replace(src_port=1)), ledger, None) == "spool"


def test_the_phases_of_a_burst_add_up_to_the_trace(tmp_path):
    frames = [bytes([number]) * 100 for number in range(100)]
    trace = Trace(write_pcap(tmp_path / "trace.pcap", frames))
    phases = split(trace, 500, tmp_path)
    assert [phase.packets for phase in phases] == [5, 90, 5]
    assert [frame for phase in phases for frame in phase.frames()] == frames
    assert split(trace, 1e9, tmp_path).burst.packets == 80
    with pytest.raises(EvalError, match="too few packets"):
        split(trace, 50, tmp_path)


def test_a_backlog_has_drained_at_the_first_calm_after_the_burst():
    steps = enumerate([0, 2, 2, 1, 0])
    stats = [{"time": time, "step": step, "queued": 9} for time, step in steps]
    assert drain_seconds(stats, 1.5) == 2.5
    assert drain_seconds(stats[:-1], 1.5) is None
    assert drain_seconds([{"time": 2, "step": 1, "queued": 0}], 1.5) == 0.5


@pytest.mark.parametrize("start", [300, 5000])
@pytest.mark.parametrize(("pager", "sender"), [(1000, 1e9), (1e9, 1000)])
def test_the_search_ends_at_the_pager_or_the_sender(start, pager, sender):
    def attempt(mbps):
        sent = min(mbps, sender)
        return Trial(mbps, sent, sent, int(sent > pager), 0, "short" if sent < mbps else None)

    assert 900 <= max(trial.mbps for trial in search(attempt, start, 10) if trial.passed) <= 1000


def test_a_search_that_never_passes_stops_at_its_lowest_rate():
    trials = search(lambda mbps: Trial(mbps, mbps, mbps, 1, 0, None), 800, 10, lowest=150)
    assert [trial.mbps for trial in trials] == [800, 400, 200]


def test_half_a_line_waits_for_its_end(tmp_path):
    line = "11/14/23-22:13:20.5  [**] [1:7:1] x [**] {UDP} 198.18.0.1:2000 -> 198.19.0.1:7777\n"
    log = AlertLog(tmp_path / "alert")
    for text, sids in [("", []), (line + line[:30], [7]), (line * 2, [7]), (line * 2, [])]:
        (tmp_path / "alert").write_text(text)
        assert [alert.sid for alert in log.new_alerts()] == sids


def test_an_alert_that_comes_only_at_the_exit_is_late():
    alerts = [Alert(sid, FLOW, time=10.0 * sid) for sid in (1, 2, 3)]
    watched = [(10.5, alerts[0]), (23, alerts[1]), (99, alerts[0])]
    delays = alert_delays([Label(sid, FLOW) for sid in (1, 2, 3, 4)], watched, alerts)
    assert delays == [(10, 0.5), (20, 3), (30, None)]
    assert promptness(delays)["share"] == pytest.approx(1 / 3)
    assert promptness(delays, 15)["prompt"] == 0


def test_sources_count_as_marked_only_when_all_are():
    marks = [Mark("a", "cost", 11), Mark("other", "cost", 12), Mark("a", "slow-packet", 13)]
    assert marking(marks, {"a"}, 10)["all_seconds"] == 1
    assert marking(marks, {"a"}, 10)["others_marked"] == 1
    assert marking(marks, {"a", "b"}, 10)["all_seconds"] is None


@pytest.mark.parametrize("shape", shapes(4).values())
def test_the_hidden_attack_is_in_the_flow_that_is_watched(shape):
    attack = Attack(shape, crafted.slow_payload("snort"), 20, OFFENCES_TO_MARK * 4 + 1)
    (frame,) = (frame for frame in attack.frames() if crafted.MARKER in frame)
    assert int.from_bytes(frame[34:36]) == attack.hidden_flow.src_port
    assert ".".join(map(str, frame[26:30])) == attack.hidden_flow.src_ip


def test_a_spool_that_is_empty_again_by_the_replays_end_counts_with_its_peak(monkeypatch):
    sizes, emptied = [100, 900], Event()

    def spool_bytes():
        if not sizes:
            emptied.set()
        return sizes.pop(0) if sizes else 0

    monkeypatch.setattr(runs, "SPOOL_POLL_SECONDS", 0.001)
    monkeypatch.setattr(runs, "replay", lambda *_: emptied.wait(30))
    sensor = SimpleNamespace(spool_bytes=spool_bytes)
    assert runs.replay_watching_spool(None, sensor, None, 1) == (True, 900)
