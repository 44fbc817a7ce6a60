"""The generated trace, read by a decoder that shares no code with the generator."""

import array
import hashlib
import ipaddress
import json
import math
import os
import re
import struct
import subprocess
import sys
from collections import Counter, defaultdict, namedtuple
from pathlib import Path
from random import Random

import pytest

from scap_traces.attacks import KINDS
from scap_traces.background import MIXES, plan_flows
from scap_traces.generate import generate
from scap_traces.load_rules import load_rules
from scap_traces.pcap import read_pcap
from scap_traces.placed import plan_placed

RULES = Path(__file__).parents[2] / "rules"
SIZE = 30 << 20
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10

# `number` counts the frames of a flow, fragments included. `header` is the transport header.
Packet = namedtuple("Packet", "time number to_server header payload")
Trace = namedtuple("Trace", "path records flows labels")


def sums_to_all_ones(data):
    total = sum(array.array("H", data + b"\0" * (len(data) % 2)))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total == 0xFFFF


def read_records(path):
    data, position, records = path.read_bytes(), 24, []
    assert struct.unpack_from("<I16xI", data) == (0xA1B2C3D4, 1)
    while position < len(data):
        seconds, micros, length = struct.unpack_from("<III", data, position)
        records.append((seconds + micros / 1e6, data[position + 16 : position + 16 + length]))
        position += 16 + length
    return records


def decode_ip(frame):
    """Returns src, dst, proto, fragment id, fragment offset, more fragments and payload."""
    ip = frame[14:]
    if frame[12:14] == b"\x08\x00":
        assert sums_to_all_ones(ip[:20])
        length, ident, field = struct.unpack_from("!HHH", ip, 2)
        return ip[12:16], ip[16:20], ip[9], ident, field % 8192 * 8, field & 8192, ip[20:length]
    assert frame[12:14] == b"\x86\xdd"
    data = ip[40 : 40 + int.from_bytes(ip[4:6])]
    if ip[6] != 44:
        return ip[8:24], ip[24:40], ip[6], 0, 0, 0, data
    proto, field, ident = struct.unpack_from("!BxHI", data)
    return ip[8:24], ip[24:40], proto, ident, field & ~7, field & 1, data[8:]


def datagrams(records):
    """Defragment, and say how many frames each datagram took."""
    parts, sizes = defaultdict(dict), {}
    for time, frame in records:
        src, dst, proto, ident, offset, more, data = decode_ip(frame)
        key = src, dst, proto, ident
        if not offset and not more:
            yield time, 1, src, dst, proto, data
            continue
        parts[key][offset] = data
        if not more:
            sizes[key] = offset + len(data)
        if sum(map(len, parts[key].values())) == sizes.get(key):
            pieces = [piece for _, piece in sorted(parts.pop(key).items())]
            yield time, len(pieces), src, dst, proto, b"".join(pieces)
    assert not parts


def group_flows(records):
    flows = {}
    for time, frames, src, dst, proto, data in datagrams(records):
        src_port, dst_port = struct.unpack_from("!HH", data)
        key, reverse = (proto, src, src_port, dst, dst_port), (proto, dst, dst_port, src, src_port)
        to_server = reverse not in flows
        flow = flows.setdefault(key if to_server else reverse, [])
        number = frames + (flow[-1].number if flow else 0)
        size = data[12] >> 2 if proto == 6 else 8
        flow.append(Packet(time, number, to_server, data[:size], data[size:]))
    return flows


def tcp_fields(packet):
    return struct.unpack_from("!IIxBH", packet.header, 4)


def payload_so_far(packets, proto, to_server):
    own = [packet for packet in packets if packet.to_server == to_server]
    if proto == 17:
        return b"".join(packet.payload for packet in own)
    stream = bytearray(sum(len(packet.payload) for packet in own) + 3000)
    for packet in own[1:]:
        offset = (tcp_fields(packet)[0] - tcp_fields(own[0])[0] - 1) % 2**32
        stream[offset : offset + len(packet.payload)] = packet.payload
    return bytes(stream)


def read_labels(directory):
    return [json.loads(line) for line in (directory / "labels.jsonl").read_text().splitlines()]


def rule_contents(engine):
    text = (RULES / f"{engine}.rules").read_text()
    found = re.findall(r'content:"(.*?)";.* sid:(\d+);', text)
    return {int(sid): content.encode() for content, sid in found}


def generated(out, **options):
    generate(out, seed=7, **options)
    records = read_records(out / "trace.pcap")
    return Trace(out / "trace.pcap", records, group_flows(records), read_labels(out))


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("trace"), size=SIZE)


@pytest.fixture(scope="module")
def placed(tmp_path_factory):
    return generated(
        tmp_path_factory.mktemp("placed"), size=1 << 20, attacks=0, deep=6, keepalive=8
    )


