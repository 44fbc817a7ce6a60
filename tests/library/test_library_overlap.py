"""Whose bytes count when TCP segments or IP fragments disagree."""

import re
import struct
from random import Random

import pytest
from library_api import Error, Policy, call, on, parameters, stream_parameters
from library_traffic import client_port, ends, fragment, tcp

from scap_traces.packets import ACK, UDP
from scap_traces.sessions import TO_CLIENT, TO_SERVER

POLICIES = pytest.mark.parametrize("policy", Policy, ids=lambda policy: policy.name.lower())

# Novak and Sturges's pattern, in order of sending: (start, length) of the pieces A to Q.
# The results agree with those that Suricata's unit tests expect of each system.
NOVAK = [(0, 3), (4, 2), (6, 3), (10, 1), (13, 2), (15, 3), (18, 2), (20, 2), (22, 1)]
NOVAK += [(1, 4), (6, 3), (9, 3), (12, 3), (16, 1), (19, 1), (20, 1), (22, 2)]
NOVAK_SEGMENTS = {
    Policy.FIRST: "AAAJBBCCCLDLMEEFFFGGHHIQ",
    Policy.LAST: "AJJJJBKKKLLLMMMFNFGOPHQQ",
    Policy.BSD: "AAAJJBCCCLLLMMMFFFGGHHIQ",
    Policy.LINUX: "AAAJJBCCCLLLMMMFFFGGHHQQ",
    Policy.WINDOWS: "AAAJJBCCCLLLMMMFFFGGHHIQ",
    Policy.SOLARIS: "AJJJBBKKKLLLMMMFFFGGHHQQ",
}
NOVAK_FRAGMENTS = NOVAK_SEGMENTS | {
    Policy.LINUX: "AAAJJBKKKLLLMMMFFFGGPHQQ",
    Policy.WINDOWS: "AAAJBBCCCLLLMEEFFFGGHHIQ",
    Policy.SOLARIS: "AAAJBBCCCLLLMMMFFFGGHHIQ",
}

# Shankar and Paxson's six fragments, which the paper numbers from 1.
PAXSON = [(0, 3), (4, 2), (6, 3), (1, 4), (6, 3), (9, 3)]
PAXSON_FRAGMENTS = {
    Policy.FIRST: "111422333666",
    Policy.LAST: "144442555666",
    Policy.BSD: "111442333666",
    Policy.LINUX: "111442555666",
}

# The table of docs/library.md. Each argument is the later piece's edge minus the earlier one's.
SEGMENT_WINS = {
    Policy.FIRST: lambda start, end: False,
    Policy.LAST: lambda start, end: True,
    Policy.BSD: lambda start, end: start < 0,
    Policy.LINUX: lambda start, end: start < 0 or (start == 0 and end > 0),
    Policy.WINDOWS: lambda start, end: start < 0,
    Policy.SOLARIS: lambda start, end: end > 0 or (end == 0 and start <= 0),
}
FRAGMENT_WINS = SEGMENT_WINS | {
    Policy.LINUX: lambda start, end: start <= 0,
    Policy.WINDOWS: lambda start, end: start < 0 and end > 0,
    Policy.SOLARIS: lambda start, end: start < 0 and end >= 0,
}


def model(pieces, wins):
    """A newcomer is compared with each stretch that is left of an earlier piece."""
    places = [" "] * max(start + length for start, length in pieces)
    for index, (start, length) in enumerate(pieces):
        end = start + length
        for stretch in re.finditer(r"(.)\1*", "".join(places)):
            if stretch[1] == " " or wins(start - stretch.start(), end - stretch.end()):
                for place in range(max(start, stretch.start()), min(end, stretch.end())):
                    places[place] = chr(ord("A") + index)
    return "".join(places)


def as_segments(pieces, session, direction=TO_SERVER):
    """The stream's first byte comes last, so that all the pieces wait."""
    for index, (start, length) in enumerate(pieces):
        session.segment(direction, ACK, bytes([ord("A") + index]) * length, offset=1 + start)
    session.segment(direction, ACK, b"-", offset=0)
    return session.frames


def as_fragments(pieces, number=1, first="A", **settings):
    """A UDP datagram whose header comes last. A place is eight bytes."""
    src, dst = ends(number, **settings)
    size = 8 * max(start + length for start, length in pieces)
    parts = [
        (8 + 8 * start, bytes([ord(first) + index]) * 8 * length, True)
        for index, (start, length) in enumerate(pieces)
    ]
    parts += [
        (8 + size, b"-", False),
        (0, struct.pack("!4H", src.port, dst.port, size + 9, 0), True),
    ]
    return [fragment(src.address, dst.address, UDP, *part, ident=number) for part in parts]


def segment_letters(stream):
    return stream.data[1:].decode()


def fragment_letters(stream):
    letters = stream.data[:-1:8]
    assert stream.data == bytes(letter for letter in letters for _ in range(8)) + b"-"
    return letters.decode()


def random_pieces(rng):
    while True:
        pieces = [(rng.randrange(12), rng.randint(1, 6)) for _ in range(rng.randint(2, 9))]
        places = {place for start, length in pieces for place in range(start, start + length)}
        if len(places) == max(places) + 1:
            return pieces


@POLICIES
def test_novak_and_sturges_segments(dump, mode, policy):
    stream = dump.read(as_segments(NOVAK, tcp()), parameters(policy=policy)).client
    assert segment_letters(stream) == NOVAK_SEGMENTS[policy] == model(NOVAK, SEGMENT_WINS[policy])
    assert stream.end.error == Error.OVERLAP
    assert stream.end.bytes_captured == 25


