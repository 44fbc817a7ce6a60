"""The ledger's Community IDs, against those of the real Suricata's EVE log."""

import base64
import hashlib
import json
import shutil
import subprocess
from ipaddress import ip_address

import pytest

from scap_traces.packets import Endpoint, ip_frame
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession
from support.engines import Suricata
from support.scapctl import NO, UNKNOWN, YES
from support.sending import pour
from support.traffic import connect, download, json_lines, saved, tagged

ICMP, GRE, ESP, ICMPV6, OSPF, SCTP = 1, 47, 50, 58, 89, 132
ABSENT = "1:" + "A" * 27 + "="
ENDS = [
    (("198.18.0.1", 40000), ("198.19.0.1", 7000)),
    (("198.19.0.2", 300), ("198.18.0.2", 7001)),
    (("198.18.1.255", 40000), ("198.18.2.1", 7002)),
    (("198.18.0.3", 40000), ("198.18.0.3", 7003)),
    (("2001:db8::1", 40000), ("2001:db8::2", 7004)),
    (("2001:db8:1::1", 300), ("2001:db8::ff00", 7005)),
]


def conversations():
    frames = []
    for client, server in ENDS:
        ends = Endpoint.parse(*client), Endpoint.parse(*server)
        tcp, udp = TcpSession(*ends), UdpSession(*ends)
        tcp.handshake()
        for session in (tcp, udp):
            for direction in (TO_SERVER, TO_CLIENT) * 3:
                session.send(direction, b"." * 600)
        frames += tcp.frames + [tagged(frame, (0x8100, 5)) for frame in udp.frames]
    return frames


def eve_settings(seed):
    prefix = "outputs.1.eve-log.community-id"
    return ["--set", f"{prefix}=yes", "--set", f"{prefix}-seed={seed}"]


@pytest.mark.parametrize("seed", [0, 4711])
def test_they_equal_suricatas(scapctl, tmp_path, seed):
    engine, whole = Suricata(tmp_path), connect(99)
    capture = saved(tmp_path / "in.pcap", conversations() + whole.frames)
    engine.read(capture, *eve_settings(seed), options=["cutoff=100"])
    theirs = {
        (event["proto"], event["dest_port"], event["src_ip"]): event["community_id"]
        for event in engine.events("flow")
    }
    inspected = theirs.pop(("TCP", 7000, "198.18.0.99"))
    assert len(theirs) == 2 * len(ENDS)
    assert sorted(record["community_id"] for record in engine.ledger()) == sorted(theirs.values())

    wanted = theirs["UDP", 7000, "198.18.0.1"]
    result = scapctl("ledger", engine.ledger_file, "--community-id", wanted)
    assert result.status == NO and result.out.count("udp ") == 1
    assert "udp 198.18.0.1:40000 > 198.19.0.1:7000 vlan 5" in result.out
    result = scapctl("ledger", engine.ledger_file, "--community-id", inspected)
    assert result.status == YES and f"have the seed {seed}" in result.out


def test_the_seed_of_a_disabled_log_is_not_taken(tmp_path):
    engine, off = Suricata(tmp_path), ["--set", "outputs.1.eve-log.enabled=no"]
    engine.read(saved(tmp_path / "in.pcap", connect(1).frames), *eve_settings(7), *off)
    assert json_lines(tmp_path / "ledger.jsonl.runs")[0]["community_id_seed"] == 0


def portless(protocol, header, ends, body=600):
    source, target = (Endpoint.parse(address, 0).address for address in ends)
    return [ip_frame(source, target, protocol, header + bytes(body))] * 3


def icmp(kind, ends, code=0):
    return portless(ICMPV6 if ":" in ends[0] else ICMP, bytes([kind, code]), ends)


def esp(spi, ends):
    return portless(ESP, spi.to_bytes(4), ends)


def hosts(number):
    """In both versions of IP, with the lower address first and last."""
    for prefix in (f"198.18.{number}.", f"2001:db8:{number}::"):
        yield prefix + "1", prefix + "2"
        yield prefix + "4", prefix + "3"


