"""What the archive costs a calm sensor, how fast it writes, and how fast it finds one flow."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...bed import Bed
from ...benchmarks.measure import PROGRAMS
from ...engines.engine import MIB, Engine
from ...engines.runs import Run
from ...formats.jsonl import Record, parse_record
from ...replay import replay
from ...report.sections import median, plot, section, show, skipped
from ...rig.process import require_tool
from ...rig.scratch import direct_write_mbps, scratch
from ...sensor import Sensor
from ...trace import Trace
from ..cost import CALM_LOAD
from .ageing import archive_engine, write_days
from .lab import ROOMY_MEMORY, SENSOR_MIX, Lab
from .scapctl import run_tool, scapctl
from .subject import stored_calm

FILLING, FULL = "filling", "full"
FULL_SIZE = 2048 * MIB  # the 100 days of the ageing experiment overfill it
ROOMY_SIZE = "32G"
CONCURRENT_FLOWS = 1000
LOOKUPS = 21


def archive_speed(lab: Lab) -> Iterator[Record]:
    title = "Archive: speed"
    if not (PROGRAMS / "scale_generator").exists():
        yield skipped(title, "it needs the source tree; run make eval there")
    elif part := lab.unless_quick(title):
        yield part
    else:
        with scratch(lab.engines[0].work_dir) as directory:
            trace = lab.bench(lab.prefer("suricata"), SENSOR_MIX).trace
            days = write_days(trace, directory / "days.pcap")
            os.sync()
            yield _writing(lab, days)
            for engine in lab.engines:
                yield _calm_cost(lab, archive_engine(lab, engine.name), days)
        yield lab.journal.step(["archive", "search"], partial(_search, lab))


def _write(lab: Lab, days: Path, variant: str) -> Record:
    """Each is timed until all that it has written is on the disk."""
    size = days.stat().st_size
    if variant == "disk":
        return {"mbps": direct_write_mbps(days.parent, size)}
    with scratch(days.parent) as directory:
        started = time.monotonic()
        if variant == "tcpdump":
            run_tool(require_tool("tcpdump"), "-Z", "root", "-r", days, "-w", directory / "copy")
        else:
            run_tool(scapctl(lab), "archive", "import", directory / "a", "--size", ROOMY_SIZE, days)
        os.sync()
        return {"mbps": size * 8e-6 / (time.monotonic() - started)}


def _writing(lab: Lab, days: Path) -> Record:
    variants = ["disk", "tcpdump", "scap"]
    runs = lab.sweep(["archive", "writing"], partial(_write, lab, days), variant=variants)
    rate = (lambda run: run["mbps"], "Mbit/s")
    disk, tcpdump, ours = (median(runs, rate[0], variant=name) or 0 for name in variants)
    return section(
        "Archive: writing",
        f"It writes and indexes {ours:,.0f} Mbit/s, which is {ours / min(disk, tcpdump):.0%} of "
        f"the lower of the disk's {disk:,.0f} and tcpdump's {tcpdump:,.0f} (target 80%).",
        runs,
        [plot("Rate", runs, ("variant", "writer"), rate)],
    )


def _run_pair(lab: Lab, engine: Engine, mbps: float, days: Path, variant: str) -> Record:
    """Both run at once, on one core and one link, so that the machine's drift hits them alike."""
    trace = lab.bench(engine, SENSOR_MIX).trace
    with scratch(days.parent) as directory, ExitStack() as stack:
        archive, size = directory / "a", FULL_SIZE if variant == FULL else ROOMY_SIZE
        if variant == FULL:
            run_tool(scapctl(lab), "archive", "import", archive, "--size", size, days)
        plain = replace(engine, capture="scap", memory=ROOMY_MEMORY)
        archiving = plain.as_variant(variant, f"archive-dir={archive}", f"archive-size={size}")
        bed = stack.enter_context(Bed(trace.mtu))
        sensors = [stack.enter_context(Sensor(each, bed)) for each in (plain, archiving)]
        for sensor in sensors:
            sensor.reset_cpu()
        sent = replay(bed, trace, mbps)
        for sensor in sensors:
            sensor.wait_drained()
        cpu = [sensor.cpu_seconds() for sensor in sensors]
        threads = sensors[1].process.thread_seconds()
        runs = [Run(each.engine, each.stop(), sent.packets, sent) for each in sensors]
    stats = runs[1].outcome.stats or {}
    missed = "the archive missed packets" if stats["archived"] != stats["seen"] else None
    return {
        "invalid": next(filter(None, [*map(Run.not_calm, runs), missed]), None),
        "added": 100 * (cpu[1] / cpu[0] - 1),
        "cpu_seconds": cpu,
        "threads": threads,
    }


