import gzip
import json

import pytest

from scap_eval.errors import EvalError
from scap_eval.formats.alerts import NO_FLOW, parse_fast, read_alerts
from scap_eval.formats.flows import Flow

PREFIX = "11/14/23-22:13:20.500000  [**] [1:77:2] "
EVE = {
    "timestamp": "2023-11-14T23:13:20.500000+0100",
    "event_type": "alert",
    "src_ip": "2001:0db8:0000:0000:0000:0000:0000:0001",
    "src_port": 80,
    "dest_ip": "2001:0db8:0000:0000:0000:0000:0000:0002",
    "dest_port": 4000,
    "proto": "TCP",
    "direction": "to_client",
    "alert": {"signature_id": 77, "signature": "marker"},
}


@pytest.mark.parametrize(
    ("tail", "flow"),
    [
        ("{TCP} 198.18.0.1:4000 -> 198.19.0.1:80", (6, "198.18.0.1", 4000, "198.19.0.1", 80)),
        ("{UDP} 2001:db8::1:4000 -> 2001:db8::2:53", (17, "2001:db8::1", 4000, "2001:db8::2", 53)),
        (
            "{TCP} 2001:0db8:0:0:0:0:0:1:4000 -> 2001:0db8:0:0:0:0:0:2:80",
            (6, "2001:db8::1", 4000, "2001:db8::2", 80),
        ),
        ("{ICMP} 198.18.0.1 -> 198.19.0.1", (1, "198.18.0.1", 0, "198.19.0.1", 0)),
        ("{ICMP} 198.18.0.1:8 -> 198.19.0.1:0", (1, "198.18.0.1", 8, "198.19.0.1", 0)),
        (
            "{IPV6-ICMP} 2001:db8::1:5 -> 2001:db8::2:6",
            (58, "2001:db8::1:5", 0, "2001:db8::2:6", 0),
        ),
        ("{UDP} 198.18.0.1 -> 198.19.0.1", (17, "198.18.0.1", 0, "198.19.0.1", 0)),
        ("{PROTO:047} 198.18.0.1 -> 198.19.0.1", (47, "198.18.0.1", 0, "198.19.0.1", 0)),
        ("", NO_FLOW),
    ],
)
def test_fast_alert_tuples(tail, flow):
    alert = parse_fast(f"{PREFIX}marker [**] [Classification: Misc] [Priority: 3] {tail}".strip())
    assert (alert.sid, alert.message, alert.flow) == (77, "marker", flow)
    assert alert.time == 1_700_000_000.5


def test_snort3_quotes_the_message_and_writes_the_year_first():
    tail = "[Priority: 3] [AppID: DNS] {UDP} 2001:db8::1:4000 -> 2001:db8::2:53"
    alert = parse_fast(f'23/11/14-22:13:20.500000 [**] [1:77:2] "marker" [**] {tail}')
    assert (alert.sid, alert.message, alert.time) == (77, "marker", 1_700_000_000.5)
    assert (alert.severity, alert.flow) == (3, Flow(17, "2001:db8::1", 4000, "2001:db8::2", 53))


def test_a_message_cannot_pose_as_the_tuple():
    message = "[**] [1:5:1] x [**] {TCP} 198.18.9.9:1 -> 198.18.9.9:2"
    alert = parse_fast(f"{PREFIX}{message} [**] [Priority: 3] {{UDP}} 198.18.0.1:3 -> 198.19.0.1:4")
    assert (alert.sid, alert.message) == (77, message)
    assert alert.flow == Flow(17, "198.18.0.1", 3, "198.19.0.1", 4)


def test_gzipped_eve_gives_only_alerts_with_canonical_addresses(tmp_path):
    path = tmp_path / "eve.json.gz"
    path.write_bytes(gzip.compress(f'{{"event_type":"flow"}}\n{json.dumps(EVE)}\n'.encode()))
    (alert,) = read_alerts(path)
    assert alert.flow == Flow(6, "2001:db8::1", 80, "2001:db8::2", 4000)
    assert (alert.sid, alert.direction, alert.time) == (77, "to_client", 1_700_000_000.5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hello", "neither EVE JSON nor a fast alert"),
        ('{"event_type":"alert","al', "not JSON"),
        ('{"sid":1}', "not an EVE record"),
        ('{"event_type":"alert"}', "'alert' must be a JSON object"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, cause):
    path = tmp_path / "log"
    path.write_text(f"{json.dumps(EVE)}\n{line}\n")
    with pytest.raises(EvalError, match=f"log:2: .*{cause}"):
        read_alerts(path)
