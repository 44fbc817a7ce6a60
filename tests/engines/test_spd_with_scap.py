"""The spd preprocessor beside the scap DAQ, where the feed alone decides."""

from scap_traces.pcap import write_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.sending import play
from support.spd import SpdSnort, marker_rules, needs_spd, printed_counts
from support.traffic import KIB, MIB, connect, download, saved

pytestmark = needs_spd


def test_the_feed_enforces_the_limit_and_only_it_counts(tmp_path):
    spd = "limit 100, never_cut { 7001 }, triage yes, stats_file spd.jsonl"
    engine = SpdSnort(tmp_path, spd, marker_rules("EARLY", "LATE"), scap=True)
    frames = []
    for number, port in (1, 7000), (2, 7001):
        session = connect(number, port)
        session.send(TO_SERVER, b"EARLY")
        session.send(TO_CLIENT, b"." * (200 * KIB) + b"LATE")
        session.close()
        frames += session.frames
    output = engine.inspect(frames)
    assert [alert.sid for alert in engine.alert_list()] == [1, 1, 2]
    assert len(engine.ledger()) == 1
    # The close passes too, with three ACKs for the window and two packets that show the gap.
    assert 0 < len(frames) // 2 - 100 - engine.stats()["filtered_by"]["cutoff"] <= 4 + 3 + 2
    assert "The scap DAQ decides" in output and "Triage:" not in output
    assert not printed_counts(output) and not engine.records()


def test_each_file_of_a_directory_gets_the_limit(tmp_path):
    (tmp_path / "captures").mkdir()
    for number in range(3):
        saved(tmp_path / f"captures/{number}.pcap", download(number, 100 * KIB))
    engine = SpdSnort(tmp_path, "limit 20", scap=True)
    engine.read(None, f"--pcap-dir={tmp_path}/captures")
    assert len(engine.ledger()) == 3


def test_a_reload_reaches_the_kernel_and_the_triage(bed, tmp_path):
    engine = SpdSnort(tmp_path, "", marker_rules("a-first-long-literal"), scap=True)
    sent = 0

    def cut_in_kernel(number):
        nonlocal sent
        frames, before = download(number, MIB), engine.stats()["kernel_dropped"]
        for part in frames[:40], frames[40:]:
            play(bed, part)
            sent += len(part)
            stats = engine.wait_for_packets(sent)
        return stats["kernel_dropped"] - before

    with engine.listen(bed, options=[f"triage-rules={engine.rules}"]) as running:
        engine.wait_for(lambda stats: stats["running"] and stats["literals"] == 1)
        engine.rules.write_text(marker_rules("a-first-long-literal", "another-long-literal") + "\n")
        engine.reload(running, "limit 20")
        engine.wait_for(lambda stats: stats["literals"] == 2)
        assert cut_in_kernel(1) > 1000
        engine.reload(running, None)
        assert cut_in_kernel(2) == 0
        running.stop()


def test_an_alert_promotes_its_flow_and_no_other(tmp_path):
    rules = marker_rules("MARKER", options="flow:established,only_stream;")
    engine = SpdSnort(tmp_path, "", rules, scap=True)
    session = connect(1)
    session.send(TO_SERVER, b"MARKER" + b"." * (8 * KIB))
    engine.inspect(session.frames + download(2, 10 * KIB))
    assert (engine.sids(), engine.stats()["promotions"]) == ({1}, 1)


def test_an_alert_from_an_expiring_session_promotes_nobody(tmp_path):
    engine = SpdSnort(tmp_path, "", marker_rules("MARKER"), scap=True)
    engine.forget_after(5)
    session = connect(1)
    session.segment(TO_SERVER, payload=b"MAR")
    session.segment(TO_SERVER, payload=b"KER")
    session.segment(TO_CLIENT)
    write_pcap(tmp_path / "slow.pcap", session.frames + download(2, 50 * KIB), 1_000_000)
    engine.read(tmp_path / "slow.pcap")
    assert (engine.sids(), engine.stats()["promotions"]) == ({1}, 0)
