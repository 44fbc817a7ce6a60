"""A flood of several times the memory, on a worker that stands still, beside real connections."""

import re
from pathlib import Path

import pytest

from scap_traces import floods
from scap_traces.packets import UDP, Endpoint, fragment_frames
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.backlog import SMALL_SPOOL, pile_up
from support.running import worker_held
from support.sending import pour
from support.traffic import KIB, MIB, connect

MEMORY, MAX_FLOWS = 4 * MIB, 16384
FLOW_BYTES = 1600  # within what docs/architecture.md allows
FRAMES = 60_000
VICTIMS = range(1, 21)


def resident(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * KIB


def attack(session):
    begun = len(session.frames)
    session.send(TO_SERVER, b"MARKER".center(1000, b"."))
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames[begun:]


def assert_attacks_outlast(bed, engine, frames):
    victims = [connect(number) for number in VICTIMS]
    handshakes = [frame for victim in victims for frame in victim.frames]
    # Half of the attacks come while memory fills, and the rest when it can fill no further.
    for number, victim in enumerate(victims[:10]):
        frames[number * 2000 : number * 2000] = attack(victim)
    frames += [frame for victim in victims[10:] for frame in attack(victim)]
    options = [f"memory={MEMORY}", f"max-flows={MAX_FLOWS}", "threads=1", SMALL_SPOOL]
    with engine.listen(bed, options=options) as running:
        pid = running.process.pid
        pour(bed, handshakes, pid)
        engine.wait_for_packets(len(handshakes))
        before = resident(pid)
        with worker_held(pid):
            stats = pile_up(bed, engine, frames, pid, earlier=len(handshakes))
            grown = resident(pid) - before
        engine.wait_for_packets(len(handshakes) + len(frames))
        running.stop()
    assert stats["shed"] > FRAMES / 2 and not stats["lost"]
    assert stats["backlog_bytes"] <= MEMORY
    assert grown <= MEMORY + MAX_FLOWS * FLOW_BYTES + 2 * 4 * MIB  # the last is the ledger's
    assert set(engine.alerts()) == {(1, 20000 + number) for number in VICTIMS}
    assert engine.stats()["seen"] == len(handshakes) + len(frames)


@pytest.mark.parametrize("kind", floods.KINDS)
def test_attacks_in_established_connections_outlast_a_flood(bed, engine_class, tmp_path, kind):
    assert_attacks_outlast(bed, engine_class(tmp_path), list(floods.flood(kind, FRAMES)))


def test_they_outlast_one_that_follows_its_own_paged_tail(bed, engine_class, tmp_path):
    tail = UdpSession(Endpoint.parse("198.18.128.1", 40000), floods.SERVER)
    for _ in range(2000):
        tail.send(TO_SERVER, b"." * 1400)
    hosts = tail.client.address, floods.SERVER.address
    orphans = [fragment_frames(*hosts, UDP, b"." * 80, [40], number)[1] for number in range(FRAMES)]
    assert_attacks_outlast(bed, engine_class(tmp_path), tail.frames + orphans)
