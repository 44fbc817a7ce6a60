"""The sensor mix and its class attacks. tests/engines/test_classes.py has the engines' view."""

import base64
import ipaddress
import re
import zlib
from collections import Counter
from urllib.parse import unquote_to_bytes

import pytest
import test_traces_generate as usual
from test_traces_generate import RULES, flow_key, generated, payload_so_far

from scap_traces.classes import indicators
from scap_traces.classes.catalogue import CLASSES, DECOY
from scap_traces.generate import generate
from scap_traces.protocols.quic import InitialKeys
from scap_traces.sessions import TO_CLIENT, TO_SERVER

KINDS = {kind.name: kind for kinds in CLASSES.values() for kind in kinds}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("sensor"), size=usual.SIZE, mix="sensor")


def labels_of(trace, *classes):
    labels = [label for label in trace.labels if label["class"] in classes]
    assert labels
    return labels


def stream_of(trace, label, packets=None):
    flow = trace.flows[flow_key(label)][:packets]
    return payload_so_far(flow, label["proto"], label["direction"] == "to_server")


def span_of(trace, label):
    return stream_of(trace, label, label["packet"])[label["offset"] :][: label["length"]]


@pytest.mark.parametrize(
    "check",
    [
        usual.test_size_is_near_the_request,
        usual.test_frames_fit_ethernet,
        usual.test_transport_checksums_are_right,
        usual.test_addresses_stay_in_the_reserved_ranges,
    ],
)
def test_the_sensor_mix_is_as_sound_as_the_web_mix(trace, check):
    check(trace)


def test_each_class_has_forty_attacks_spread_through_the_trace(trace):
    counts = Counter(label["class"] for label in trace.labels)
    assert counts == dict.fromkeys(CLASSES.keys() - {DECOY}, 40) | {"literal": 200}
    assert len({label["id"] for label in trace.labels}) == len(trace.labels)
    start, end = trace.records[0][0], trace.records[-1][0] + 1e-5
    for name in counts:
        thirds = {int(3 * (one["time"] - start) / (end - start)) for one in labels_of(trace, name)}
        assert thirds == {0, 1, 2}


def test_a_label_has_the_time_of_its_packet(trace):
    for label in trace.labels:
        flow = trace.flows[flow_key(label)]
        (packet,) = (packet for packet in flow if packet.number == label["packet"])
        assert label["time"] == pytest.approx(packet.time, abs=5e-7, rel=0)


def test_hidden_markers_are_nowhere_on_the_wire(trace):
    for label in labels_of(trace, "quic", "compressed-body", "encoded-uri", "pattern-only", "smb"):
        stream = stream_of(trace, label)
        assert b"inert" not in stream and str(label["sid"]).encode() not in stream


def test_a_label_covers_just_what_decodes_to_the_marker(trace):
    for label in labels_of(trace, "encoded-uri"):
        assert unquote_to_bytes(span_of(trace, label)) == KINDS[label["kind"]].marker
    depths = []
    for label in labels_of(trace, "compressed-body"):
        span, marker = span_of(trace, label), KINDS[label["kind"]].marker
        assert marker not in zlib.decompressobj(31).decompress(span[:-1])
        depths.append(zlib.decompressobj(31).decompress(span).index(marker))
    assert min(depths) < 1500 and 7500 < max(depths) <= 9000


def test_some_hellos_take_two_packets(trace):
    for name in ("sni-dataset", "ja3", "ja4", "quic"):
        assert len({label["packet"] for label in labels_of(trace, name)}) == 2


def test_a_counted_attack_has_a_source_to_itself(trace):
    counted = labels_of(trace, "threshold", "scan")
    assert counted == [label for label in trace.labels if label.get("match") == "source"]
    assert len({label["src_ip"] for label in counted}) == len(counted)
    for label in counted:
        ports = [key[4] for key in trace.flows if key[1] == flow_key(label)[1]]
        if label["class"] == "scan":
            assert 20 <= len(ports) <= 80 and all(7400 <= port < 7500 for port in ports)
        else:
            assert set(ports) == {80}


def test_only_their_attacks_use_the_listed_addresses(trace):
    listed = {ip for host in indicators.LISTED_CLIENTS + indicators.LISTED_SERVERS for ip in host}
    flows = {key for key in trace.flows if key[1] in listed or key[3] in listed}
    assert flows == {flow_key(label) for label in labels_of(trace, "address-list")}


def test_the_background_has_quic_gzip_smb_and_elephants(trace):
    attacks = {flow_key(label) for label in trace.labels}
    flows = {key: flow for key, flow in trace.flows.items() if key not in attacks}
    assert {(17, 443), (6, 445)} <= {(key[0], key[4]) for key in flows}
    packets = (packet for flow in flows.values() for packet in flow)
    assert sum(b"Content-Encoding: gzip" in packet.payload for packet in packets) > 50
    assert max(map(len, flows.values())) > 1000


def test_a_seed_fixes_the_sensor_mix(trace, tmp_path):
    generate(tmp_path, seed=7, size=usual.SIZE, mix="sensor")
    assert (tmp_path / "trace.pcap").read_bytes() == trace.path.read_bytes()


def test_initial_keys_are_those_of_rfc_9001():
    first_id = bytes.fromhex("8394c8f03e515708")
    client, server = InitialKeys(first_id, TO_SERVER), InitialKeys(first_id, TO_CLIENT)
    assert client.key.hex() == "1f369613dd76d5467730efcbe3b1a22d"
    assert client.iv.hex() == "fa044b2f42a3fd3b46fb255c"
    assert client.header_key.hex() == "9f50449e04a0e810283a1e9933adedd2"
    assert server.key.hex() == "cf3a5331653c364c88f0f379b6067e37"


@pytest.mark.parametrize("engine", ["suricata", "snort", "snort3"])
def test_rules_state_their_class_and_priority(engine):
    text = (RULES / f"{engine}-classes.rules").read_text()
    rules = re.findall(r"metadata: scap_class (\S+); priority:(\d); sid:(90002\d\d);", text)
    assert len(rules) == text.count("sid:")
    assert {priority for _, priority, _ in rules} == {"1", "2", "3"}
    stated = {int(sid): name for name, _, sid in rules}
    for name in set(stated.values()):
        assert {stated[kind.sid] for kind in CLASSES[name]} == {name}
    hosts = indicators.LISTED_SERVERS + indicators.LISTED_CLIENTS
    listed = ",".join(re.findall(r"\[(198.*?)\]", text)).split(",")
    assert {ipaddress.ip_address(ip).packed for ip in listed} == {ip for h in hosts for ip in h}


@pytest.mark.parametrize(
    ("file", "names"), [("dns", indicators.DNS_NAMES), ("sni", indicators.SERVER_NAMES)]
)
def test_the_datasets_hold_the_generators_names(file, names):
    lines = (RULES / f"classes-{file}.lst").read_text().splitlines()
    assert tuple(base64.b64decode(line).decode() for line in lines) == names


def test_the_manual_has_every_class_and_kind():
    manual = (RULES.parent / "docs/traces.md").read_text()
    assert [name for name in (*CLASSES, *KINDS, "match") if f"`{name}`" not in manual] == []
