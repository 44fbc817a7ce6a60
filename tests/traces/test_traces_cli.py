"""The `scap-traces` command as a user meets it."""

import re

import pytest

from scap_traces.cli import main
from scap_traces.generate import generate
from scap_traces.packets import PSH, SYN, TCP, Endpoint
from scap_traces.pcap import read_pcap, write_pcap
from scap_traces.sessions import TO_SERVER, UdpSession


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "command"),
        ("generate", "--out"),
        ("generate --out x --size 0", "--size"),
        ("generate --out x --size 5X", "--size"),
        ("generate --out x --size 9999G", "--size"),
        ("generate --out x --attacks -1", "--attacks"),
        ("generate --out x --seed one", "--seed"),
        ("generate --out x --sender-mss 9000", "--sender-mss"),
        ("generate --out x --class-attacks 9999", "--class-attacks"),
        ("generate --out x --weave", "--weave"),
        ("generate --out x --weave y --weave-share 15", "--weave-share"),
        ("generate --out x --weave y --weave-share 0.0", "--weave-share"),
        ("generate --out x --weave-share 0.2", "needs --weave"),
        ("small-flows --out x --flows 0", "--flows"),
        ("load-rules --engine zeek", "--engine"),
        ("load-rules --engine snort --count 0", "--count"),
    ],
)
def test_a_bad_argument_is_named(arguments, named, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    assert stopped.value.code == 2
    assert named in capsys.readouterr().err.splitlines()[-1]


def test_an_unusable_output_directory_is_named(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["generate", "--out", str(tmp_path / "file")]) == 1
    assert str(tmp_path / "file") in capsys.readouterr().err


def test_attacks_that_exceed_the_size_are_kept_with_a_warning(tmp_path, capsys):
    assert main(["generate", "--size", "10K", "--attacks", "20", "--out", str(tmp_path)]) == 0
    messages = capsys.readouterr().err
    assert "attacks alone exceed" in messages and "100%" in messages
    assert len((tmp_path / "labels.jsonl").read_text().splitlines()) == 20


def test_an_interrupted_run_leaves_no_files(tmp_path):
    def interrupt(_share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, seed=1, size=100_000, attacks=0, progress=interrupt)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
def test_small_flows_are_all_open_at_once(protocol, tmp_path):
    path = tmp_path / "flows.pcap"
    assert main(["small-flows", "--protocol", protocol, "--flows", "50", "--out", str(path)]) == 0
    frames = [frame for _, frame in read_pcap(path)]
    assert len(frames) == 250 and {len(frame) for frame in frames[150:]} == {64}
    clients = [{frame[26:30] for frame in frames[at : at + 50]} for at in (0, 200)]
    assert len(clients[0]) == 50 and clients[0] == clients[1]


def test_senders_keep_below_the_mss_that_the_syns_offer(tmp_path):
    options = ["--size", "1M", "--attacks", "0", "--sender-mss", "1380", "--always-push"]
    assert main(["generate", *options, "--out", str(tmp_path)]) == 0
    frames = [frame for _, frame in read_pcap(tmp_path / "trace.pcap")]
    segments = [frame[34:] for frame in frames if frame[12:14] == b"\x08\x00" and frame[23] == TCP]
    assert {tcp[22:24] for tcp in segments if tcp[13] & SYN} == {(1460).to_bytes(2)}
    assert max(map(len, segments)) == 20 + 1380
    assert all(tcp[13] & PSH for tcp in segments if len(tcp) > 100)


def write_flows(path, sizes):
    frames = []
    for port, size in enumerate(sizes, 1):
        session = UdpSession(Endpoint.parse("198.18.0.1", port), Endpoint.parse("198.19.0.1", 53))
        for _ in range(size):
            session.send(TO_SERVER, b"x")
        frames += session.frames
    write_pcap(path, frames)


def test_stats_counts_flows_by_size(tmp_path, capsys):
    write_flows(tmp_path / "trace.pcap", [10, 11, 71, 1001])
    assert main(["stats", str(tmp_path)]) == 0
    report = capsys.readouterr().out
    assert report.startswith("4 flows, 1,093 packets")
    assert re.findall(r"0 +([\d.]+)%", report) == ["25.00", "50.00", "75.00", "25.00"]


@pytest.mark.parametrize(
    ("keep", "cause"), [(0, "not a pcap"), (30, "cut off"), (50, "cut off"), (None, "No such file")]
)
def test_stats_names_what_is_wrong_with_a_file(tmp_path, capsys, keep, cause):
    path = tmp_path / "x.pcap"
    if keep is not None:
        write_flows(path, [1])
        path.write_bytes(path.read_bytes()[:keep])
    assert main(["stats", str(path)]) == 1
    assert cause in capsys.readouterr().err


def test_load_rules_repeat_and_agree_between_engines(capsys):
    def rules(engine, seed):
        assert main(["load-rules", "--engine", engine, "--count", "300", "--seed", seed]) == 0
        return capsys.readouterr().out

    snort, patterns = rules("snort", "1"), re.compile(r'content:"(.*?)"')
    assert snort == rules("snort", "1") != rules("snort", "2")
    assert patterns.findall(snort) == patterns.findall(rules("suricata", "1"))
    assert patterns.findall(snort) == patterns.findall(rules("snort3", "1"))
    assert re.findall(r"sid:(\d+)", snort) == [str(9100001 + index) for index in range(300)]
    assert all(re.search(r'content:"~[0-9a-f]{16}"', rule) for rule in snort.splitlines())
