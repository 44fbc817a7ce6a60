"""Whom the watchdog blames, with an engine that spends CPU time on frames that say SLOW."""

import signal

import pytest

from scap_traces.packets import ACK, SYN, Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession
from support.backlog import by_flow
from support.stalls import fall_behind, serve_late
from support.traffic import download, interleave

SPIN_MS = 45  # more than the timer's two longest intervals, so it is always caught
SPIN = f"+spin={SPIN_MS}"
CLIENT, SERVER = "198.18.200.1", Endpoint.parse("198.19.0.1", 7000)
OTHERS = interleave(download(number, 2000) for number in range(30))


def talk(port, *requests, client=CLIENT):
    session = TcpSession(Endpoint.parse(client, port), SERVER)
    session.handshake()
    for request in requests:
        session.send(TO_SERVER, request)
        session.segment(TO_CLIENT)
    session.close()
    return session.frames


def in_turn(bed, client, *parts, settings=(SPIN,)):
    """Makes a backlog of each part in turn. Returns deferrals by port, and marked clients."""
    sent = []
    with client.listen(bed, "deliver=packets", *settings) as engine:
        for number, part in enumerate(parts, 1):
            # The backlog must last until the part has been inspected.
            frames = part + interleave(download(100 * number + n, 2000) for n in range(30))
            serve_late(bed, client, frames, engine.process.pid, earlier=len(sent))
            sent += frames
        engine.stop()
    assert sorted(client.delivered()) == sorted(sent)
    records = client.ledger()
    deferred = {r["src_port"]: r["deferred"]["reason"] for r in records if r["type"] == "flow"}
    marked = [r["src_ip"] for r in records if r["type"] == "client"]
    assert client.stats()["flows_deferred"] == len(deferred)
    assert client.stats()["sources_marked"] == len(marked)
    return deferred, marked


def queue_up(bed, client, frames, *settings):
    with client.listen(bed, "+stall=1", "deliver=packets", SPIN, *settings) as engine:
        fall_behind(bed, client, frames, engine.process.pid)
        engine.send(signal.SIGUSR1)
        client.wait_for_packets(len(frames))
        return engine.stop()


def test_a_slow_flow_waits_and_is_named_with_its_cost(bed, client):
    slow = talk(1024, *[b"SLOW"] * 8)
    output = queue_up(bed, client, slow + OTHERS)
    delivered = client.delivered()
    assert by_flow(delivered) == by_flow(slow + OTHERS)
    assert delivered[-8:] == slow[-8:]
    (record,) = (record for record in client.ledger() if record["type"] == "flow")
    deferred = record["deferred"]
    assert (record["src_ip"], record["src_port"], record["ranges"]) == (CLIENT, 1024, [])
    assert (deferred["reason"], deferred["offences"]) == ("slow-packet", 8)
    assert deferred["packets"] == client.stats()["deferred"] == len(slow) - 4
    assert deferred["cost_us"] >= 8 * (SPIN_MS - 1) * 1000
    assert output.count("the watchdog has deferred so far: 1;") == 1


def test_without_the_watchdog_nothing_waits(bed, client):
    frames = talk(1024, *[b"SLOW"] * 4) + OTHERS
    queue_up(bed, client, frames, "watchdog=no")
    assert client.delivered() == frames
    assert client.ledger() == [] and client.stats()["watchdog_low_us"] == 0


@pytest.mark.parametrize("offences", [2, 3])
def test_repeat_offences_mark_the_client_and_its_new_flows_wait(bed, client, offences):
    slow = [frame for port in range(1, offences + 1) for frame in talk(port, b"SLOW")]
    deferred, marked = in_turn(bed, client, slow, talk(99, b"harmless"))
    expected = dict.fromkeys(range(1, offences + 1), "slow-packet")
    assert deferred == (expected | {99: "source"} if offences == 3 else expected)
    assert marked == [CLIENT] * (offences == 3)


def test_cost_on_the_servers_ack_is_the_clients(bed, client):
    slow = []
    for port in (1, 2, 3):
        frames = talk(port, b"request")
        frames[4] = b"\x02\x00SLOW" + frames[4][6:]  # a bare ACK has room only in its address
        slow += frames
    from_the_server = talk(98, b"harmless", client=SERVER.ip)
    deferred, marked = in_turn(bed, client, slow, from_the_server + talk(99, b"harmless"))
    assert marked == [CLIENT]
    assert deferred.keys() == {1, 2, 3, 99}


def test_an_address_without_a_handshake_is_not_marked(bed, client):
    forged = []
    for port in (1, 2, 3):
        bare, blind = (TcpSession(Endpoint.parse(CLIENT, port + n), SERVER) for n in (0, 10))
        bare.segment(TO_SERVER, ACK, b"SLOW")
        blind.segment(TO_SERVER, SYN)
        blind.segment(TO_CLIENT, SYN | ACK)
        blind.segment(TO_SERVER, ACK, b"SLOW", acked=12345)  # it has not seen the answer
        datagram = UdpSession(Endpoint.parse(CLIENT, port + 20), SERVER)
        datagram.send(TO_SERVER, b"SLOW")
        forged += bare.frames + blind.frames + datagram.frames
    deferred, marked = in_turn(bed, client, forged, talk(99, b"the real owner"))
    assert marked == []
    assert deferred.keys() == {1, 2, 3, 11, 12, 13, 21, 22, 23}


def test_time_off_the_processor_is_no_offence(bed, client):
    frames = talk(1024, *[b"SLOW"] * 8)
    assert in_turn(bed, client, frames, settings=["+nap=100"]) == ({}, [])
