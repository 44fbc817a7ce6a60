"""The watchdog with the real engines, and a rule that is slow on purpose."""

import fcntl
import gzip
import os
import signal
import time
from itertools import count

import pytest

from scap_eval.rig.process import wait_until
from scap_traces import crafted
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession
from support.accounts import PATIENCE
from support.backlog import pile_up
from support.engines import MARKER_RULE, Snort
from support.running import worker_held
from support.sending import Link, pour
from support.stalls import listen_with_stalls, pause, serve_late, slow_rules, sure_offence, trickle
from support.traffic import MIB, interleave

ATTACKER = crafted.client().ip
BUSY_CLIENT = "198.18.200.1"
OPTIONS = ["threads=1", "deliver=packets"]
BODY_RULE = (
    'alert tcp any any -> any any (msg:"b"; flow:established,to_client; file_data; '
    'content:"UNZIPPED"; sid:2;)\n'
)


@pytest.fixture
def engine(engine_class, tmp_path):
    return engine_class(tmp_path, slow_rules(engine_class) + BODY_RULE + MARKER_RULE)


def visit(number, payload=b"MARKER"):
    """Another client of the server that the slow packets go to."""
    client = Endpoint.parse(f"198.18.{number // 250}.{number % 250 + 1}", 20000 + number)
    return crafted.connection([payload], client).frames


def visits(number):
    return interleave(visit(n) for n in range(number))


def hidden(payload):
    """Where to split a payload, so that only reassembly shows what is in it."""
    return [at + 3 for at in range(len(payload)) if payload.startswith((b"inert", b"MARKER"), at)]


def blamed(engine):
    records = engine.ledger()
    flows = {(r["src_ip"], r["src_port"]): r["deferred"] for r in records if "deferred" in r}
    return flows, {record["src_ip"] for record in records if record["type"] == "client"}


def alerted_ports(engine):
    return list(dict.fromkeys(alert.flow.src_port for alert in engine.alert_list()))


def queue_up(bed, engine, frames, *options):
    with listen_with_stalls(engine, bed, [*OPTIONS, *options]) as running:
        serve_late(bed, engine, frames, running.process.pid)
        running.stop()
    assert engine.stats()["delivered"] == len(frames)


@pytest.mark.parametrize("watchdog", ["yes", "no"])
def test_others_go_first_and_the_slow_flows_attack_is_found(engine, bed, watchdog):
    slow = crafted.connection([sure_offence(engine)] * 8 + [b"MARKER" * 200] * 4)
    queue_up(bed, engine, slow.frames + visits(30), f"watchdog={watchdog}")
    flows, clients = blamed(engine)
    ports, innocent = alerted_ports(engine), list(range(20000, 20030))
    if watchdog == "no":
        assert (ports, flows, clients) == ([1024, *innocent], {}, set())
        return
    assert ports == [*innocent, 1024]
    assert flows.keys() == {(ATTACKER, 1024)} and clients <= {ATTACKER}
    assert flows[ATTACKER, 1024]["reason"] == "slow-packet"
    # Suricata inspects two of the eight at once. Each match is made to cost 45 ms.
    assert flows[ATTACKER, 1024]["offences"] >= 4
    assert flows[ATTACKER, 1024]["cost_us"] >= 4 * 44_000


def test_a_client_is_marked_for_what_reassembly_costs_and_never_its_server(engine, bed):
    """No packet is slow by itself. Snort pays on the server's ACK, and Suricata after it."""
    payload, frames = sure_offence(engine), []
    for number in range(5):
        session = TcpSession(crafted.client(0, number), crafted.SERVER, ack_lag=20)
        session.handshake()
        session.send(TO_SERVER, payload, split_at=hidden(payload))
        session.send(TO_CLIENT, b"ok")
        session.close()
        frames += session.frames
    later = crafted.connection([b"MARKER"], crafted.client(0, 99)).frames
    queue_up(bed, engine, frames + later + visits(30))
    flows, clients = blamed(engine)
    assert clients == {address for address, _ in flows} == {ATTACKER}
    assert flows[ATTACKER, 1024 + 99]["reason"] == "source"
    assert len(alerted_ports(engine)) == 31


def abandoned(engine, number, payload):
    """The data is too little to be inspected before its session times out."""
    session = TcpSession(crafted.client(number), crafted.SERVER)
    session.handshake()
    session.send(TO_SERVER, payload, split_at=hidden(payload))
    if engine.name != "suricata":
        session.segment(TO_CLIENT)
    return session.frames


