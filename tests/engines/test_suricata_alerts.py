"""The plugin tells the feed which flows have alerted."""

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.engines import MARKER_RULE, Suricata
from support.sending import play
from support.traffic import connect, in_vxlan

RULES = f"""{MARKER_RULE}
alert http any any -> any any (http.uri; content:"/parsed"; sid:2;)
alert tcp any any -> any any (content:"SILENT"; flowbits:set,a; flowbits:noalert; sid:3;)
pass tcp any any -> any any (content:"TRUSTED"; sid:4;)
"""


def exchange(number, path):
    session = connect(number, port=80)
    for _ in range(2):
        session.send(TO_SERVER, b"GET /" + path + b" HTTP/1.1\r\nHost: a.test\r\n\r\n")
        session.send(TO_CLIENT, b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    return session.frames


def test_only_flows_with_an_alert_are_promoted(bed, tmp_path):
    engine = Suricata(tmp_path, RULES)
    steps = [
        (exchange(1, b"benign") + exchange(2, b"SILENT") + exchange(3, b"TRUSTED"), 0),
        (exchange(4, b"MARKER"), 1),
        (exchange(5, b"parsed"), 2),
        ([in_vxlan(frame, 1) for frame in exchange(6, b"MARKER")], 3),
    ]
    sent = 0
    with engine.listen(bed, options=["threads=1"]) as running:
        for frames, promotions in steps:
            play(bed, frames)
            sent += len(frames)
            assert engine.wait_for_packets(sent)["promotions"] == promotions
        running.stop()
    assert set(engine.alerts()) == {(1, 20004), (2, 20005), (1, 20006)}
