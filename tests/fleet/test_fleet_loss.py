"""scapctl fleet loss, on two archives that a simulated path has made differ."""

import random
import time

import pytest
from fleet_rig import spread

from scap_traces.packets import UDP, Endpoint, checksum, fragment_frames, ip_frame, udp_datagram
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession
from support.scapctl import MISUSE, UNKNOWN
from support.traffic import download, in_vxlan, tagged

START = int(time.time()) - 3 * 3600
WATCH = ("--from", START - 3600, "--until", START + 3600)
BEACON = ip_frame(bytes([198, 18, 9, 9]), bytes([198, 19, 9, 9]), 253, b"")
SERVER = Endpoint.parse("198.19.0.1", 7000)


def routed(frame):
    """As it is one hop later."""
    if frame[12:14] == b"\x86\xdd":
        return frame[:21] + bytes([frame[21] - 1]) + frame[22:]
    header = frame[14:22] + bytes([frame[22] - 1, frame[23], 0, 0]) + frame[26:34]
    return frame[:14] + header[:10] + checksum(header).to_bytes(2) + header[12:] + frame[34:]


def is_from_server(frame):
    return frame[11] == 1


def estimate(fleet, at_a, at_b, *arguments, skew=0, fields=None):
    """Returns the sum and the flows. Times are from START, and the archives span 0 to 200."""
    files = {}
    for name, packets, offset in (("a", at_a, START), ("b", at_b, START + skew)):
        timed = [(offset + at, frame) for at, frame in [(0, BEACON), *packets, (200, BEACON)]]
        files[name] = fleet.archive(name, timed, **(fields or {}) if name == "b" else {})
    fleet.run_with(**files)
    result = fleet("loss", "a", "b", "--json", "--all", *WATCH, *arguments)
    *flows, total = result.records()
    flows = [flow for flow in flows if flow["proto"] != 253]
    assert result.status == (0 if total["flows"] else UNKNOWN)
    return total, flows


def random_sessions(chance):
    """Few tuples, used again and again: at once, after a pause, and with the same numbers."""
    for number in range(30):
        ends = ("2001:db8::%x", "2001:db8:1::1") if number % 3 else ("198.18.0.%d", "198.19.0.1")
        client, server = (
            Endpoint.parse(ends[0] % (2 + number % 6), number),
            Endpoint.parse(ends[1], 80),
        )
        at = chance.uniform(5, 20)
        for _ in range(8):
            if number % 5 == 0:
                session = UdpSession(client, server)
                session.send(TO_SERVER, chance.randbytes(30))
                session.send(
                    TO_CLIENT, chance.randbytes(600), fragment_at=[200] * (number % 10 == 0)
                )
            else:
                isn = (
                    (5, 5) if number % 7 == 0 else (chance.getrandbits(31), chance.getrandbits(31))
                )
                session = TcpSession(client, server, isn=isn)
                session.handshake()
                session.send(TO_SERVER, chance.randbytes(200))
                session.send(TO_CLIENT, chance.randbytes(chance.randrange(1, 30_000)))
                chance.choice([session.close, session.reset, lambda: None])()
            yield from (
                (at + when, frame)
                for when, frame in zip(session.times, session.frames, strict=True)
            )
            at += session.times[-1] + chance.choice([0.001, 0.5, 1.05, 9.99, 10.01, 15])


@pytest.mark.parametrize(
    ("seed", "skew", "share", "is_routed"),
    [
        (2, 0.3, 0.2, False),
        (3, -1700, 0.05, True),
        pytest.param(1, 0, 0, True, marks=pytest.mark.full),
    ]
    + [pytest.param(n, n * 7, 0.1, n % 2, marks=pytest.mark.full) for n in range(5, 25)],
)
def test_the_estimate_is_exact_with_skew_and_reused_tuples(fleet, seed, skew, share, is_routed):
    chance, at, injected = random.Random(seed), ([], []), [0, 0]
    packets = list(random_sessions(chance))
    for when, frame in packets:
        near, far = (1, 0) if is_from_server(frame) else (0, 1)
        at[near].append((when, frame))
        if chance.random() < share:
            injected[far] += 1
        else:
            at[far].append((when + 0.2, routed(frame) if is_routed else frame))
    total, flows = estimate(fleet, *at, skew=skew)
    assert [flow for flow in flows if "unknown" in flow] == []
    assert (total["missing_at"], total["packets"]) == (injected, len(packets))
    assert sum(flow["lost"] for flow in flows) == total["lost"] == sum(injected)
    assert abs(total["skew"] - skew) < 0.21


def test_connections_on_one_tuple_are_told_apart(fleet):
    first, second = download(1, 20_000), download(1, 9000, isn=(77, 88))
    lost = next(frame for frame in second if len(frame) > 1000)
    packets = spread(first + second, 10)
    wrapped = [
        (at, in_vxlan(tagged(frame, (0x8100, 3)), 9)) for at, frame in packets if frame != lost
    ]
    total, flows = estimate(fleet, packets, wrapped)
    from_server = [(flow["lost"], flow["lost_bytes"]) for flow in flows if flow["src_port"] == 7000]
    assert from_server == [(0, 0), (1, 1448)] and total["lost"] == 1
    lines = fleet("loss", "a", "b", *WATCH).out.splitlines()
    assert "tcp 198.19.0.1:7000 > 198.18.0.1:20001" in lines[0] and lines[0].endswith("; 1 lost")
    assert lines[-1].startswith(f"Lost 1 of {len(packets)} packets")