def costly_to_expire(engine):
    payload = sure_offence(engine).split()[0] + b" MARKER"
    return [frame for number in range(24) for frame in abandoned(engine, number, payload)]


class Visitors(Link):
    """Harmless clients, whose packets drive the engine's clock."""

    def __init__(self, bed, engine, running):
        super().__init__(bed, engine, running)
        self.numbers = count()
        engine.wait_for(lambda stats: stats["running"])

    def come_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            self.send(visit(next(self.numbers), b"hello"))
            time.sleep(0.02)

    def come_for(self, seconds):
        end = time.monotonic() + seconds
        self.come_until(lambda: time.monotonic() > end)

    def alerts(self):
        return self.engine.alert_text().count("\n")

    def come_until_alerts(self, number):
        self.come_until(lambda: self.alerts() >= number)


# Snort is spared only while the backlog is short against its timeout, as it then seems.
LONG_TIMEOUT = [*OPTIONS, "engine-timeout=1h"]
# Without a backlog, only a dry run says whom it blames.
CALM = [*LONG_TIMEOUT, "dry-run=yes"]


@pytest.mark.parametrize("backlog", [False, True], ids=["calm", "backlog"])
def test_what_expiring_sessions_cost_is_not_blamed_on_others(engine, bed, backlog):
    """When calm, a second's first packets come before time() has begun it, as on a busy link."""
    engine.forget_after(2)
    options = LONG_TIMEOUT if backlog else CALM
    with listen_with_stalls(engine, bed, options, ["STALLS_LATE_TICKS"]) as running:
        visitors = Visitors(bed, engine, running)
        visitors.send(costly_to_expire(engine))
        visitors.drain()
        if backlog:
            with worker_held(running.process.pid):
                visitors.come_for(6)
        visitors.come_until_alerts(6)
        visitors.drain()
        running.stop()
    assert blamed(engine) == ({}, set())


@pytest.mark.full
@pytest.mark.usefixtures("snort")
def test_a_session_that_held_up_snorts_expiry_pays_for_it_alone(bed, tmp_path):
    """Snort's search for old sessions rests on the first that is not, until that one ends."""
    engine = Snort(tmp_path, slow_rules(Snort) + MARKER_RULE)
    engine.forget_after(8)
    obstacle = TcpSession(Endpoint.parse(BUSY_CLIENT, 1), crafted.SERVER)
    with listen_with_stalls(engine, bed, CALM) as running:
        visitors = Visitors(bed, engine, running)

        def obstacle_goes(step, *arguments):
            earlier = len(obstacle.frames)
            step(*arguments)
            visitors.send(obstacle.frames[earlier:])

        visitors.send(abandoned(engine, 99, b"MARKER"))
        time.sleep(6)
        obstacle_goes(obstacle.handshake)
        visitors.send(costly_to_expire(engine))
        visitors.come_until_alerts(1)
        for _ in range(9):
            obstacle_goes(obstacle.send, TO_SERVER, b"hello")
            visitors.come_for(1)
        assert visitors.alerts() == 1
        obstacle_goes(obstacle.close)
        visitors.come_until_alerts(25)
        visitors.drain()
        running.stop()
    flows, clients = blamed(engine)
    assert flows.keys() <= {(BUSY_CLIENT, 1)} and not clients


def talk(port, payloads):
    return crafted.connection(payloads, Endpoint.parse(BUSY_CLIENT, port)).frames


def ordinary_talks(first_port, number):
    return [frame for n in range(number) for frame in talk(first_port + n, [b"hello"])]


def check_pauses(running, number):
    assert running.output().count("paused ") == number


def test_pauses_without_a_backlog_change_nothing(engine, bed):
    """They fall on one flow and on several, of a client that has done nothing else."""
    pauses = [pause(kind, n) for n, kind in enumerate(4 * ["spin", "steal", "faults"])]
    frames = talk(1, pauses[:6]) + interleave(talk(2 + n, [p]) for n, p in enumerate(pauses[6:]))
    with listen_with_stalls(engine, bed) as running:
        trickle(bed, frames, running.process.pid)
        stats = engine.wait_for_packets(len(frames))
        running.stop()
    check_pauses(running, len(pauses))
    assert (stats["deferred"], stats["sources_marked"], engine.ledger()) == (0, 0, [])


