"""The feed on a file whose time stamps stray and step."""

from scap_traces.pcap import START_TIME
from support.odd_times import CONNECTIONS, DAY, mishaps, saved_with_times, shifted

RULE = 'alert tcp any any -> any any (msg:"syn"; flags:S; sid:1;)'


def test_each_flow_keeps_its_cutoff_and_the_engine_gets_the_files_times(engine_class, tmp_path):
    engine, step = engine_class(tmp_path, RULE), 3600
    packets = shifted(mishaps()["everywhere"], -step, 103)
    engine.read(saved_with_times(tmp_path / "in.pcap", packets), options=["cutoff=1K"])
    records = engine.ledger()
    assert len(records) == CONNECTIONS
    for record in records:
        assert [round(record[edge] - START_TIME) for edge in ("start", "end")] == [-step, 0]
    assert max(alert.time for alert in engine.alert_list()) >= START_TIME + DAY
