"""OISF's suricata-verify cases give the same alerts through --scap=file: as through -r.

With deliver=streams, the same rules alert on the same flows.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.engines import Suricata
from support.paths import SHARED
from support.running import run
from support.skips import ABSENT
from support.tiers import sampled

CASES = sorted(path.parent.name for path in SHARED.glob("captures/*/case.json"))


def whole_alerts(engine):
    # A flow's id comes from a random hash.
    alerts = [
        {k: v for k, v in e.items() if k not in ("flow_id", "parent_id")}
        for e in engine.events("alert")
    ]
    return sorted(json.dumps(alert, sort_keys=True) for alert in alerts)


def rules_and_flows(engine):
    def ends(event):
        return frozenset(
            (event.get(f"{end}_ip"), event.get(f"{end}_port")) for end in ("src", "dest")
        )

    return {(e["alert"]["signature_id"], e.get("proto"), ends(e)) for e in engine.events("alert")}


@pytest.mark.parametrize("name", sampled(CASES, 8) or [ABSENT])
def test_alerts_are_those_of_stock_capture(name, tmp_path):
    case = SHARED / "captures" / name
    capture, rules = case / "input.pcap", (case / "test.rules").read_text()
    arguments = ["--runmode", "single", *json.loads((case / "case.json").read_text())["args"]]
    stock, ours, streams = (Suricata(tmp_path / way, rules) for way in ("stock", "scap", "streams"))
    with ThreadPoolExecutor() as pool:
        reference = pool.submit(run, [*stock.base_command(), "-r", capture, *arguments], case)
        merged = pool.submit(streams.attempt, capture, *arguments, options=["deliver=streams"])
        status, output = ours.attempt(capture, *arguments)
    damaged = "error code -1" in reference.result()[1]
    assert (status != 0) == (merged.result()[0] != 0) == damaged, output
    assert whole_alerts(stock)
    assert whole_alerts(ours) == whole_alerts(stock)
    assert rules_and_flows(streams) == rules_and_flows(stock)
