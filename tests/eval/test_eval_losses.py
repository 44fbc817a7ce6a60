"""Stock capture drops. scap sheds, and loses in the ring."""

import re

from scap_eval.experiments.overload import comparison
from scap_eval.experiments.share import print_share, summarise_shares
from scap_eval.report.tables import print_overload, print_run
from scap_eval.scoring.matching import score
from scap_eval.scoring.measure import Bench
from scap_eval.suricata import Suricata

NO_SCORE = score([], []).to_record()


def run(capture, dropped=300):
    counters = {"seen": 1000, "delivered": 700, "shed": 250, "lost": 50}
    account = {"counters": counters, "stats": counters, "miss_reasons": []}
    account |= {"counters_add_up": True, "seen_equals_sent": True, "ledger_records_dropped": 0}
    return {
        **{"engine": "suricata", "capture": capture, "variant": capture, "invalid": None},
        **{"sent": 1000, "decoded": 700, "dropped": dropped, "drop_share": dropped / 1000},
        **{"alerts": 0, "cpu_seconds": 1, "score": NO_SCORE},
        **{"busy_share": 0.5, "thread_share": None, "sample_share": None},
        "replay": {"mbps": 100, "core_cpu_seconds": 1},
        "accounting": account if capture == "scap" else None,
    }


def cells(text, title):
    (line,) = (line for line in text.splitlines() if line.startswith(f"{title}  "))
    return re.split(" {2,}", line)[1:]


def test_a_run_of_scap_drops_nothing(capsys):
    print_run(run("scap"))
    text = capsys.readouterr().out
    assert "dropped" not in text
    assert cells(text, "packets shed") == ["250 (25.00%)"]
    assert cells(text, "packets lost in the ring") == ["50 (5.00%)"]
    print_run(run("stock"))
    assert cells(capsys.readouterr().out, "packets dropped") == ["300 (30.00%)"]


def test_a_comparison_has_a_row_for_each_loss_and_keeps_its_fields(capsys, monkeypatch):
    monkeypatch.setattr(Bench, "is_sustained", lambda *_: True)
    engines = [Suricata(None, [], capture=capture) for capture in ("stock", "scap")]
    result = comparison(Bench(None), engines, 100, [run("stock"), run("scap")])
    assert result["summary"]["scap"]["drop_share"]["median"] == 0.3
    print_overload(result | {"load": 2, "calm": {"score": NO_SCORE}}, "L")
    text = capsys.readouterr().out
    assert cells(text, "packets dropped") == ["30.0%", "-"]
    assert cells(text, "packets shed") == ["-", "25.0%"]
    assert cells(text, "packets lost in the ring") == ["-", "5.0%"]


def test_share_says_when_stock_was_not_overloaded_and_what_to_try(capsys):
    def printed(dropped):
        result = summarise_shares([run("stock", dropped), run("scap")])
        print_share(result | {"engine": "suricata", "mbps": 300})
        return capsys.readouterr().out

    overloaded = printed(300)
    assert cells(overloaded, "scap")[-3:] == ["-", "25.0%", "5.0%"]
    assert "NOT overloaded" not in overloaded
    assert re.search("NOT overloaded.*--capacity 600", printed(0), re.DOTALL)
