"""scap-flows, and through it what all the applications share."""

import os
import subprocess

import pytest
from apps_runner import App, both_builds, datagrams, talk

from scap_traces.pcap import START_TIME
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.running import run
from support.traffic import connect, download, in_vxlan, interleave, json_lines, saved, tagged

pytestmark = both_builds


@pytest.fixture
def flows(build, tmp_path):
    return App("scap-flows", build, tmp_path)


@pytest.fixture
def trace(tmp_path):
    return saved(tmp_path / "trace.pcap", download(1, 100))


def test_a_connection_is_one_record(flows):
    frames = talk((TO_SERVER, b"hello"), (TO_CLIENT, b"." * 1000))
    outcome = flows.read(frames)
    assert outcome.records == [
        {
            "version": 1,
            "type": "flow",
            "source": f"file:{flows.directory}/in.pcap",
            "proto": 6,
            "src_ip": "198.18.0.1",
            "src_port": 20001,
            "dst_ip": "198.19.0.1",
            "dst_port": 7000,
            "start": START_TIME,
            "end": START_TIME + 0.0007,
            "ended": "fin",
            "to_server": {"packets": 5, "bytes": 5},
            "to_client": {"packets": 3, "bytes": 1000},
        }
    ]
    assert "1 records from 2 streams and 8 packets (0 ignored, 0 dropped, 0 lost)" in outcome.said
    assert "warning" not in outcome.said


def test_endings_and_one_sided_connections(flows):
    reset = connect(1)
    reset.reset()
    lone_syn, lone_answer = connect(2).frames[:1], connect(3).frames[1:2]
    frames = reset.frames + lone_syn + lone_answer + datagrams((TO_SERVER, b"ping"))
    found = {
        record["src_ip"]: (
            record["ended"],
            record["to_server"]["packets"],
            record["to_client"]["packets"],
        )
        for record in flows.records(frames)
    }
    assert found == {
        "198.18.0.1": ("rst", 3, 1),
        "198.18.0.2": ("stopped", 1, 0),
        "198.18.0.3": ("stopped", 0, 1),
        "2001:db8::1": ("stopped", 1, 0),
    }


def test_tags_and_tunnels_are_named(flows):
    (record,) = flows.records([tagged(f, (0x88A8, 5), (0x8100, 6)) for f in download(1, 10)])
    assert record["vlan"] == [5, 6]
    (record,) = flows.records([in_vxlan(frame, 7) for frame in download(1, 10)])
    assert record["tunnel_id"] == 7


def test_workers_write_whole_lines_and_count_every_packet(flows):
    frames = interleave([download(number, 3000) for number in range(500)])
    records = flows.records(frames, "--workers", 4)
    assert len({record["src_port"] for record in records}) == len(records) == 500
    counted = sum(r[way]["packets"] for r in records for way in ("to_server", "to_client"))
    assert counted == len(frames)


def test_a_filter_selects_and_the_summary_counts_the_rest(flows):
    other = download(2, 10, port=81)
    outcome = flows.read(download(1, 10, port=80) + other, "-f", "port 80")
    assert [record["dst_port"] for record in outcome.records] == [80]
    assert f"{len(other)} ignored" in outcome.said


def test_every_way_to_name_a_file(flows, trace):
    (trace.parent / "bare").write_bytes(trace.read_bytes())
    for source in ("trace.pcap", "file:trace.pcap", "bare", "-"):
        assert len(flows.run(source, input=trace.read_bytes()).records) == 1
    assert flows.run("-o", "out.jsonl", trace).records == []
    assert len(json_lines(trace.parent / "out.jsonl")) == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "name an interface or a capture file"),
        (["trace.pcap", "more.pcap"], 2, "one source only"),
        (["--patterns", "x", "trace.pcap"], 2, "see --help"),
        (["-w", "0", "trace.pcap"], 2, "bad --workers '0'"),
        (["-m", "lots", "trace.pcap"], 2, "bad --memory 'lots'"),
        (["missing.pcap"], 1, "missing.pcap"),
        (["-f", "port x y", "trace.pcap"], 1, "filter"),
        (["-o", "nowhere/out", "trace.pcap"], 1, "cannot write to nowhere/out"),
        (["-o", "./trace.pcap", "trace.pcap"], 1, "is also an input"),
        (["-o", "/dev/full", "trace.pcap"], 1, "No space left on device; records are missing"),
    ],
)
def test_mistakes_are_named(flows, trace, arguments, status, message):
    before = trace.read_bytes()
    outcome = flows.run(*arguments)
    assert outcome.status == status and message in outcome.said
    assert trace.read_bytes() == before


def test_a_cut_off_file_fails_but_keeps_what_was_read(flows, trace):
    trace.write_bytes(trace.read_bytes()[:-10])
    outcome = flows.run(trace)
    assert (outcome.status, len(outcome.records)) == (1, 1)


def test_a_closed_pipe_is_an_error(flows, trace):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([flows.program, trace], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 1 and b"Broken pipe" in done.stderr


@pytest.mark.parametrize("name", ["scap-flows", "scap-match", "scap-classify", "scap-http"])
def test_help_lists_only_what_applies(build, tmp_path, name):
    status, text = run([App(name, build, tmp_path).program, "--help"], tmp_path)
    assert status == 0 and text.startswith(f"usage: {name} ")
    assert ("--patterns" in text) == (name in ("scap-match", "scap-classify"))
