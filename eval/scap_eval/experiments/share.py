"""The share experiment: how much of an overloaded engine's core scap itself takes."""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..errors import EvalError
from ..formats.jsonl import Record
from ..replay import replay
from ..report.losses import LOSSES, loss_spreads
from ..report.tables import format_spread
from ..rig.limit import DROP_THRESHOLD
from ..rig.process import Process, replayer_core, require_tool, wait_until
from ..scoring.measure import Bench, spread
from ..sensor import STOP_TIMEOUT, Sensor
from ..terminal import progress, say, table

THREAD_PREFIX = "scap-"
LIBRARY = "libstreamcap"
SAMPLES_PER_SECOND = 499
PROFILE = "perf.data"


def share(bench: Bench, engine: Engine, mbps: float, repeats: int, profiles: bool) -> Record:
    """A spool outlasts most traces, and nothing is scanned until it is full: hence the variant."""
    engines = [
        engine.using("stock"),
        engine.using("scap"),
        engine.as_variant("scap, no spool", "spool-size=0"),
    ]
    runs = [_run(bench, each, mbps, profiles) for _ in range(repeats) for each in engines]
    return {"engine": engine.name, "mbps": mbps} | summarise_shares(runs)


def summarise_shares(runs: Sequence[Record]) -> Record:
    summary: Record = {}
    for title in dict.fromkeys(run["variant"] for run in runs):
        valid = [run for run in runs if run["variant"] == title and not run["invalid"]]
        summary[title] = {"valid": len(valid), "losses": loss_spreads(valid)} | {
            figure: spread(run[figure] for run in valid)
            for figure in ("busy_share", "thread_share", "sample_share", "drop_share")
        }
    drops = summary["stock"]["drop_share"]
    overloaded = None if drops is None else drops["median"] >= DROP_THRESHOLD
    return {"runs": runs, "summary": summary, "stock_overloaded": overloaded}


def print_share(result: Record) -> None:
    titles = {
        "busy_share": "core in use",
        "thread_share": "in scap's threads",
        "sample_share": "samples in scap",
    }
    rows: list[list[object]] = [["", "valid runs", *titles.values(), *LOSSES.values()]]
    for title, summary in result["summary"].items():
        shares = [*(summary[figure] for figure in titles), *summary["losses"].values()]
        rows.append([title, summary["valid"], *(format_spread(one, ".1%") for one in shares)])
    say(f"{result['engine']} at {result['mbps']:.0f} Mbit/s, while the replay lasts:")
    table(rows)
    if result["stock_overloaded"] is False:
        # With cheap rules, reading the file is much of what the estimate takes for the engine.
        busy = result["summary"]["stock"]["busy_share"]["median"]
        capacity = result["mbps"] / min(max(busy, 0.01), 1)
        say()
        say(
            f"Stock capture was NOT overloaded: it dropped under {DROP_THRESHOLD:.2%}, with "
            f"{busy:.0%} of its core in use. These are not the shares of an overload."
        )
        say(f"Try --capacity {capacity:.0f} or more, or give the engine more rules.")
    for run in result["runs"]:
        if run["invalid"]:
            say(f"INVALID: {run['variant']}: {run['invalid']}")


def sample_share(script: str) -> float | None:
    """Of perf script's samples, those in scap's threads or with its library on the stack."""
    samples = [sample.strip() for sample in script.split("\n\n") if sample.strip()]
    ours = sum(sample.startswith(THREAD_PREFIX) or LIBRARY in sample for sample in samples)
    return ours / len(samples) if samples else None


def _run(bench: Bench, engine: Engine, mbps: float, profiles: bool) -> Record:
    progress(f"{engine}: replaying at {mbps:.0f} Mbit/s")
    profiles = profiles and engine.capture == "scap"
    with (
        Bed(bench.trace.mtu) as bed,
        Sensor(engine, bed, bench.directory(engine, "share")) as sensor,
    ):
        with _profiling(sensor) if profiles else nullcontext():
            before = sensor.process.thread_seconds()
            sensor.reset_cpu()
            sent = replay(bed, bench.trace, mbps)
            # The backlog drains with no intake beside it, so that time would flatter scap.
            cpu, after = sensor.cpu_seconds(), sensor.process.thread_seconds()
        sensor.wait_drained()
        samples = sample_share(_script(sensor)) if profiles else None
        run = Run(engine, sensor.stop(), sent.packets, sent)
    threads = {name: seconds - before.get(name, 0) for name, seconds in after.items()}
    ours = sum(seconds for name, seconds in threads.items() if name.startswith(THREAD_PREFIX))
    return bench.record(run) | {
        "thread_seconds": threads,
        "busy_share": cpu / max(sent.seconds, 1e-3),
        "thread_share": ours / max(cpu, 1e-9) if engine.capture == "scap" else None,
        "sample_share": samples,
    }


def _perf(*arguments: object) -> Sequence[str]:
    return [require_tool("perf"), *map(str, arguments)]


@contextmanager
def _profiling(sensor: Sensor) -> Iterator[None]:
    profile = sensor.directory / PROFILE
    command = _perf(
        *("record", "--event", "cpu-clock", "--freq", SAMPLES_PER_SECOND, "--no-buildid"),
        *("--call-graph", "dwarf,4096", "--pid", sensor.process.pid, "--output", profile),
    )
    with Process(command, sensor.directory / "perf.log", replayer_core()) as perf:
        wait_until(
            lambda: perf.status() is not None or (profile.exists() and profile.stat().st_size > 0),
            STOP_TIMEOUT,
            "perf to start",
        )
        yield
        if perf.status() is not None:
            raise perf.failure("perf failed")
        perf.send(signal.SIGINT)
        wait_until(lambda: perf.status() is not None, STOP_TIMEOUT, "perf to end")


def _script(sensor: Sensor) -> str:
    profile = sensor.directory / PROFILE
    command = _perf("script", "--input", profile, "--fields", "comm,ip,dso", "--no-inline")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise EvalError(f"perf cannot read {profile}: {done.stderr.strip()}")
    return done.stdout
