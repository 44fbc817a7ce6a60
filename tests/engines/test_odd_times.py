"""The feed on a file whose time stamps stray and step."""

from scap_traces.pcap import START_TIME
from support.odd_times import CONNECTIONS, DAY, mishaps, saved_with_times, shifted
from support.running import run

RULE = 'alert tcp any any -> any any (msg:"syn"; flags:S; sid:1;)'
STREAM_RULE = 'alert tcp any any -> any any (msg:"get"; flow:established; content:"GET /"; sid:1;)'


def test_each_flow_keeps_its_cutoff_and_the_engine_gets_the_files_times(engine_class, tmp_path):
    engine, step = engine_class(tmp_path, RULE), 3600
    packets = shifted(mishaps()["everywhere"], -step, 103)
    engine.read(saved_with_times(tmp_path / "in.pcap", packets), options=["cutoff=1K"])
    records = engine.ledger()
    assert len(records) == CONNECTIONS
    for record in records:
        assert [round(record[edge] - START_TIME) for edge in ("start", "end")] == [-step, 0]
    assert max(alert.time for alert in engine.alert_list()) >= START_TIME + DAY


def test_the_engine_finds_what_it_finds_by_itself(engine_class, tmp_path):
    capture = saved_with_times(tmp_path / "in.pcap", mishaps()["one a day ahead"])
    stock = engine_class(tmp_path / "stock", STREAM_RULE)
    ours = engine_class(tmp_path / "ours", STREAM_RULE)
    single = ["--runmode", "single"] * (stock.name == "suricata")
    if single:
        # Its flow manager would race with the worker to time flows out by the stray date.
        stock.forget_after(2 * DAY)
        ours.forget_after(2 * DAY)
    status, output = run([*stock.base_command(), *single, "-r", capture], stock.directory)
    assert status == 0 and stock.alerts(), output
    ours.read(capture, *single)
    assert ours.alerts() == stock.alerts() and not ours.ledger()