def test_size_is_near_the_request(trace):
    assert trace.path.stat().st_size == pytest.approx(SIZE, rel=0.03)


def test_frames_fit_ethernet(trace):
    sizes = [len(frame) for _, frame in trace.records]
    assert (min(sizes), max(sizes)) == (60, 1514)


def test_transport_checksums_are_right(trace):
    for _, _, src, dst, proto, data in datagrams(trace.records):
        assert sums_to_all_ones(src + dst + struct.pack("!HH", proto, len(data)) + data)


def test_addresses_stay_in_the_reserved_ranges(trace):
    for position, ranges in (
        (1, ("198.18.0.0/16", "2001:db8:1::/48")),
        (3, ("198.19.0.0/16", "2001:db8:2::/48")),
    ):
        hosts = {ipaddress.ip_address(key[position]) for key in trace.flows}
        counts = [sum(host in ipaddress.ip_network(net) for host in hosts) for net in ranges]
        assert sum(counts) == len(hosts)
        assert min(counts) > 50


def test_connections_open_once_respect_the_window_and_close(trace):
    for key, flow in trace.flows.items():
        if key[0] != 6:
            continue
        flags = [tcp_fields(packet)[2] for packet in flow]
        assert flags[0] == SYN and flags.count(SYN) == 1
        assert flags[-1] & RST or flags.count(FIN | ACK) == 2
        window_from = {}
        for packet in flow:
            seq, ack, bits, window = tcp_fields(packet)
            if packet.payload:
                acked, allowed = window_from[not packet.to_server]
                assert (seq + len(packet.payload) - acked) % 2**32 <= allowed
            window_from[packet.to_server] = ack, window if bits & SYN else window << 7


def test_background_flow_sizes_follow_the_distribution(trace):
    attacks = {flow_key(label) for label in trace.labels}
    sizes = [flow[-1].number for key, flow in trace.flows.items() if key not in attacks]
    assert sum(size <= 10 for size in sizes) / len(sizes) == pytest.approx(0.86, abs=0.015)
    assert sum(size <= 70 for size in sizes) / len(sizes) == pytest.approx(0.97, abs=0.007)
    assert sum(size > 1000 for size in sizes) / len(sizes) == pytest.approx(0.004, abs=0.002)


def test_rate_flows_and_attacks_are_spread_evenly(trace):
    start, end = trace.records[0][0], trace.records[-1][0] + 1e-5

    def fifth(time):
        return int(5 * (time - start) / (end - start))

    load = Counter()
    for time, frame in trace.records:
        load[fifth(time)] += len(frame)
    assert max(load.values()) < 1.01 * min(load.values())
    attacks = Counter(fifth(label["time"]) for label in trace.labels)
    assert all(15 <= attacks[part] <= 80 for part in range(5))
    assert sum(flow[-1].time > end - (end - start) / 100 for flow in trace.flows.values()) > 10


def flow_key(label):
    src, dst = (ipaddress.ip_address(label[name]).packed for name in ("src_ip", "dst_ip"))
    return label["proto"], src, label["src_port"], dst, label["dst_port"]


def test_labels_name_the_marker_and_the_packet_that_completes_it(trace):
    markers = rule_contents("suricata")
    for label in trace.labels:
        flow, marker = trace.flows[flow_key(label)], markers[label["sid"]]
        last = [packet.number for packet in flow].index(label["packet"])
        side = label["proto"], label["direction"] == "to_server"
        end = label["offset"] + label["length"]
        assert payload_so_far(flow[: last + 1], *side)[label["offset"] : end] == marker
        assert marker not in payload_so_far(flow[:last], *side)
        assert label["time"] == pytest.approx(flow[last].time, abs=5e-7, rel=0)
        assert label["position"] == ("head" if end <= 16384 else "tail")


def test_labels_have_the_documented_fields(trace):
    manual = (RULES.parent / "docs" / "traces.md").read_text()
    assert len({label["id"] for label in trace.labels}) == 200
    assert all(len(label) == 17 and label["version"] == 1 for label in trace.labels)
    assert all(f"`{field}`" in manual for field in trace.labels[0])
    assert all(f"`{kind.name}`" in manual for kind in KINDS)


def test_markers_appear_nowhere_else(trace):
    marked = {
        key
        for key, flow in trace.flows.items()
        if any(b"inert-9" in packet.payload for packet in flow)
    }
    assert marked and marked <= {flow_key(label) for label in trace.labels}


def test_split_markers_are_whole_in_no_frame(trace):
    data = trace.path.read_bytes()
    split = [kind for kind in KINDS if "split" in kind.name or "frag" in kind.name]
    assert len(split) == 8
    assert [kind.name for kind in split if kind.marker in data] == []