def test_those_of_protocols_without_ports_equal_suricatas(scapctl, tmp_path):
    engine, frames = Suricata(tmp_path), []
    for kind in [*range(20), *range(128, 160)]:
        frames += [frame for ends in hosts(kind) for frame in icmp(kind, ends, code=kind % 2)]
    for ends in hosts(200):
        frames += icmp(128, ends) + icmp(129, ends[::-1]) + icmp(13, ends) + icmp(135, ends)
        frames += esp(0x1234ABCD, ends) + esp(0x00C0FFEE, ends[::-1])
        frames += portless(GRE, b"\x00\x00\x88\xb5", ends) + portless(OSPF, b"", ends)
        frames += portless(SCTP, b"\x9c\x40\x1b\x58", ends)
    carriers = [Endpoint.parse(address, 0).address for address in next(hosts(201))]
    frames += [ip_frame(*carriers, GRE, b"\x00\x00\x08\x00" + f[14:]) for f in download(1, 3000)]
    engine.read(saved(tmp_path / "in.pcap", frames), *eve_settings(9), options=["cutoff=100"])

    ours = {
        (community_id, frozenset([record["src_ip"], record["dst_ip"]]))
        for record in engine.ledger()
        if record["type"] == "flow"
        for community_id in record.get("community_ids", [record["community_id"]])
    }
    flows = engine.events("flow")
    assert {"ICMP", "IPv6-ICMP", "ESP", "SCTP", "TCP"} <= {flow["proto"] for flow in flows}
    for flow in flows:
        ends = frozenset(str(ip_address(flow[end])) for end in ("src_ip", "dest_ip"))
        assert (flow["community_id"], ends) in ours, flow
    for flow in {flow["proto"]: flow for flow in flows}.values():
        result = scapctl("ledger", engine.ledger_file, "--community-id", flow["community_id"])
        assert result.status == NO and "1 flow open" in result.out
    assert scapctl("ledger", engine.ledger_file, "--community-id", ABSENT).status == YES


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_the_specifications_are_listed_too(scapctl, tmp_path):
    """Zeek logs these, and tshark has the reference implementation."""
    engine, frames = Suricata(tmp_path), []
    for kind in [*range(20), *range(128, 160)]:
        for ends in hosts(kind):
            frames += icmp(kind, ends) + icmp(kind, ends, code=3) + icmp(kind, ends[::-1], code=1)
    for ends in hosts(200):
        frames += esp(0x1234ABCD, ends) + portless(OSPF, b"", ends)
    capture = saved(tmp_path / "in.pcap", frames)
    engine.read(capture, options=["cutoff=100"])
    command = ["tshark", "-n", "-r", capture, "--enable-protocol", "communityid", "-T", "fields"]
    theirs = subprocess.check_output([*command, "-e", "communityid"], text=True).splitlines()
    # A few types are malformed with a body of zeros, and get no ID.
    assert len(theirs) == len(frames) > 20 * theirs.count("")

    lists = [record["community_ids"] for record in engine.ledger()]
    assert all(len(set(ids)) == len(ids) for ids in lists)
    assert set(theirs) - {""} <= {community_id for ids in lists for community_id in ids}
    unreachable = theirs[frames.index(icmp(3, next(hosts(3)), code=3)[0])]
    assert scapctl("ledger", engine.ledger_file, "--community-id", unreachable).status == NO


def test_gre_has_an_id_with_ports_of_zero_and_one_without_ports(tmp_path):
    engine, ends = Suricata(tmp_path), next(hosts(1))
    frames = portless(GRE, b"\x00\x00\x88\xb5", ends)
    engine.read(saved(tmp_path / "in.pcap", frames), options=["cutoff=100"])
    hashed = bytes(2) + b"".join(ip_address(end).packed for end in ends) + bytes([GRE, 0])
    digests = [hashlib.sha1(hashed + ports).digest() for ports in (bytes(4), b"")]
    (record,) = engine.ledger()
    assert record["community_ids"] == [f"1:{base64.b64encode(d).decode()}" for d in digests]
    assert record["community_id"] == record["community_ids"][0]


def test_an_spi_that_only_the_kernel_saw_does_not_pass_for_inspected(scapctl, bed, tmp_path):
    engine, ends = Suricata(tmp_path), next(hosts(1))
    with engine.listen(bed, options=["cutoff=100"]) as running:
        for sent, spi in ((30, 0x1111), (60, 0x2222)):
            pour(bed, esp(spi, ends) * 10, running.process.pid)
            engine.wait_for_packets(sent)
        running.stop()
    assert engine.stats()["kernel_dropped"] >= 30
    result = scapctl("ledger", engine.ledger_file, "--community-id", ABSENT)
    assert result.status == UNKNOWN and "may have this Community ID" in result.out


def test_a_flow_with_more_ids_than_are_listed_does_not_pass_for_inspected(scapctl, tmp_path):
    engine, ends = Suricata(tmp_path), next(hosts(1))
    frames = [frame for spi in range(256, 276) for frame in esp(spi, ends)]
    engine.read(saved(tmp_path / "in.pcap", frames), *eve_settings(0), options=["cutoff=100"])
    result = scapctl("ledger", engine.ledger_file, "--community-id", ABSENT)
    assert result.status == UNKNOWN and "may have this Community ID" in result.out


@pytest.mark.parametrize("protocol", [ICMP, ESP])
def test_nor_does_one_in_a_ledger_of_version_1(scapctl, tmp_path, protocol):
    engine, frames = Suricata(tmp_path), portless(protocol, b"", next(hosts(1)))
    engine.read(saved(tmp_path / "in.pcap", frames), options=["cutoff=100"])
    (record,) = engine.ledger()
    del record["community_ids"]
    if protocol == ICMP:
        del record["community_id"]
    engine.ledger_file.write_text(json.dumps(record) + "\n")
    assert scapctl("ledger", engine.ledger_file, "--community-id", ABSENT).status == UNKNOWN
    assert scapctl("ledger", engine.ledger_file, "--host", "198.18.1.2").status == NO