def test_pauses_in_a_backlog_mark_nobody(engine, bed):
    """Those that the kernel's ticks give away do not even defer the flows that they fall on."""
    numbers = count()
    frames = ordinary_talks(1000, 50)
    frames += interleave(talk(port, [pause("spin", next(numbers))]) for port in range(1, 6))
    frames += talk(6, [pause("spin", next(numbers)) for _ in range(5)])
    frames += interleave(talk(port, [pause("steal", next(numbers))]) for port in range(10, 14))
    frames += talk(14, [pause("faults", next(numbers))])
    frames += ordinary_talks(2000, 50)
    with listen_with_stalls(engine, bed, OPTIONS) as running:
        serve_late(bed, engine, frames, running.process.pid)
        running.stop()
    check_pauses(running, next(numbers))
    flows, clients = blamed(engine)
    assert clients == set()
    # The storm of page faults is not as sure to miss the ticks: it passes through user mode.
    assert {port for _, port in flows} - {14} == set(range(1, 7))


def compressed_download(port, body):
    session = TcpSession(Endpoint.parse(BUSY_CLIENT, port), Endpoint.parse("198.19.0.1", 80))
    session.handshake()
    session.send(TO_SERVER, b"GET /log HTTP/1.1\r\nHost: example.test\r\n\r\n")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    session.send(TO_CLIENT, head + body)
    session.close()
    return session.frames


@pytest.mark.parametrize("low", ["auto", "50us"])
def test_a_highly_compressed_download_marks_nobody(engine, bed, low):
    """For the shortest timer, the download's packets are slow on a fast machine too."""
    body = gzip.compress(b"UNZIPPED" + b"." * 64 * MIB)
    calm = compressed_download(1, body) + ordinary_talks(1000, 1)
    backlog = compressed_download(2, body) + ordinary_talks(2000, 1) + visits(30)
    with engine.listen(bed, options=[*OPTIONS, f"watchdog-low={low}"]) as running:
        trickle(bed, calm, running.process.pid)
        stats = engine.wait_for_packets(len(calm))
        assert (stats["deferred"], stats["flows_deferred"], stats["sources_marked"]) == (0, 0, 0)
        serve_late(bed, engine, backlog, running.process.pid, earlier=len(calm))
        running.stop()
    flows, clients = blamed(engine)
    assert clients == set()
    # Snort 3 inflates the body in one go.
    offences = 1 if engine.name == "snort3" else 3
    assert low == "auto" or flows[BUSY_CLIENT, 2]["offences"] >= offences
    assert sum(times for (sid, _), times in engine.alerts().items() if sid == 2) >= 2


def test_being_stopped_and_reloading_rules_defer_nothing(engine, bed):
    with engine.listen(bed, options=OPTIONS) as running:
        engine.wait_for(lambda stats: stats["running"])
        pid, sent = running.process.pid, 0
        for turn in range(3):
            frames = interleave(visit(turn * 1000 + n) for n in range(1000))
            with worker_held(pid):
                pour(bed, frames, pid)
                running.send(engine.reload_signal)
            for _ in range(10):
                running.send(signal.SIGSTOP)
                time.sleep(0.05)
                running.send(signal.SIGCONT)
                time.sleep(0.002)
            sent += len(frames)
            engine.wait_for_packets(sent)
            running.wait_for_output(engine.reloaded, times=turn + 1)
        running.stop()
    assert blamed(engine) == ({}, set())
    assert len(alerted_ports(engine)) == 3000


def test_a_blocked_log_defers_nothing(engine, bed):
    log, frames, text = engine.directory / engine.alert_log, visits(200), b""
    os.mkfifo(log)
    with open(log, "r+b", buffering=0) as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(pipe.fileno(), False)

        def read_slowly():
            nonlocal text
            time.sleep(0.1)
            text += pipe.read(4096) or b""
            return text.count(b"\n") >= 200

        with engine.listen(bed, options=OPTIONS) as running:
            engine.wait_for(lambda stats: stats["running"])
            assert pile_up(bed, engine, frames, running.process.pid)["queued"] > 0
            wait_until(read_slowly, PATIENCE, "every alert")
            engine.wait_for_packets(len(frames))
            running.send(signal.SIGTERM)
            wait_until(lambda: read_slowly() and running.process.poll() == 0, PATIENCE, "the end")
    assert blamed(engine) == ({}, set())
