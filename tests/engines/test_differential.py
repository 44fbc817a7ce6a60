"""Overloads at random moments must make an engine say nothing that stock capture would not.

The same traffic is read by the stock engine twice: whole, and without the packets that were shed.
"""

import gzip
import time
from collections import Counter
from contextlib import nullcontext
from random import Random

import pytest

from scap_traces.pcap import read_pcap
from scap_traces.protocols import smb, tls
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import pile_up
from support.engines import Suricata
from support.evidence import files, logged_frames, witness
from support.paths import SHARED
from support.running import run, worker_held
from support.sending import Link
from support.skips import ABSENT
from support.traffic import KIB, MIB, connect, download, exchange, in_vxlan, saved

SESSIONS = SHARED / "traffic/sessions.pcap.gz"
SLICES = 8
IPV4_START = 0x45
LIFTING_SECONDS = 1.5
RULES = """
alert tcp any any -> any any (msg:"m"; flow:established; content:"an-inert-marker"; sid:1;)
alert tcp any any -> any 80 (msg:"g"; flow:established; content:"/greeting"; http_uri; \
    flowbits:set,greeted; flowbits:noalert; sid:2;)
alert tcp any any -> any 80 (msg:"u"; flow:established; content:"/private"; http_uri; \
    flowbits:isnotset,greeted; sid:3;)
alert tcp any any -> any 7000 (msg:"j"; flow:established; content:"<<>>"; sid:4;)
alert tcp any any -> any any (msg:"r"; flags:R+; sid:5;)
"""


def size(rng):
    return int(20 * KIB * 40 ** rng.random())


def browse(session, rng):
    exchange(session, b"/greeting", download=size(rng))
    for _ in range(rng.randrange(3)):
        exchange(session, b"/private", upload=rng.choice([0, size(rng)]), download=size(rng))


