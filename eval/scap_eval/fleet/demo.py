"""Three real sensors behind one broker. One is overloaded, and packets are lost between two."""

import random
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from scap_traces.pcap import PcapWriter, read_pcap

from ..bed import Bed
from ..engines.engine import STATS_FILE, Engine
from ..formats.jsonl import Record
from ..rig.namespace import replay_socket
from ..rig.process import engine_core, replayer_core
from ..sensor import Sensor
from ..terminal import progress, say
from .path import LossyPath, marked
from .rig import Fleet, import_archive
from .traffic import CONNECTIONS_PER_TUPLE, COSTLY_RULES, beacon, conversations, is_from_client

SENSORS = ("west", "east", "lab")
SKEWED = "east-skewed"
SKEW_SECONDS = -2000
DROPPED_SHARE = 0.01
MBPS = 80
# A sensor must have watched for a second before a flow, and for longer than this after it.
IDLE_SECONDS = 1
QUIET_SECONDS = 2.5


def _send_beacons(path: LossyPath) -> None:
    """An imported archive vouches only for the time between its first and last packets."""
    path.send(path.west, beacon(time.time_ns()))
    time.sleep(QUIET_SECONDS)
    path.send(path.west, beacon(time.time_ns()))


def _send(path: LossyPath, frames: Sequence[bytes]) -> None:
    """Time that was lost is not made up for, since that would be a burst."""
    due = time.monotonic()
    for frame in frames:
        path.send(path.west if is_from_client(frame) else path.east, frame)
        now = time.monotonic()
        due = max(due + len(frame) * 8 / (MBPS * 1e6), now - 0.005)
        if due - now > 0.002:
            time.sleep(due - now)


def _show(fleet: Fleet, *words: str) -> None:
    say()
    say(f"$ scapctl fleet {' '.join(words)}")
    for line in fleet.ask(*words).splitlines():
        say(line)


def _add_skewed_copy(fleet: Fleet, east: Sensor) -> None:
    """All namespaces share one clock, so east's packets are given another in a new archive."""
    exported, shifted = fleet.directory / "east.pcapng", fleet.directory / "shifted.pcap"
    subprocess.run(fleet.command("export", "--scope", "east", "-o", exported), check=True)
    with shifted.open("wb") as file:
        writer = PcapWriter(file)
        for seconds, frame in read_pcap(exported):
            writer.write(round((seconds + SKEW_SECONDS) * 1e6), frame)
    stats = import_archive(fleet.programs, shifted, fleet.directory / SKEWED, east.stats() or {})
    fleet.set_up("--sensor", SKEWED)
    fleet.reload_broker()
    fleet.start_agent(SKEWED, stats)


def _weakened(engine: Engine, directory: Path) -> Engine:
    rules = directory / "costly.rules"
    rules.write_text(COSTLY_RULES)
    return replace(engine, rules=[*engine.rules, rules]).with_defaults("spool-size=4M")


def _start_sensors(
    stack: ExitStack, fleet: Fleet, beds: Sequence[Bed], calm: Engine
) -> dict[str, Sensor]:
    sensors = {}
    for name, bed in zip(SENSORS, beds, strict=True):
        progress(f"starting the sensor {name} and its agent")
        directory = fleet.directory / name
        engine = (_weakened(calm, fleet.directory) if name == "east" else calm).using("scap")
        engine = engine.with_defaults(f"archive-dir={directory / 'archive'}", "archive-size=1G")
        core = engine_core() if name == "east" else replayer_core()
        sensors[name] = stack.enter_context(Sensor(engine, bed, directory, core))
        fleet.start_agent(name, directory / STATS_FILE)
    return sensors


def _compare(fleet: Fleet, other: str, injected: int, remark: str, *times: str) -> Record:
    found = fleet.records("loss", "west", other, "--idle", str(IDLE_SECONDS), *times)[-1]
    say(f"injected {injected}, estimated {found.get('lost')}{remark}")
    return found


def demo(programs: Path, nats_server: Path, directory: Path, engine: Engine) -> Record:
    chance, frames = random.Random(1), conversations(1)
    frames = [marked(frame) if chance.random() < DROPPED_SHARE else frame for frame in frames]
    with ExitStack() as stack:
        path = stack.enter_context(LossyPath())
        lab, control = stack.enter_context(Bed()), stack.enter_context(Bed())
        control.run("ip", "link", "set", "lo", "up")
        fleet = stack.enter_context(Fleet(programs, nats_server, directory, control.wrap))
        fleet.begin(SENSORS)
        sensors = _start_sensors(stack, fleet, (path.west, path.east, lab), engine)
        began = time.time()
        with replay_socket(lab) as link:
            link.send(beacon(0))
        _send_beacons(path)
        progress(f"sending {len(frames)} packets between west and east, at {MBPS} Mbit/s")
        _send(path, frames)
        _show(fleet, "status")
        _send_beacons(path)
        times = ["--from", f"{began:.0f}", "--until", f"{time.time() + 1:.0f}"]
        _show(fleet, "loss", "west", "east", "--idle", str(IDLE_SECONDS), *times)
        say()
        _add_skewed_copy(fleet, sensors["east"])
        injected, shed = path.dropped(), sensors["east"].stats_after(time.time())["shed"]
        say()
        say(f"Each client used one tuple for {CONNECTIONS_PER_TUPLE} connections in a row.")
        say(f"east has shed {shed} packets itself, which are no loss on the path.")
        plain = _compare(fleet, "east", injected, "", *times)
        times[1] = f"{began + SKEW_SECONDS - 1:.0f}"
        remark = f", with east's packets timed {-SKEW_SECONDS} s earlier"
        skewed = _compare(fleet, SKEWED, injected, remark, *times)
    valid = shed > 0 and plain.get("lost") == skewed.get("lost") == injected > 0
    return {"valid": valid, "injected": injected, "shed": shed, "loss": plain, "skewed": skewed}
