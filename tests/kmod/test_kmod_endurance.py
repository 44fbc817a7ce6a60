"""Abuse under traffic. The guest's own check then finds any warning, and any memory still held."""

import json
import os
import subprocess

import pytest
from kmod_links import details, framed, sending, wait_for_taps
from library_traffic import exchange, noise, udp

from scap_eval.rig.process import wait_until
from scap_traces.sessions import TO_SERVER
from support.accounts import PATIENCE
from support.paths import PROGRAMS
from support.sending import play
from support.traffic import interleave, tagged

SEED = int(os.environ.get("SCAP_TEST_SEED", "1"))
ROUNDS = int(os.environ.get("SCAP_TEST_ROUNDS", "12"))
WATCHED_PORT = 25


def background():
    """A little of everything, and nothing on the watched port."""
    flows = [exchange(n, down=n * 500, close=n % 3, ipv6=n % 4 == 0).frames for n in range(1, 31)]
    flows[0] = [tagged(frame, (0x8100, 5)) for frame in flows[0]]
    flows[19][4], flows[19][5] = flows[19][5], flows[19][4]
    del flows[20][5]
    datagrams = udp(50)
    for seed in range(4):
        datagrams.send(TO_SERVER, noise(4000, seed), fragment_at=[1400, 2800], last_first=seed % 2)
    return interleave([*flows, datagrams.frames])


def watched(number):
    return exchange(100 + number, down=20000, port=WATCHED_PORT).frames


@pytest.fixture
def traffic(guest_bed, tmp_path):
    with sending(guest_bed, tmp_path / "flood.pcap", background(), pps=400, loops=500) as sender:
        yield
        assert sender.poll() is None, "the traffic ended before the test"


@pytest.mark.full
def test_200_loads_and_unloads(guest, guest_bed, probes, traffic):
    cycle = f"rmmod streamcap; insmod {guest.module}"
    for batch in range(10):
        assert guest.shell(f"for i in $(seq 20); do {cycle}; done; echo $i") == "20\n"
        probe = probes.start(guest_bed)
        probe.set_up(("streams", "packets")[batch % 2], "map", "start")
        probe.do(f"rules {WATCHED_PORT}")
        probe.wait_for_ignored(10)
        probe.end()


def test_kill_9_under_traffic(guest, guest_bed, sensors, traffic):
    steady, sent = sensors.both(f"tcp port {WATCHED_PORT}"), []
    used = guest.memory_used()
    for number in range(4):
        victims = sensors.both()
        victims[0].wait_for("data", 1 + 5 * number)
        sent += watched(number)
        play(guest_bed, watched(number))
        for victim in victims:
            victim.kill()
        wait_for_taps(guest_bed, 2)
        wait_until(lambda: guest.memory_used() == used, PATIENCE, "the memory to be freed")
    assert "promiscuity 2" in details(guest_bed)
    for sensor in steady:
        sensor.expect(sent, rejected=None)


@pytest.mark.parametrize("mode", ["packets", "streams", "injected"])
def test_an_unruly_client_harms_only_itself(guest_bed, sensors, traffic, tmp_path, mode):
    steady, sent = sensors.both(f"tcp port {WATCHED_PORT}"), []
    command = [PROGRAMS / "kmod/unruly", mode, guest_bed.sensor_interface, SEED, ROUNDS]
    samples = tmp_path / "samples"
    samples.write_bytes(framed(background()))
    with (
        samples.open("rb") as stdin,
        subprocess.Popen(guest_bed.wrap(command), stdin=stdin, stdout=subprocess.PIPE) as unruly,
    ):
        try:
            for number in range(4):
                sent += watched(number)
                play(guest_bed, watched(number))
            output, _ = unruly.communicate(timeout=PATIENCE + 5 * ROUNDS)
        finally:
            unruly.kill()
    assert unruly.returncode == 0
    # Nonsense that was all refused at the door would prove little.
    needed = ["refused", "setups", "rules", "sweeps", "flows"]
    needed += {"packets": [], "streams": ["released"], "injected": ["released", "injected"]}[mode]
    counts = json.loads(output)
    assert all(counts[name] > 0 for name in needed), counts
    for sensor in steady:
        sensor.expect(sent, rejected=None)
