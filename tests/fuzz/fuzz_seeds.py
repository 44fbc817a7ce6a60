"""First inputs for the fuzz targets: python fuzz_seeds.py TARGET DIRECTORY."""

import base64
import gzip
import json
import re
import struct
import sys
from pathlib import Path
from random import Random

from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TcpSession

ROOT = Path(__file__).resolve().parents[2]
RAW, OPEN, SEND, STRAY, WRAPPED, FRAGMENTS, WAIT, ACT = range(8)  # as in script.c
# The encapsulations of craft.c that are not Ethernet, each with its enum scap_link.
OTHER_LINKS = {0: 4, 1: 5, 2: 2, 3: 3, 10: 6, 11: 6, 12: 7}


def frames():
    session = TcpSession(Endpoint.parse("198.18.0.1", 20001), Endpoint.parse("198.19.0.1", 80))
    session.handshake()
    session.send(TO_CLIENT, b"." * 100, fragment_at=[40])
    session.close()
    return session.frames


def scripts():
    rng = Random(1)
    raw = b"".join(bytes([RAW, 0, len(frame)]) + frame for frame in frames())
    for how in range(0, 128, 3):
        steps = [bytes([OPEN, 2 * flow, 1, 2]) for flow in range(4)]
        for _ in range(12):
            steps.append(bytes([SEND, rng.randrange(8), rng.randrange(256)]))
            steps.append(bytes([rng.choice([WAIT, ACT]), rng.randrange(32)]))
        steps.append(bytes([FRAGMENTS, 0, 2, 0x70, 0x78]))
        for wrapping in (how // 3, 63 - how // 3):
            steps.append(bytes([WRAPPED, 0, 16, 0, 9, 0, 0, 0, 0, wrapping, 0, 0]))
        yield bytes([how, 1 | how % 16 << 4]) + b"".join(steps) + raw * (how % 2)
    for wrapping, link in OTHER_LINKS.items():
        yield bytes([0, link, OPEN, 0, 1, 2, WRAPPED, 0, 16, 0, 9, 0, 0, 0, 0, wrapping, 0, 0])


def options():
    table = (ROOT / "docs/options.md").read_text()
    for name, default in re.findall(r"^\| `([\w-]+)` \| (\S+) \|", table, re.MULTILINE):
        yield f"{name}={default},memory=64M".encode()
    yield b'priority="1:22,25,8000-8080",priority="-1:net 198.18.0.0/16",never-cut=2001:db8::/32'
    yield b'limit 100, allowance 5 interval 1000 high 0.9 low 0.5 triage no stats_file "a b"'
    yield b"never_cut { 198.18.0.0/24 22 }"
    yield from (b"2026-01-31T14:00:00.5+01:00", b"1769868000.25", b"90min ago")
    for name in ("example", "protocols"):
        yield from (ROOT / f"rules/{name}.patterns").read_bytes().splitlines()


def rules():
    for name in ("suricata.rules", "snort.rules"):
        yield from (ROOT / "rules" / name).read_bytes().splitlines(keepends=True)
    yield (ROOT / "rules/snort.conf").read_bytes()
    yield b'#begin\n#end\nalert http\n( /* "*" */ http_header:request; # a\n content:"a\\x41|1|b";)'
    yield b'drop tcp $A -> any 8 (content:"abcd",width 16,fast_pattern_offset 1; service:a,ftp;)'
    yield b'alert (pcre:"/"\\;/"; regex:"/a/"; reference:url,a(b); enable:no;) END'
    yield b"stream_tcp=\nstream_tcp.idle_timeout=9\nudp.gtp_ports=1 2 3 4\n-k\nnoip\n--rule=a (b)"
    yield b"ips.variables.paths.A=b\npolicy=a\nips.variables.nets.B=::1\nips.include=$A\n-Q"
    yield b"ipvar A [198.18.0.0/24,!::1]\npass ip [$A,![198.19.0.1-198.19.0.9]] 1 <> ::2 2 ()\n"
    yield b"1,Bad\n198.19.0.0/28,1,9\nalert ip any any -> any any (iprep:src,Bad,>,5;)\n"
    yield b"YS5leGFtcGxl,3\nalert dns any any -> any any (dns.query; datarep:s,>,1;)\n"
    yield b"2001:db8::1\nalert ip any any -> any any (ip.src; dataset:isset,i;)\n"
    yield b'alert tls any any -> any any (ja3.hash; content:"0b95bca55cf69194"; smb.share;)\n'
    yield b"var A b\r\ninclude $(A:-c)\r\nportvar P [80,!81,90:]\r\n"
    yield (
        b'alert http any any <> any [80,$P] (msg:"a\\;"; \\\r\n  http.uri; content:!"|41 42|c"; '
        b'nocase; to_lowercase; uricontent:"abcdefghijkl"; fast_pattern:2,8; rawbytes; sid:1;)\n'
    )


def messages():
    extensions = bytes.fromhex("000a00040002001d000b00020100001000050003026832002b0003020304")
    body = b"\3\3" + bytes(33) + b"\0\2\x13\1\1\0\0" + bytes([len(extensions)]) + extensions
    yield b"\0\7\x16\3\1\0" + bytes([len(body) + 4, 1, 0, 0, len(body)]) + body
    yield b"\0\7GET / HTTP/1.1\r\nHost: a\r\n\r\nbody"
    yield b"\0\7SSH-2.0-a\r\n\0\0\0\4abcdefgh"
    yield b"\0\7\x16\3\3\0\x0a\2\0\0\2ab\x0e\0\0\0\x17\3\3\0\1a"
    yield b"\2\7\0\4abcdefgh"
    yield b"\1\7" + b"\xc0\0\0\0\1\x08ab" * 2


def spools():
    header = struct.pack("=8sIIQIi16s", b"SCAPSPOL", 1, 0, 0, 256 << 10, 1, b"eth0")

    def block(first):
        records = b"".join(
            struct.pack("=QQIIII40x", number, number, 64, 64, 0, 0) + bytes(64)
            for number in range(first, first + 6, 2)
        )
        ranges = (first, first + 4) * 2
        start = struct.pack("=Q4sIII4Q", 0, b"SBLK", 56 + len(records), 3, 0, *ranges)
        return (start + records).ljust(1024, b"\0")

    yield b"\0" + header + block(2) + block(1)


def segments():
    for frame in frames():
        padded = frame + bytes(-len(frame) % 4) + struct.pack("=HHQQI", 0x8001, 16, 1, 2, 0)
        size = 32 + len(padded)
        block = struct.pack("=7I", 6, size, 0, 1, 2, len(frame), len(frame)) + padded
        yield b"\3" + (block + struct.pack("=I", size)) * 3


def alerts():
    yield b"01/02-03:04:05.000006  [**] [1:2:3] m [**] [Priority: 0] {TCP} 2001:db8::1:1 -> ::2:2"
    event = {"timestamp": "2026-01-02T03:04:05.000006+0100", "event_type": "alert", "proto": "UDP"}
    event |= {"src_ip": "198.18.0.1", "dest_ip": "198.19.0.1", "alert": {"signature_id": 1}}
    yield json.dumps(event).encode()
    yield b'26/01/02-03:04:05.000006 [**] [1:2:3] "m" [**] {ICMP} 2001:db8::1 -> ::2'
    start = b'{ "timestamp" : "01/02-03:04:05.000006", "msg" : "a "b"", "proto" : "TCP", '
    yield start + b'"rule" : "1:2:3", "src_ap" : "::1:1", "dst_addr" : "::2", "dst_port" : 2 }'


def files():
    yield from alerts()
    for order, magic in [("<", 0xA1B2C3D4), (">", 0xA1B23C4D)]:
        capture = struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 65535, 1)
        capture += b"".join(struct.pack(order + "4I", 1, 2, len(f), len(f)) + f for f in frames())
        yield from (capture, gzip.compress(capture, mtime=0) * 2)
    flow = {"proto": 6, "src_ip": "2001:db8::1", "src_port": 1, "dst_ip": "2001:db8::2"}
    flow |= {"vlan": [1, 2], "tunnel_id": 3, "permille": 5, "deferred": {"packets": 1}}
    ranges = [{"direction": "to_client", "reason": "memory", "from": 1, "to": 5, "bytes": 4}]
    times = {"version": 1, "run": 1, "start": 1.5, "end": 2.5, "time": 2.5, "source": "eth0"}
    for record in (
        flow | {"type": "flow", "ranges": ranges, "number": 2, "reintroduced": 1},
        {"running": True, "live": True, "settled": 2.0, "records": 1, "filter": "tcp"},
        {"seen": 2, "step": 4, "cutoff": 9, "shed_by": {"memory": 1}, "costliest_flows": [flow]},
    ):
        yield json.dumps(times | record).encode() + b"\n"