def stream(session, rng):
    """Every segment ends as the next does not begin, so only a splice has both side by side."""
    for _ in range(3):
        direction = rng.choice([TO_SERVER, TO_CLIENT])
        pair = b">>".ljust(session.segment_size, b".") + b"<<".rjust(session.segment_size, b".")
        whole = (pair + b"." * 2 * session.segment_size) * (size(rng) // len(pair) // 2)
        session.send(direction, whole + b"an-inert-marker")


def encrypt(session, rng):
    session.send(TO_SERVER, tls.handshake(session, rng, "a.example"))
    for direction in (TO_CLIENT, TO_SERVER, TO_CLIENT):
        session.send(direction, tls.records(rng, size(rng)))


def write_files(session, rng):
    share = smb.Share(session)
    for number in range(4):
        share.put(f"file-{number}", rng.randbytes(rng.choice([500, size(rng)])))


KINDS = [(80, browse), (7000, stream), (tls.PORT, encrypt), (smb.PORT, write_files)]


def long_flow(number, rng):
    port, talk = KINDS[number % len(KINDS)]
    window = rng.choice([4 * KIB, 16 * KIB, 64 * KIB, MIB])
    lag = rng.choice([0, min(window // 1500 - 2, 40)])
    session = connect(number, port, window=window, ack_lag=lag)
    session.segment_size = 1300  # which leaves room for a tunnel
    talk(session, rng)
    rng.choice([session.close, session.close, session.reset])(rng.choice([TO_SERVER, TO_CLIENT]))
    return [in_vxlan(frame, 7) for frame in session.frames] if number % 7 == 0 else session.frames


def weave(flows, rng):
    """Each flow keeps its order, and is spread evenly over a stretch of its own."""
    placed = []
    for frames, length in flows:
        start = rng.uniform(0, 1 - length)
        placed += [(start + length * n / len(frames), frame) for n, frame in enumerate(frames)]
    return [frame for _, frame in sorted(placed, key=lambda pair: pair[0])]


def traffic(rng, real):
    flows = [(long_flow(number, rng), rng.uniform(0.1, 0.8)) for number in range(48)]
    flows += [(download(1000 + n, 8 * KIB), 0.3 ** rng.randint(1, 6)) for n in range(1200)]
    return weave(flows + [(real, 1)] * bool(real), rng)


def overload_at_random(bed, engine, frames, rng):
    options = ["threads=1", "memory=4M", rng.choice(["spool-size=0", "spool-size=2M"])]
    options.append(rng.choice(["triage=yes", "triage=no"]))
    ends = [*sorted(rng.sample(range(len(frames)), SLICES - 1)), len(frames)]
    for interface in (bed.replay_interface, bed.sensor_interface):
        bed.run("ip", "link", "set", interface, "mtu", "65535")
    with engine.listen(bed, options=options) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        for end in ends:
            part = frames[link.sent : end]
            is_held = len(part) >= len(frames) / SLICES or rng.random() < 0.5
            with worker_held(link.pid) if is_held else nullcontext():
                pile_up(bed, engine, part, link.pid, earlier=link.sent)
            link.sent = end
            time.sleep(rng.choice([0, LIFTING_SECONDS]))
        stats = link.drain()
        running.stop()
    assert stats["shed"] and not stats["lost"]
    engine.ledger()


def subject(alert):
    """A scan from many hosts is said of its target, on whichever flow passes the threshold."""
    return alert.flow.dst_ip if alert.message.endswith("distributed portscan") else alert.flow


def statements(engine):
    """What the engine has claimed: its alerts, and the hashes of files that it calls complete."""
    said = {("alert", alert.sid, alert.message, subject(alert)) for alert in engine.alert_list()}
    if isinstance(engine, Suricata):
        whole = [(port, file) for port, file in files(engine) if file["state"] == "CLOSED"]
        said |= {("file", port, file.get("sha256")) for port, file in whole}
    return said


def stock_statements(engine_class, directory, frames):
    engine = witness(engine_class, directory, RULES)
    trace = saved(directory / "trace.pcap", frames)
    mode = ["--runmode", "single"] if engine_class is Suricata else []
    status, output = run([*engine.base_command(), *mode, "-r", trace], directory)
    assert status == 0, output
    return statements(engine)


def those_among(frames, others):
    """Keeps their order, and none more often than the others have it."""
    left, kept = Counter(others), []
    for frame in frames:
        kept += [frame] * (left[frame] > 0)
        left[frame] -= 1
    return kept


def check(engine_class, bed, directory, seed, real=()):
    rng = Random(seed)
    frames = traffic(rng, real)
    engine = witness(engine_class, directory / "live", RULES)
    overload_at_random(bed, engine, frames, rng)
    served = logged_frames(engine)
    # When a flow changes its protocol, Suricata logs packets of its own, without a link header.
    assert [frame.hex() for frame in set(served) - set(frames) if frame[0] != IPV4_START] == []
    calm = stock_statements(engine_class, directory / "calm", frames)
    lossy = stock_statements(engine_class, directory / "lossy", those_among(frames, served))
    if engine_class is not Suricata:
        # Where Snort divides a stream depends on how many sessions it has opened before.
        lossy |= stock_statements(engine_class, directory / "served", those_among(served, frames))
    said = statements(engine)
    assert said & calm
    assert said - calm - lossy == set()
    shared = Counter(each[2] if each[0] == "alert" else "a file's hash" for each in said - calm)
    print(f"Of {len(said)} statements, these are not calm's but are stock's too: {dict(shared)}")


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 3, 4))])
def test_generated_sessions(engine_class, bed, tmp_path, seed):
    check(engine_class, bed, tmp_path, seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", [5, 6] if SESSIONS.exists() else [ABSENT])
def test_real_sessions_among_them(engine_class, bed, tmp_path, seed):
    unpacked = tmp_path / "sessions.pcap"
    unpacked.write_bytes(gzip.decompress(SESSIONS.read_bytes()))
    check(engine_class, bed, tmp_path, seed, [frame for _, frame in read_pcap(unpacked)])