@POLICIES
def test_novak_and_sturges_fragments(dump, policy):
    stream = dump.read(as_fragments(NOVAK), parameters(policy=policy)).client
    expected = NOVAK_FRAGMENTS[policy]
    assert fragment_letters(stream) == expected == model(NOVAK, FRAGMENT_WINS[policy])
    assert stream.end.error == Error.OVERLAP


@pytest.mark.parametrize("policy", PAXSON_FRAGMENTS, ids=lambda policy: policy.name.lower())
def test_shankar_and_paxson_fragments(dump, policy):
    stream = dump.read(as_fragments(PAXSON, first="1"), parameters(policy=policy)).client
    assert fragment_letters(stream) == PAXSON_FRAGMENTS[policy]


@POLICIES
def test_random_segments_follow_the_model(dump, mode, policy):
    rng = Random(policy)
    cases = [random_pieces(rng) for _ in range(300)]
    frames = [f for number, case in enumerate(cases, 1) for f in as_segments(case, tcp(number))]
    streams = dump.read(frames, parameters(policy=policy)).select(direction=TO_SERVER)
    for case, stream in zip(cases, streams, strict=True):
        assert segment_letters(stream) == model(case, SEGMENT_WINS[policy]), case
        overlapping = sum(length for _, length in case) > len(stream.data) - 1
        assert stream.end.error == (Error.OVERLAP if overlapping else 0), case


@POLICIES
@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_random_fragments_follow_the_model(dump, policy, ipv6):
    rng = Random(policy)
    cases = [random_pieces(rng) for _ in range(300)]
    frames = [f for n, case in enumerate(cases, 1) for f in as_fragments(case, n, ipv6=ipv6)]
    streams = dump.read(frames, parameters(policy=policy, checksums=0)).streams
    for case, stream in zip(cases, streams, strict=True):
        assert fragment_letters(stream) == model(case, FRAGMENT_WINS[policy]), case


def test_the_default_is_bsd(dump):
    assert (
        segment_letters(dump.read(as_segments(NOVAK, tcp())).client) == NOVAK_SEGMENTS[Policy.BSD]
    )
    assert fragment_letters(dump.read(as_fragments(NOVAK)).client) == NOVAK_FRAGMENTS[Policy.BSD]


@POLICIES
def test_bytes_placed_in_order_are_final(dump, mode, policy):
    session = tcp()
    session.segment(TO_SERVER, ACK, b"AAAA")
    session.segment(TO_SERVER, ACK, b"BBBBBB", offset=0)
    assert dump.read(session.frames, parameters(policy=policy)).client.data == b"AAAABB"


@POLICIES
def test_a_segment_that_fills_the_hole_competes_with_those_that_wait(dump, mode, policy):
    session = tcp()
    session.segment(TO_SERVER, ACK, b"AAAA", offset=2)
    session.segment(TO_SERVER, ACK, b"BBBB", offset=0)
    stream = dump.read(session.frames, parameters(policy=policy)).client
    assert stream.data.decode() == model([(2, 4), (0, 4)], SEGMENT_WINS[policy])
    assert stream.end.error == Error.OVERLAP


def test_a_stream_has_its_own_policy(dump, mode):
    frames = as_segments(NOVAK, tcp(1)) + as_segments(NOVAK, tcp(2))
    own = on("creation", stream_parameters(policy=Policy.LAST), port=client_port(1))
    capture = dump.read(frames, call("policy_subnet", Policy.FIRST, "198.19.0.0/16"), own)
    found = [segment_letters(stream) for stream in capture.select(direction=TO_SERVER)]
    assert found == [NOVAK_SEGMENTS[Policy.LAST], NOVAK_SEGMENTS[Policy.FIRST]]


def test_the_longest_prefix_of_the_receiver_decides(dump):
    subnets = {
        "198.19.1.0/25": Policy.LAST,
        "198.19.0.0/16": Policy.FIRST,
        "198.19.1.7": Policy.SOLARIS,
        "2001:db8:2::1": Policy.LAST,
        "2001:db8:2::/47": Policy.FIRST,
    }
    servers = {
        "198.19.1.127": Policy.LAST,
        "198.19.1.128": Policy.FIRST,
        "198.19.1.7": Policy.SOLARIS,
        "198.18.200.1": Policy.LINUX,
        "2001:db8:2::1": Policy.LAST,
        "2001:db8:3::1": Policy.FIRST,
        "2001:db8:4::1": Policy.LINUX,
    }
    frames = []
    for number, server in enumerate(servers, 1):
        where = {"server": server, "ipv6": ":" in server}
        session = tcp(number, **where)
        as_segments(NOVAK, session)
        frames += as_segments(NOVAK, session, TO_CLIENT) + as_fragments(NOVAK, number, **where)
    calls = [call("policy_subnet", policy, subnet) for subnet, policy in subnets.items()]
    capture = dump.read(frames, parameters(policy=Policy.LINUX, checksums=0), *calls)
    for server, policy in servers.items():
        to_server, datagram = capture.select(dst_addr=server)
        assert segment_letters(to_server) == NOVAK_SEGMENTS[policy], server
        assert fragment_letters(datagram) == NOVAK_FRAGMENTS[policy], server
        assert segment_letters(capture.stream(src_addr=server)) == NOVAK_SEGMENTS[Policy.LINUX]