def fleet():
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    head = block(0x0A0D0D0A, struct.pack("<IHHqHH2s", 0x1A2B3C4D, 1, 0, -1, 1, 2, b"hi"))
    head += block(1, struct.pack("<HHI", 1, 0, 0))
    for frame in frames():
        yield frame
        yield head + block(6, struct.pack("<5I", 0, 1, 2, len(frame), len(frame)) + frame)
    flow = {"proto": 6, "src_ip": "198.18.0.1", "src_port": 1, "dst_ip": "198.19.0.1"}
    flags = (True, True, False)
    lines = 2 * [{"start_ns": 1, "end_ns": 9 * 10**10, "filtered": False}]
    lines += [
        flow | {"count": [at * 10**9, 10**10, at % 2, packets, 2, 90, 0, 40, 50, 64, *flags]}
        for at, packets in ((3, 5), (3, 4), (4, 3), (4, 3), (5, 1))
    ]
    lines += [{"missing": "aged", "start_ns": 5, "end_ns": 7}]
    lines += [{"selection": {"hosts": ["198.18.0.0/16"], "from": "now", "alert": flow}}]
    yield "\n".join(map(json.dumps, lines)).encode()
    claims = base64.urlsafe_b64encode(b'{"name":"a","exp":5,"nats":{"tags":["sensor"]}}')
    token = b"-----BEGIN NATS USER JWT-----\ne30.%s.c2ln\n" % claims.rstrip(b"=")
    rest = b"-----BEGIN USER NKEY SEED-----\nSUA\nBroker: tls://[::1]:4222\n"
    yield token + rest + b"-----BEGIN CERTIFICATE-----\n"


SEEDS = {
    "packets": scripts,
    "reassembly": scripts,
    "options": options,
    "rules": rules,
    "message": messages,
    "spool": spools,
    "files": files,
    "segment": segments,
    "fleet": fleet,
}


def write_seeds(target, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (directory / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]))