def with_port(frame, old, new):
    return frame[:34] + frame[34:38].replace(old.to_bytes(2), new.to_bytes(2)) + frame[38:]


def segments(sizes):
    session = TcpSession(Endpoint.parse("198.18.0.1", 30000), SERVER)
    session.handshake()
    for size in sizes:
        session.segment(TO_SERVER, payload=bytes(size))
    session.reset()
    return session.frames


def fragmented():
    client = Endpoint.parse("198.18.0.1", 30000)
    data = udp_datagram(client, SERVER, bytes(1200))
    return [ip_frame(client.address, SERVER.address, UDP, data)], fragment_frames(
        client.address, SERVER.address, UDP, data, [600]
    )


def datagrams(sizes):
    session = UdpSession(Endpoint.parse("198.18.0.1", 30000), SERVER)
    for size in sizes:
        session.send(TO_SERVER, bytes(size))
    return session.frames


ODD = segments([1000] * 6)
CANNOT_BE_KNOWN = {
    "nat": (ODD, [with_port(frame, 30000, 61000) for frame in ODD], "nat"),
    "another path": (download(2, 3000), [], "one-sensor"),
    "GRO": (ODD, segments([3000, 3000]), "merged"),
    "TSO": (segments([6000]), ODD, "merged"),
    "GRO of small segments": (segments([1000, 100, 100]), segments([1000, 200]), "merged"),
    "GRO and a drop": (segments([1000, *[100] * 9]), segments([1000, 400, 400]), "merged"),
    "GRO of UDP": (datagrams([1200] * 4), datagrams([2400] * 2), "merged"),
    "nat and a lost SYN": (ODD, [with_port(frame, 30000, 61000) for frame in ODD[1:]], "nat"),
    "late copies": (ODD, [ODD[at // 4 * 2 + at % 2] for at in range(2 * len(ODD))], "duplicates"),
    "a mirror's copies": (ODD, [frame for frame in ODD for _ in range(2)], "duplicates"),
    "the earlier sensor's drop": (ODD[:4] + ODD[5:], list(map(routed, ODD)), "surplus"),
    "fragmenting": (*fragmented(), "fragments"),
}


@pytest.mark.parametrize("case", CANNOT_BE_KNOWN)
@pytest.mark.sampled(4)
def test_what_cannot_be_known_is_not_counted_as_loss(fleet, case):
    *frames, reason = CANNOT_BE_KNOWN[case]
    usual = spread(download(1, 3000), 10)
    total, flows = estimate(fleet, *(usual + spread(each, 20) for each in frames))
    assert total["lost"] == 0 and {flow.get("unknown") for flow in flows} == {None, reason}
    text = fleet("loss", "a", "b", *WATCH).out
    assert f"Unknown ({reason})" in text and "Lost at least 0 of" in text


@pytest.mark.parametrize(("rejected", "lost"), [(0, len(ODD)), (5, 0)])
@pytest.mark.full
def test_a_whole_flow_is_lost_unless_the_sensor_has_a_filter(fleet, rejected, lost):
    usual = spread(download(1, 3000), 10)
    fields = {"filtered_by": {"bpf": rejected}}
    total, _ = estimate(fleet, usual + spread(ODD, 20), usual, fields=fields)
    assert total["lost"] == lost and ("filter" in total["unknown"]) == bool(rejected)


@pytest.mark.full
def test_flows_at_the_edges_of_the_watch_are_left_out(fleet):
    """Each sensor has some packets of these that were on their way to the other."""
    long = [(at, frame) for at, frame in spread(download(1, 300_000), 0, 0.7) if at < 200]
    unfinished = spread(download(2, 3000)[:-3], 195)
    total, flows = estimate(
        fleet, long + unfinished, long[5:] + unfinished[:-1], "--until", START + 199
    )
    assert total["lost"] == 0 and all(flow.get("unknown") or not flow["lost"] for flow in flows)
    assert all("unknown" in flow for flow in flows if 20002 in (flow["src_port"], flow["dst_port"]))


def test_what_a_flow_that_goes_on_has_lost_is_not_passed_over(fleet):
    usual, long = spread(download(1, 3000), 10), spread(download(2, 200_000)[:-3], 20, 0.1)
    total, _ = estimate(fleet, usual + long, usual + long[::2], "--until", START + 30)
    assert total["lost"] == 0 and total["unexplained"] == 50
    assert "Lost at least 0 of" in fleet("loss", "a", "b", *WATCH, "--until", START + 30).out


@pytest.mark.full
def test_a_clock_that_is_set_meanwhile_makes_no_loss(fleet):
    packets = [each for n in range(20) for each in spread(download(1, 3000, port=n), 10 + 5 * n)]
    stepped = [(at + 30 * (at > 80), frame) for at, frame in packets]
    total, _ = estimate(fleet, packets, stepped)
    assert total["flows"] == total["lost"] == 0 and total["unknown"]["clock"]["flows"]


def test_it_takes_two_captures_that_both_answer(fleet):
    files = [fleet.stats_file(name, source=name) for name in ("eth0", "eth1")]
    fleet.run_with(a=files, b=None)
    for ends, status, complaint in [
        (["a", "b"], MISUSE, "name one, such as a:eth0"),
        (["a:eth0", "a:eth0"], MISUSE, "the same capture"),
        (["a:eth0", "c"], MISUSE, 'no sensor "c"'),
        (["a:eth0", "b"], UNKNOWN, "b: its agent is not connected"),
    ]:
        result = fleet("loss", *ends)
        assert (result.status, result.out) == (status, "") and complaint in result.err
