"""scap-classify. Every sample goes to port 7000, so only its payload can tell."""

from random import Random

import pytest
from apps_runner import App, both_builds, datagrams, talk

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.paths import ROOT

pytestmark = both_builds

QUESTION = b"\x12\x34\x01\x00\x00\x01" + bytes(6) + b"\x07example\x04test\x00\x00\x01\x00\x01"
RPC_CALL = b"\x00\x00\x00\x07" + bytes(7) + b"\x02\x00\x01\x86\xa3"
TCP_SAMPLES = [
    ("http", b"GET /a HTTP/1.1\r\n\r\n", b""),
    ("http", b"", b"HTTP/1.0 200 OK\r\n\r\n"),
    ("http2", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b""),
    ("tls", bytes.fromhex("1603010200010001fc0303"), b""),
    ("ssh", b"", b"SSH-2.0-OpenSSH_9.2\r\n"),
    ("smtp", b"", b"220 ftp.example.test ESMTP\r\n"),
    ("smtp", b"ehlo a.test\r\n", b"220 hello\r\n250 ok\r\n"),
    ("ftp", b"", b"220 (vsFTPd 3.0.3)\r\n"),
    ("ftp", b"USER a\r\n", b"220-hello\r\n220 there\r\n331 password\r\n"),
    ("pop3", b"USER a\r\n", b"+OK ready\r\n"),
    ("imap", b"", b"* OK ready\r\n"),
    ("dns", len(QUESTION).to_bytes(2) + QUESTION, b""),
    ("smb", b"\x00\x00\x00\x66\xfeSMB", b""),
    ("sunrpc", b"\x80\x00\x00\x28" + RPC_CALL, b""),
    ("bittorrent", b"\x13BitTorrent protocol", b""),
    ("telnet", b"", b"\xff\xfd\x18\xff\xfd\x20"),
    ("rdp", b"\x03\x00\x00\x2b\x26\xe0" + bytes(5) + b"Cookie: mstshash=a\r\n", b""),
    ("vnc", b"", b"RFB 003.008\n"),
    ("dcerpc", b"\x05\x00\x0b\x03\x10\x00\x00\x00", b""),
    ("mysql", b"", b"\x4a\x00\x00\x00\x0a8.0.36\x00"),
    ("postgresql", bytes.fromhex("0000000804d2162f"), b"N"),
    ("redis", b"*1\r\n$4\r\nPING\r\n", b"+PONG\r\n"),
    ("mqtt", b"\x10\x0c\x00\x04MQTT", b""),
    ("amqp", b"AMQP\x00\x00\x09\x01", b""),
    ("ldap", bytes.fromhex("300c020101600702010304008000"), b""),
    ("rtsp", b"OPTIONS rtsp://a.test/ RTSP/1.0\r\n", b""),
    ("unknown", b"see GET /a HTTP/1.1\r\n", b"220 hello\r\n"),
    ("unknown", b"", b""),
]
UDP_SAMPLES = [
    ("dns", QUESTION),
    ("dns", b"\x12\x34\x81\x80" + QUESTION[4:]),
    ("quic", b"\xc3\x00\x00\x00\x01\x08" + bytes(1194)),
    ("dtls", b"\x16\xfe\xfd" + bytes(8) + b"\x00\x80\x01"),
    ("dhcp", b"\x01\x01\x06" + bytes(233) + b"\x63\x82\x53\x63"),
    ("ssdp", b"M-SEARCH * HTTP/1.1\r\n"),
    ("tftp", b"\x00\x01boot.img\x00octet\x00"),
    ("snmp", b"\x30\x26\x02\x01\x01\x04\x06public"),
    ("kerberos", bytes.fromhex("6a81b03081ada103020105")),
    ("sip", b"INVITE sip:a@b.test SIP/2.0\r\n"),
    ("stun", bytes.fromhex("000100002112a442") + bytes(12)),
    ("unknown", b"SSH-2.0-x\r\n"),
]


@pytest.fixture
def classify(build, tmp_path):
    return App("scap-classify", build, tmp_path)


def exchange(request, reply, number=1):
    turns = (TO_SERVER, request), (TO_CLIENT, reply)
    return talk(*(turn for turn in turns if turn[1]), number=number)


def names(records):
    return [record["app"] for record in sorted(records, key=lambda record: record["src_port"])]


def test_every_built_in_protocol_is_recognised(classify):
    frames = [f for n, (_, *both) in enumerate(TCP_SAMPLES) for f in exchange(*both, n)]
    for number, (_, payload) in enumerate(UDP_SAMPLES):
        frames += datagrams((TO_SERVER, payload), number=number)
    expected = [sample[0] for sample in TCP_SAMPLES + UDP_SAMPLES]
    assert names(classify.records(frames)) == expected
    lines = (ROOT / "rules/protocols.patterns").read_text().splitlines()
    assert {line.split()[0] for line in lines if line[:1].isalpha()} <= set(expected)


def test_random_payloads_are_unknown(classify):
    rng, frames = Random(1), []
    for number in range(500):
        frames += exchange(rng.randbytes(300), rng.randbytes(300), number)
        frames += datagrams((TO_SERVER, rng.randbytes(300)), number=number)
    assert names(classify.records(frames, "-w", 2)) == ["unknown"] * 1000


def test_a_discarded_connection_is_counted_to_its_end(classify):
    frames = exchange(b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n".ljust(200_000))
    (record,) = classify.records(frames, "--cutoff", "none")
    assert (record["type"], record["app"], record["ended"]) == ("class", "http", "fin")
    assert record["to_client"]["bytes"] == 200_000
    assert record["to_client"]["packets"] + record["to_server"]["packets"] == len(frames)


def test_what_follows_a_gap_is_not_a_beginning(classify):
    assert names(classify.records(talk((TO_SERVER, 10), (TO_SERVER, b"SSH-2.0-x")))) == ["unknown"]


def test_a_users_pattern_outranks_a_built_in_one_that_matches_sooner(classify):
    (classify.directory / "own.txt").write_text('billing "POST /invoice" to_server\nown /^OWN1/\n')
    reply = b"HTTP/1.1 200 OK\r\n\r\n".ljust(5000)
    frames = exchange(b"POST /invoice HTTP/1.1\r\n\r\n", reply, 1)
    frames += exchange(b"POST /other HTTP/1.1\r\n\r\n", reply, 2) + exchange(b"OWN1", b"", 3)
    assert names(classify.records(frames, "-p", "own.txt")) == ["billing", "http", "own"]


def test_the_generated_trace_is_classified_as_its_ports_say(classify, labelled_trace):
    by_port = {21: "ftp", 25: "smtp", 53: "dns", 80: "http", 443: "tls"}
    records = classify.run(labelled_trace / "trace.pcap").records
    found = {
        (record["dst_port"], record["app"])
        for record in records
        if record["dst_port"] in by_port and record["to_server"]["bytes"]
    }
    assert found == set(by_port.items())
