"""What holds for real Suricata and real Snort alike."""

import pytest

from scap_traces.packets import ACK, RST, SYN
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.sending import play
from support.traffic import KIB, MIB, connect, download, saved, window_acks


def test_the_other_direction_is_still_inspected_after_a_cut(engine_class, tmp_path):
    session = connect(1)
    session.send(TO_SERVER, b"first request")
    session.send(TO_CLIENT, b"." * MIB)
    session.send(TO_SERVER, b"second MARKER", split_at=[10])  # only reassembly finds this
    session.send(TO_CLIENT, b"." * MIB + b"MARKER")
    session.close()
    engine = engine_class(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=["cutoff=16K"])
    assert set(engine.alerts()) == {(1, session.client.port)}
    assert engine.stats()["delivered"] < 40 + window_acks(2 * MIB)


def test_a_filter_on_the_command_line(engine_class, tmp_path):
    frames = download(1, 10, b"MARKER", port=25) + download(2, 10, b"MARKER")
    engine = engine_class(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", frames), *engine.filtering("tcp port 25"))
    assert set(engine.alerts()) == {(1, 20001)}
    assert engine.stats()["filtered"] == len(frames) // 2


def test_a_checksum_left_to_the_card_is_inspected(engine_class, bed, tmp_path):
    """The kernel's own TCP, over the namespace's loopback, never finishes its checksums."""
    talk = (
        "import socket; server = socket.create_server(('127.0.0.1', 7000));"
        "client = socket.create_connection(('127.0.0.1', 7000), 5, ('127.0.0.1', 20001));"
        "peer = server.accept()[0]; client.send(b'MARKER'); peer.recv(9); peer.close()"
    )
    bed.run("ip", "link", "set", "lo", "up")
    bed.sensor_interface = "lo"
    engine = engine_class(tmp_path)
    with engine.listen(bed) as running:
        bed.run("python3", "-c", talk)
        engine.wait_for_at_least(7)
        running.stop()
    assert (1, 20001) in engine.alerts()
    assert engine.stats()["seen"] < 12  # each packet once


def test_a_dry_run_cuts_nothing_live(engine_class, bed, tmp_path):
    session = connect(1)
    session.send(TO_CLIENT, b"." * 200 * KIB + b"MARKER")
    session.close()
    engine = engine_class(tmp_path)
    with engine.listen(bed, options=["cutoff=4K", "dry-run=yes"]) as running:
        play(bed, session.frames)
        engine.wait_for_packets(len(session.frames))
        running.stop()
    assert set(engine.alerts()) == {(1, 7000)}
    assert len(engine.ledger()) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (lambda good: b"", "is empty"),
        (lambda good: good[:10], "is cut off"),
        (lambda good: good[:-5], "is cut off or damaged after packet"),
        (lambda good: b"this is only some text, and long enough", "is not a pcap or pcapng"),
    ],
    ids=["missing", "empty", "header", "tail", "text"],
)
def test_a_bad_file_is_named(engine_class, tmp_path, content, message):
    path = tmp_path / "bad.pcap"
    if content:
        path.write_bytes(content(saved(path, download(1, 10, b"MARKER")).read_bytes()))
    engine = engine_class(tmp_path)
    status, output = engine.attempt(path)
    assert status != 0
    assert message in output and "bad.pcap" in output
    if "after packet" in message:
        assert set(engine.alerts()) == {(1, 20001)}


@pytest.mark.parametrize(
    ("expression", "options", "message"),
    [
        ("", ["memroy=1G"], 'unknown option "memroy"'),
        ("", ["memory=lots"], 'bad value "lots" for option memory'),
        ("", ["spool-size=1K"], "spool-size must be 0, or at least 1M"),
        ("", ["backend=xdp"], "mirror=yes"),
        ("", ["priority=1:nonsense(", "priority=2:tcp"], "bad priority expression"),
        ("tcp porridge", [], 'bad BPF filter "tcp porridge"'),
    ],
)
def test_a_bad_setting_is_named(engine_class, tmp_path, expression, options, message):
    path = saved(tmp_path / "in.pcap", download(1, 10))
    arguments = engine_class.filtering(expression) if expression else []
    status, output = engine_class(tmp_path).attempt(path, *arguments, options=options)
    assert status != 0
    assert message in output


def test_a_missing_interface_and_missing_rights_are_named(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    status, output = engine.attempt("nothere0", wrap=bed.wrap)
    assert status != 0
    assert "no such interface: nothere0" in output

    def powerless(command):
        return bed.wrap(["setpriv", "--bounding-set=-net_raw", *command])

    status, output = engine.attempt(bed.sensor_interface, wrap=powerless)
    assert status != 0
    assert "CAP_NET_RAW" in output


def test_forged_control_packets_do_not_turn_a_head_into_a_tail(engine_class, tmp_path):
    session = connect(1)
    for flags, offset in [(SYN, -1_000_000), (ACK, -1_000_000), (RST, -30_000), (SYN, -2_000_000)]:
        session.segment(TO_SERVER, flags, offset=offset)
    session.send(TO_SERVER, b"MARKER")
    engine = engine_class(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=["cutoff=16K"])
    assert engine.stats()["delivered_by"]["original"] == len(session.frames)


def test_a_fragmented_segment_past_a_cutoff_is_inspected(engine_class, tmp_path):
    session = connect(1)
    session.send(TO_CLIENT, b"." * 100 * KIB)
    session.send(TO_CLIENT, b"." * 994 + b"MARKER", fragment_at=[400, 800])
    session.close()
    engine = engine_class(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=["cutoff=16K"])
    (record,) = engine.ledger()
    assert payload_ranges(record)["to_client", "cutoff"][1] == 100 * KIB
    assert set(engine.alerts()) == {(1, 7000)}


def test_a_fragment_on_a_cut_side_does_not_blind_the_other(engine_class, tmp_path):
    session = connect(1)
    session.send(TO_SERVER, b"first request")
    session.send(TO_CLIENT, b"." * MIB)
    session.send(TO_CLIENT, b"." * 1000, fragment_at=[400])
    session.send(TO_SERVER, b"second MARKER", split_at=[10])
    session.close()
    engine = engine_class(tmp_path)
    engine.read(saved(tmp_path / "in.pcap", session.frames), options=["cutoff=16K"])
    assert set(engine.alerts()) == {(1, session.client.port)}