def _calm_cost(lab: Lab, engine: Engine, days: Path) -> Record:
    bench = lab.bench(engine, SENSOR_MIX)
    mbps = CALM_LOAD * stored_calm(bench, engine, True, False)["estimate"]
    runs = lab.sweep(
        ["archive", "cost", engine.name],
        partial(_run_pair, lab, engine, mbps, days),
        variant=[FILLING, FULL],
    )
    added = (lambda run: run["added"], "CPU added, %")
    filling, full = (show(median(runs, added[0], variant=v), unit="%") for v in (FILLING, FULL))
    return section(
        f"Archive: a calm {engine.proper_name}",
        f"At {mbps:.0f} Mbit/s it adds {filling} to the CPU while it fills, and {full} once it is "
        f"full at {FULL_SIZE // MIB} MiB and ages (target 10%).",
        runs,
        [plot("CPU", runs, ("variant", "archive"), added)],
    )


def _import_flows(lab: Lab, archive: Path, flows: int) -> None:
    generator = [PROGRAMS / "scale_generator", CONCURRENT_FLOWS, flows // CONCURRENT_FLOWS]
    with subprocess.Popen([str(word) for word in generator], stdout=subprocess.PIPE) as source:
        command = ("archive", "import", archive, "--size", ROOMY_SIZE, "-")
        run_tool(scapctl(lab), *command, stdin=source.stdout)


def _community_ids(lab: Lab, archive: Path) -> list[str]:
    """Of flows from all through the archive, by tshark's reckoning."""
    lines = run_tool(scapctl(lab), "archive", "list", archive, "--json").splitlines()
    files = [one["file"] for one in map(parse_record, lines) if one["type"] == "segment"]
    tshark = (require_tool("tshark"), "--enable-protocol", "communityid", "-c", LOOKUPS)
    return [
        run_tool(
            *tshark, "-Tfields", "-ecommunityid", "-r", archive / files[at * len(files) // LOOKUPS]
        ).split()[at]
        for at in range(LOOKUPS)
    ]


def _evict(archive: Path) -> None:
    for path in archive.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _look_up(lab: Lab, archive: Path, community_id: str, cache: str) -> Record:
    output = archive.with_suffix(".pcapng")
    output.unlink(missing_ok=True)
    if cache == "cold":
        _evict(archive)
    started = time.monotonic()
    run_tool(
        scapctl(lab), "archive", "export", archive, "--community-id", community_id, "-o", output
    )
    return {
        "variant": cache,
        "ms": 1e3 * (time.monotonic() - started),
        "packets": Trace(output).packets,
    }


def _search(lab: Lab) -> Record:
    counts = lab.pick((1_000_000, 10_000_000), (100_000, 1_000_000))
    runs = []
    with scratch(lab.engines[0].work_dir) as directory:
        for flows in counts:
            _import_flows(lab, directory / str(flows), flows)
        os.sync()
        ids = {flows: _community_ids(lab, directory / str(flows)) for flows in counts}
        for at in range(LOOKUPS):
            for flows in counts:
                for cache in ("cold", "warm"):
                    run = _look_up(lab, directory / str(flows), ids[flows][at], cache)
                    runs.append(run | {"flows": flows})
        for flows in counts:
            shutil.rmtree(directory / str(flows))

    def times(cache: str) -> str:
        few, many = (
            statistics.median(r["ms"] for r in runs if (r["variant"], r["flows"]) == (cache, flows))
            for flows in counts
        )
        return f"{many:.1f} ms with a {cache} cache, or {many / few:.2f} times as long"

    return section(
        "Archive: finding one flow",
        f"Among {counts[1]:,} flows instead of {counts[0]:,}, an export by Community ID takes "
        f"{times('warm')}, and {times('cold')} (targets 1 s and 2).",
        runs,
        [plot("Time", runs, ("flows", "flows in the archive"), (lambda run: run["ms"], "ms"), "x")],
    )
