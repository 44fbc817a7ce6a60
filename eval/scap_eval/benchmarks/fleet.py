"""How soon a fleet answers, and how fast it hands over packets, on one machine's loopback."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..bed import Bed
from ..engines.engine import STATS_FILE
from ..errors import EvalError
from ..fleet.rig import AGENT_READY, Fleet, import_archive, wait_for_output
from ..formats.jsonl import Record
from ..rig.process import Process, require_tool
from ..sensor import Sensor
from ..suricata import Suricata
from ..trace import Trace
from .measure import ROOT, row

PROGRAMS = ROOT / "build/stage/bin"
AGENTS, REAL_SENSORS, ARCHIVES = 200, 3, 3
SCOPES = (1, 5, 10, 15, 50, 100, 200)
NAMES = [f"s{number}" for number in range(AGENTS)]


def _seconds(command: Sequence[object], statuses: Sequence[int] = (0,)) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    if done.returncode not in statuses:
        raise EvalError(f"scapctl failed: {done.stderr.decode(errors='replace').strip()}")
    return time.perf_counter() - began


def _require_answers(records: Sequence[Record], count: int) -> None:
    if (answers := sum("stats" in record for record in records)) != count:
        raise EvalError(f"only {answers} of {count} answers have come")


def _latency(fleet: Fleet, rounds: int) -> None:
    """A recorded file is soon old, so status finds a fault, and exits with 3."""
    scopes = {count: ["--scope", ",".join(NAMES[:count])] for count in SCOPES}
    print("scapctl fleet status from its start to its exit, in ms")
    times: dict[int, list[float]] = {count: [] for count in SCOPES}
    for _ in range(rounds):
        for count, scope in scopes.items():
            times[count].append(1000 * _seconds(fleet.command("status", *scope), (0, 3)))
    for count, values in times.items():
        row(f"{count} agents", values, ".0f")
    print("One frame of top, on its open connection, in ms")
    for count, scope in scopes.items():
        records = fleet.records("top", "-n", rounds + 1, *scope)
        _require_answers(records, count * (rounds + 1))
        frames = [record for record in records if record["type"] == "frame"][1:]
        row(f"{count} agents", (1000 * frame["took"] for frame in frames), ".1f")


def _transfer(fleet: Fleet, trace: Trace, rounds: int) -> None:
    holders = NAMES[REAL_SENSORS : REAL_SENSORS + ARCHIVES]
    local = [PROGRAMS / "scapctl", "archive", "export", fleet.directory / holders[0] / "archive"]
    one, several = ["--scope", holders[0]], ["--scope", ",".join(holders)]
    ways: dict[str, tuple[Sequence[object], int]] = {
        "archive export, without a broker": (local, 1),
        "fleet export from one sensor": (fleet.command("export", *one), 1),
        f"merged from {ARCHIVES}": (fleet.command("export", *several), ARCHIVES),
        "from one, without payload": (fleet.command("export", *one, "--no-payload"), 1),
        "from one, anonymised": (fleet.command("export", *one, "--anonymise"), 1),
    }
    times: dict[str, list[float]] = {label: [] for label in ways}
    for _ in range(rounds):
        for label, (command, copies) in ways.items():
            times[label].append(_seconds([*command, "-o", "-"]) / copies)
    print(f"Exporting {trace.packets} packets ({trace.size >> 20} MiB), in Mbit/s of the wire")
    for label, values in times.items():
        each = f"{sorted(values)[rounds // 2] / trace.packets * 1e6:.2f} us a packet"
        row(label, (trace.size * 8e-6 / seconds for seconds in values), ".0f", each)


def _start_agents(fleet: Fleet, files: Sequence[Path]) -> list[Process]:
    cores = sorted(os.sched_getaffinity(0))
    agents = [
        fleet.spawn_agent(name, file, core=cores[number % len(cores)])
        for number, (name, file) in enumerate(zip(NAMES, files, strict=True))
    ]
    for agent in agents:
        wait_for_output(agent, AGENT_READY)
    return agents


def run(trace_path: Path, rounds: int) -> None:
    fetched = ROOT / "build/tests/nats-server"
    server = fetched if fetched.exists() else Path(require_tool("nats-server"))
    engine = Suricata(PROGRAMS / "suricata", [ROOT / "rules/suricata.rules"], capture="scap")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "build")))
        fleet = stack.enter_context(Fleet(PROGRAMS, server, directory))
        sensors = [
            stack.enter_context(Sensor(engine, stack.enter_context(Bed()), directory / name))
            for name in NAMES[:REAL_SENSORS]
        ]
        stats, recorded = sensors[0].stats_after(time.time()), directory / "recorded.json"
        recorded.write_text(json.dumps(stats))
        files = [sensor.directory / STATS_FILE for sensor in sensors]
        for name in NAMES[REAL_SENSORS : REAL_SENSORS + ARCHIVES]:
            files.append(import_archive(PROGRAMS, trace_path, directory / name, stats))
        fleet.begin(NAMES)
        agents = _start_agents(fleet, files + [recorded] * (AGENTS - len(files)))
        _latency(fleet, rounds)
        row(
            "An agent's resident memory, in MiB",
            (a.resident_bytes() / 2**20 for a in agents),
            ".1f",
        )
        _transfer(fleet, Trace(trace_path), rounds)
