"""Small generated inputs for the harness's tests, and the engines to run on them."""

import ipaddress
import json
import struct
from pathlib import Path

import pytest

from scap_eval.bed import require_bed
from scap_eval.errors import EvalError
from support.paths import SURICATA
from support.skips import need_snort, need_snort3

MARKER = b"inert-test-marker"
SID = 4242
RULE = f'alert udp any any -> any 7777 (msg:"marker"; content:"{MARKER.decode()}"; sid:{SID};)\n'
START = 1_700_000_000
LABEL = {
    "sid": SID,
    "proto": 17,
    "src_ip": "198.18.0.1",
    "src_port": 2000,
    "dst_ip": "198.19.0.1",
    "dst_port": 7777,
}


def need_bed():
    try:
        require_bed()
    except EvalError as error:
        pytest.skip(str(error))


def need_engine(name):
    if name == "snort3":
        return Path(need_snort3())
    binary = Path(need_snort()) if name == "snort" else SURICATA
    assert binary.exists(), f"{binary} is not built; run make"
    return binary


def checksum(data):
    data += b"\0" * (len(data) % 2)
    total = sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF
    return struct.pack("!H", 0xFFFF - total)


def udp_frame(label, payload):
    source, destination = (ipaddress.ip_address(label[key]) for key in ("src_ip", "dst_ip"))
    addresses = source.packed + destination.packed
    length = 8 + len(payload)
    udp = struct.pack("!HHH", label["src_port"], label["dst_port"], length)
    udp += checksum(addresses + struct.pack("!HH", 17, length) + udp + payload) + payload
    macs = bytes.fromhex("020000000002 020000000001")
    if source.version == 6:
        return macs + struct.pack("!HIHBB", 0x86DD, 6 << 28, length, 17, 64) + addresses + udp
    header = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, 64, 17)
    return macs + b"\x08\x00" + header + checksum(header + addresses) + addresses + udp


def write_pcap(path, frames, link_type=1):
    """One frame each second from START."""
    records = [struct.pack("<IHHQII", 0xA1B2C3D4, 2, 4, 0, 65535, link_type)]
    for number, frame in enumerate(frames):
        records.append(struct.pack("<IIII", START + number, 0, len(frame), len(frame)) + frame)
    path.write_bytes(b"".join(records))
    return path


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_workload(directory, packets=200):
    """trace.pcap with one IPv4 and one IPv6 marker, labels.jsonl, test.rules and snort.conf."""
    labels = [LABEL, LABEL | {"src_ip": "2001:db8::1", "dst_ip": "2001:db8::2"}]
    frames = [udp_frame(label, MARKER) for label in labels]
    frames += [udp_frame(LABEL | {"src_port": 3000}, b"x" * 1000)] * (packets - len(frames))
    write_pcap(directory / "trace.pcap", frames)
    write_jsonl(directory / "labels.jsonl", labels)
    (directory / "test.rules").write_text(RULE)
    (directory / "snort.conf").write_text("# UDP rules need no preprocessor.\n")
    return directory
