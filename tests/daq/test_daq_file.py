"""The DAQ module reading files, loaded by the real libdaq."""

import struct

import pytest

from scap_traces.pcap import read_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.accounts import payload_ranges
from support.traffic import KIB, MIB, connect, download, in_vxlan, interleave, saved, tagged

WHITELIST, IGNORE = 3, 5


@pytest.fixture
def capture(tmp_path):
    return lambda frames: saved(tmp_path / 'an "odd" name, too.pcap', frames)


def test_a_file_far_larger_than_memory_arrives_unchanged(client, labelled_trace):
    trace = labelled_trace / "trace.pcap"
    daq = client.read(trace, "memory=1M")
    assert list(read_pcap(client.saved)) == list(read_pcap(trace))
    assert daq["returns"] == 1  # each early return would make Snort expire sessions
    assert client.stats()["backend"] == "file"
    assert client.ledger() == []


@pytest.mark.parametrize("memory", ["4M", "64M"])
def test_grouping_repeats_however_many_flows_there_are(plain_client, tmp_path, memory):
    def exchange(number):
        session = connect(number)
        for _ in range(2):
            session.send(TO_SERVER, b"." * 300)
        return session.frames

    capture = saved(tmp_path / "many.pcap", interleave(map(exchange, range(12_000))))
    orders = set()
    for _ in range(3):
        plain_client.read(capture, "deliver=grouped", f"memory={memory}")
        orders.add(tuple(plain_client.delivered()))
    assert len(orders) == 1


def test_pcapng_and_standard_input(client, tmp_path):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    frames = download(1, 5000)
    data = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack("<HHI", 1, 0, 0))
    for frame in frames:
        data += block(6, struct.pack("<5I", 0, 1, 2, len(frame), len(frame)) + frame)
    client.read("-", input=data)
    assert client.delivered() == frames


def test_acquire_honours_its_count(client, capture):
    frames = download(1, 100 * KIB)
    daq = client.read(capture(frames), "+batch=7")
    assert client.delivered() == frames
    assert daq["returns"] == len(frames) // 7 + 1


def test_what_cannot_be_parsed_is_delivered(client, capture):
    whole = download(1, 3000)[4]
    frames = [whole[:length] for length in range(1, 80)] + [b"\xff" * 200_000]
    client.read(capture(frames), "cutoff=0", "memory=1M")
    assert client.delivered() == frames


def test_a_filter_is_counted(client, capture):
    wanted, other = download(1, 5000, port=25), download(2, 5000)
    daq = client.read(capture(interleave([wanted, other])), "+filter=tcp port 25")
    assert client.delivered() == wanted
    assert client.stats()["filtered_by"]["bpf"] == daq["filtered"] == len(other)
    assert daq["received"] == daq["analyzed"] + daq["filtered"]


def test_the_cutoff_is_exact_and_in_the_ledger(client, capture):
    tcp = connect(1)
    tcp.send(TO_CLIENT, b"." * MIB)
    tcp.close()
    udp = UdpSession(tcp.client, tcp.server)
    for _ in range(50):
        udp.send(TO_SERVER, b"." * 1000)
    client.read(capture(tcp.frames + udp.frames), "cutoff=4000")
    records = {record["proto"]: record for record in client.ledger()}
    assert payload_ranges(records[6]) == {("to_client", "cutoff"): (3 * tcp.segment_size, MIB)}
    assert payload_ranges(records[17]) == {("to_server", "cutoff"): (4000, 50000)}
    assert (records[6]["src_ip"], records[6]["dst_port"]) == ("198.18.0.1", 7000)
    assert records[6]["source"].endswith('an "odd" name, too.pcap')


def test_fragments_are_never_cut(client, capture):
    tcp = connect(1)
    udp = UdpSession(tcp.client, tcp.server)
    for _ in range(5):
        udp.send(TO_SERVER, b"." * 1000, fragment_at=[400, 800], last_first=True)
    client.read(capture(udp.frames), "cutoff=0")
    assert client.delivered() == udp.frames


