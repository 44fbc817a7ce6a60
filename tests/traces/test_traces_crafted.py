import ipaddress
import re

import pytest

from scap_traces import crafted
from scap_traces.sessions import TO_SERVER


def splits(payload):
    return sum(2 ** len(run) for run in re.findall(rb"=(x+)", payload))


@pytest.mark.parametrize("engine", ["snort", "snort3", "suricata"])
def test_the_work_follows_the_cost_and_nothing_can_match(engine):
    cheap, dear = (crafted.slow_payload(engine, cost) for cost in (0.2, 20))
    assert len(cheap) == len(dear) == crafted.PAYLOAD_SIZE
    assert splits(dear) / splits(cheap) == pytest.approx(100, rel=0.07)
    assert not re.search(rb"x\d", crafted.with_marker(dear))


@pytest.mark.parametrize("arguments", [("zeek",), ("snort", 0), ("snort", 1000), ("snort", 20, 10)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        crafted.slow_payload(*arguments)


def test_sources_take_turns_with_one_payload_on_each_connection():
    sessions = list(crafted.new_connections(b"payload", 6, sources=3))
    assert len({session.client for session in sessions}) == 6
    assert len({session.client.ip for session in sessions}) == 3
    assert {session.stream(TO_SERVER) for session in sessions} == {b"payload"}


def test_one_connection_repeats_its_payload():
    assert crafted.one_connection(b"payload", 3).stream(TO_SERVER) == b"payload" * 3


def test_connections_outlast_the_ports_and_stay_in_the_test_range():
    pairs = [crafted.endpoints(number) for number in (0, 64_000, 64_000 * 255)]
    assert len(set(pairs)) == 3
    ends = [crafted.client(crafted.MAX_SOURCES - 1), *(end for pair in pairs for end in pair)]
    assert all(ipaddress.ip_address(e.ip) in ipaddress.ip_network("198.18.0.0/15") for e in ends)