def test_most_attacks_are_early_and_some_are_far(trace):
    assert {label["kind"] for label in trace.labels} == {kind.name for kind in KINDS}
    assert sum(label["packet"] <= 30 for label in trace.labels) == 180
    assert sum(200_000 < label["offset"] < 1 << 20 for label in trace.labels) >= 6


@pytest.mark.parametrize("engine", ["suricata", "snort", "snort3"])
def test_each_kind_has_its_rule(engine):
    assert rule_contents(engine) == {kind.sid: kind.marker for kind in KINDS}


@pytest.mark.parametrize(
    "check",
    [
        test_transport_checksums_are_right,
        test_connections_open_once_respect_the_window_and_close,
        test_labels_name_the_marker_and_the_packet_that_completes_it,
        test_markers_appear_nowhere_else,
    ],
)
def test_placed_attacks_are_as_sound_as_the_others(placed, check):
    check(placed)


def test_placed_attacks_have_a_flow_each_and_say_where_they_are(placed):
    manual = (RULES.parent / "docs" / "traces.md").read_text()
    assert all(f"`{field}`" in manual for field in placed.labels[0])
    assert Counter(label["placement"] for label in placed.labels) == {"deep": 6, "keepalive": 8}
    assert len({flow_key(label) for label in placed.labels}) == 14
    markers = rule_contents("snort")
    for label in placed.labels:
        *before, last = placed.flows[flow_key(label)][: label["packet"]]
        assert label["straddles"] == (markers[label["sid"]] not in last.payload)
        if label["placement"] == "deep":
            assert 205_000 <= label["offset"] <= 10 << 20
        else:
            assert payload_so_far(before, 6, True).count(b" HTTP/1.1\r\n") >= 20
            assert sum(len(packet.payload) for packet in before if not packet.to_server) > 105_000
    assert sum(label["straddles"] for label in placed.labels) >= 2


def test_deep_attacks_are_log_uniform_over_every_kind():
    plans = plan_placed(Random(1), 60, 0)
    tenths = Counter(int(10 * math.log(plan.depth / 205_000, 10_000 / 205)) for plan in plans)
    assert tenths == dict.fromkeys(range(10), 6)
    assert list(Counter(plan.kind.name for plan in plans).values()) == [10] * 6
    assert sum(plan.straddle for plan in plans) == 14


def test_a_seed_keeps_its_trace_so_that_published_figures_repeat(tmp_path):
    generate(tmp_path, seed=3, size=12 << 20)
    files = (tmp_path / name for name in ("trace.pcap", "labels.jsonl"))
    contents = (path.read_bytes().replace(b', "class": "literal"', b"") for path in files)
    digests = [hashlib.sha256(content).hexdigest()[:16] for content in contents]
    assert digests == ["50ca33c9ae23a095", "d4cf9f05a939f9a4"]


def test_one_seed_gives_the_same_bytes_in_any_process(tmp_path):
    def files(seed, hash_seed):
        out = tmp_path / f"{seed}-{hash_seed}"
        command = [sys.executable, "-m", "scap_traces", "generate", "--size=5M", f"--seed={seed}"]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        subprocess.run([*command, "--out", out], check=True, env=environment)
        assert len(read_labels(out)) == 200
        return [(out / name).read_bytes() for name in ("trace.pcap", "labels.jsonl")]

    first = files(1, "1")
    assert first == files(1, "2")
    assert first[0] != files(2, "1")[0]


@pytest.mark.parametrize(("mix", "least", "most"), [("web", 0.2, 0.6), ("tls", 0.8, 1)])
def test_the_mix_sets_the_share_of_encrypted_bytes(mix, least, most):
    plans = list(plan_flows(Random(1), 1 << 30, MIXES[mix]))
    encrypted = sum(plan.cost for plan in plans if plan.service.startswith("tls"))
    assert least < encrypted / (1 << 30) < most


def test_the_short_mix_has_nothing_for_a_cutoff_to_remove(tmp_path):
    generate(tmp_path, seed=1, size=1 << 20, attacks=0, mix="short")
    sizes = Counter()
    for _, frame in read_pcap(tmp_path / "trace.pcap"):
        at = 34 if frame[12:14] == b"\x08\x00" else 54
        size = 4 if at == 34 else 16
        ends = (frame[at - (2 - i) * size :][:size] + frame[at + 2 * i :][:2] for i in (0, 1))
        sizes[frozenset(ends)] += 1
    assert len(sizes) > 500 and max(sizes.values()) <= 10


def test_the_costly_load_rules_are_a_small_part_of_the_whole_set():
    whole, costly = (set(load_rules("snort", 1000, 1, only)) for only in (False, True))
    assert costly < whole and 25 < len(costly) < 100
