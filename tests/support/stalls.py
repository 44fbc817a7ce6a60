"""Slow packets, pauses and backlogs for the watchdog, whatever the machine's speed."""

import time

from scap_eval.rig.namespace import replay_socket
from scap_traces import crafted

from .paths import PROGRAMS, ROOT
from .running import Running, threads_named, worker_held
from .sending import BLOCK_SECONDS, pour, wait_for_rest

SURICATA_CHUNK = 2560  # it inspects this much of a stream at once
PAUSE_RULE = (
    'alert tcp any any -> any any (msg:"p"; flow:established; content:"inert-pause="; '
    'pcre:"/never[0-9]/"; sid:9000199;)\n'
)


def slow_rules(engine_class):
    return (ROOT / f"rules/{engine_class.name}-slow.rules").read_text() + PAUSE_RULE


def sure_offence(engine):
    """It backtracks a little, and tests/stalls.c adds enough for the timer always to catch it."""
    return crafted.slow_payload(engine.name, 0.01)


def pause(kind, number):
    """A payload during whose inspection the machine pauses, in a way that tests/stalls.c lists."""
    return f"inert-pause={kind}:{number} ".encode().ljust(SURICATA_CHUNK, b".")


def with_stalls(*switches):
    """A command's prefix, with the switches that tests/stalls.c lists."""
    return ["env", f"LD_PRELOAD={PROGRAMS / 'stalls.so'}", *(f"{name}=1" for name in switches)]


def listen_with_stalls(engine, bed, options=(), switches=()):
    command = engine.command(bed.sensor_interface, options=options)
    return Running(bed.wrap([*with_stalls(*switches), *command]), engine.directory, engine.ready)


def trickle(bed, frames, pid):
    """Plays each frame once the engine is done with the last, so that there is never a backlog."""
    threads = threads_named(pid, "")
    with replay_socket(bed) as link:
        for frame in frames:
            link.send(frame)
            time.sleep(BLOCK_SECONDS)
            wait_for_rest(threads)


def fall_behind(bed, accounts, frames, pid, earlier=0):
    """Pours frames on a worker that stands still, and waits until they count as a backlog."""
    pour(bed, frames, pid)
    accounts.wait_for(lambda stats: stats["seen"] >= earlier + len(frames) and stats["step"])


def serve_late(bed, accounts, frames, pid, earlier=0):
    """Has the engine inspect the frames as a backlog, which ends as it takes the last 32."""
    accounts.wait_for(lambda stats: stats["running"] and not stats["step"])
    with worker_held(pid):
        fall_behind(bed, accounts, frames, pid, earlier)
    return accounts.wait_for_packets(earlier + len(frames))