def test_one_tuple_in_two_vlans_or_tunnels_is_two_flows(client, capture):
    frames = download(1, 50 * KIB)
    copies = [[in_vxlan(frame, vni) for frame in frames] for vni in (1, 2)]
    copies += [[tagged(frame, (0x88A8, 9), (0x8100, n)) for frame in frames] for n in (3, 4)]
    client.read(capture(interleave(copies)), "cutoff=8K", "tunnel-tracking=yes")
    keys = [(record.get("tunnel_id"), record.get("vlan")) for record in client.ledger()]
    assert sorted(keys, key=str) == [(1, None), (2, None), (None, [9, 3]), (None, [9, 4])]


@pytest.mark.parametrize(
    ("verdict", "mode", "honoured"),
    [
        (WHITELIST, "yes", True),
        (WHITELIST, "no", False),
        (IGNORE, "yes", False),
        (IGNORE, "all", True),
    ],
)
def test_verdicts(client, capture, verdict, mode, honoured):
    first = download(1, 200 * KIB, b"VERDICT")
    client.read(capture(first), f"+verdict={verdict}", f"bypass={mode}")
    assert client.delivered() == (first[:4] + first[-3:-1] if honoured else first)
    assert len(client.ledger()) == honoured


def test_a_dry_run_records_and_changes_nothing(client, capture):
    frames = download(1, 100 * KIB)
    client.read(capture(frames), "cutoff=8K", "dry-run")
    assert client.delivered() == frames
    assert client.stats()["dry_run"]["filtered"] > 0
    assert [record["dry_run"] for record in client.ledger()] == [True]


@pytest.mark.parametrize(
    ("link_type", "frames"),
    [
        (101, {b"": b"\x88\xb5", b"\x45": b"\x08\x00\x45", b"\x60": b"\x86\xdd\x60"}),
        (113, {b"cut": b"\x88\xb5", bytes(14) + b"\x00\x04LLC": b"\x88\xb5LLC"}),
        (276, {b"\x08\x06" + bytes(18) + b"ARP": b"\x08\x06ARP"}),
    ],
    ids=["raw", "sll", "sll2"],
)
def test_short_and_odd_frames_get_an_ethernet_header_too(client, capture, link_type, frames):
    path = capture(frames)
    data = path.read_bytes()
    path.write_bytes(data[:20] + struct.pack("<I", link_type) + data[24:])
    client.read(path)
    assert client.delivered() == [bytes(12) + rest for rest in frames.values()]


def test_statistics_do_not_underflow_after_a_reset(client, capture):
    frames = download(1, 100 * KIB)
    daq = client.read(capture(frames), "+reset=10")
    assert daq["received"] == daq["analyzed"] == len(frames) - 10


def test_a_full_ledger_disk_is_reported_and_costs_no_packet(client, capture):
    frames = download(1, 100 * KIB)
    status, output = client.attempt("read-file", capture(frames), "cutoff=1K", "ledger=/dev/full")
    assert (status, output.count("cannot write ledger /dev/full")) == (0, 1)
    assert client.stats()["seen"] == len(frames)


def test_a_cut_off_file_is_read_up_to_the_cut_and_then_fails(client, capture):
    frames = download(1, 20 * KIB)
    path = capture(frames)
    path.write_bytes(path.read_bytes()[:-10])
    status, output = client.attempt("read-file", path)
    assert status == 1
    assert f"cut off or damaged after packet {len(frames) - 1}" in output
    assert client.delivered() == frames[:-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["stats-file=/dev/null"], "stats-file /dev/null is not a regular file"),
        (["stats-file=/nowhere/x"], "cannot open stats-file /nowhere/x"),
        (["ledger=/nowhere/x"], "cannot open ledger /nowhere/x"),
        (["threads=2"], "option threads must be 1"),
        (["priority=1:tcp porridge"], "bad priority expression"),
    ],
)
def test_bad_settings(client, capture, settings, message):
    status, output = client.attempt("read-file", capture(download(1, 10)), *settings)
    assert status == 1
    assert message in output


def test_inline_mode_is_refused(client):
    status, output = client.attempt("inline", "a:b")
    assert status == 1
    assert "does not support inline mode" in output
