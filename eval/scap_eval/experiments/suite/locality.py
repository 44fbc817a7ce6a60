"""Locality buffering (chapter 4): packets grouped by service and flow, and nothing merged."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ...engines.engine import Engine
from ...engines.runs import run_file
from ...errors import EvalError
from ...formats.jsonl import Record
from ...report.sections import dropped_percent, median, plot, section, show, skipped
from ...rig.scratch import scratch
from ...trace import Trace, write_trace
from ..speedup import speedup
from .lab import LOAD_AXIS, ROOMY_MEMORY, Lab
from .subject import Subject

USUAL_BATCH = 8000
BATCH_AXIS = ("batch", "batch size, packets")
SIMULATED_PACKETS = 40_000
CACHEGRIND = ("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--trace-children=yes")
LAST_LEVEL = "--LL=6291456,24,64"  # the dissertation's sensor, so that results compare anywhere


def _grouped(engine: Engine, batch: int) -> Engine:
    """A batch ends at a sixth of the memory, and a file needs no equal share."""
    options = ("deliver=grouped", f"batch-size={batch}", "batch-timeout=4s")
    return replace(engine, memory=ROOMY_MEMORY).as_variant("scap", *options)


def locality(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        yield _cpu_and_loss(lab, subject)


def _cpu_and_loss(lab: Lab, subject: Subject) -> Record:
    def paired(batch: int) -> Record:
        pair = speedup(subject.bench, _grouped(subject.engine, batch), 1)["pairs"][0]
        return {"variant": "scap", "invalid": pair["runs"][1]["invalid"], **pair}

    batches = lab.pick([100, USUAL_BATCH], [USUAL_BATCH])
    files = lab.sweep(["locality", subject.name], paired, batch=batches)
    engines = {
        "stock": subject.engine,
        "scap": subject.engine.without_spool().as_variant(
            "scap", "deliver=grouped", "head=1G", "triage=no"
        ),
    }
    live = lab.sweep(
        ["locality rate", subject.name],
        lambda load, variant: subject.replay(engines[variant], load),
        load=[1.5],
        variant=list(engines),
    )
    gain = (lambda run: run["speedup"], "CPU of stock over grouped")
    usual = show(median(files, gain[0], batch=USUAL_BATCH), ".2f")
    drops = " and ".join(
        f"{name} {show(median(live, dropped_percent, variant=name, load=1.5), unit='%')}"
        for name in engines
    )
    return section(
        f"Locality buffering: {subject.name}",
        f"Batches of {USUAL_BATCH:,} make it {usual} times as fast. "
        f"Packets dropped by stock, or shed or lost by scap, at 1.5 L: {drops}.",
        [*files, *live],
        [
            plot("Speed-up", files, BATCH_AXIS, gain, "x"),
            plot("Dropped or shed", live, LOAD_AXIS, (dropped_percent, "packets, %")),
        ],
        paper="Figures 4.3, 4.5 and 4.6: with batches of 8,000, Snort starts to drop at 1 Gbit/s "
        "instead of 600 Mbit/s.",
    )


def cache_misses(lab: Lab) -> Iterator[Record]:
    engine = lab.prefer("snort")
    title = f"Locality buffering, simulated cache: {engine.proper_name}"
    if shutil.which("valgrind"):
        yield lab.unless_quick(title) or _cache_misses(lab, engine, title)
    else:
        yield skipped(title, "valgrind is not installed")


def _simulate(engine: Engine, trace: Trace, packets: int) -> Record:
    with scratch(engine.work_dir) as directory:
        wrapper = (*CACHEGRIND, LAST_LEVEL, f"--cachegrind-out-file={directory}/profile")
        part = write_trace(directory / "part.pcap", islice(trace.frames(), packets))
        run = run_file(replace(engine, wrapper=wrapper), part)
    totals = re.findall(r"== LL misses: +([\d,]+)", run.outcome.output)
    if not totals:
        raise EvalError(f"cachegrind printed no totals for {engine}")
    return {"invalid": run.invalid(), "misses": int(totals[-1].replace(",", "")), "sent": run.sent}


def _cache_misses(lab: Lab, stock: Engine, title: str) -> Record:
    trace = lab.bench(stock).trace

    def count(batch: int | None, packets: int) -> Record:
        engine = _grouped(stock, batch) if batch else stock
        key = ["cache", stock.name, batch, packets]
        return lab.journal.step(key, lambda: _simulate(engine, trace, packets))

    # The counts repeat, so one run of each will do. A run on one packet is the cost of starting.
    runs = []
    for batch in (None, USUAL_BATCH):
        run, start = count(batch, SIMULATED_PACKETS), count(batch, 1)
        each = (run["misses"] - start["misses"]) / run["sent"]
        name = f"batches of {batch:,}" if batch else "stock"
        runs.append(run | {"variant": "misses", "batch": name, "each": each})
    misses = (lambda run: run["each"], "misses a packet, 6 MiB last-level cache")
    return section(
        title,
        f"Misses a packet, scap's own included: {runs[0]['each']:.0f} stock, and "
        f"{runs[-1]['each']:.0f} with {runs[-1]['batch']}. Waiting packets fill the cache too, "
        "while the stock engine reads a file through one small buffer.",
        runs,
        [plot("Cache misses", runs, ("batch", "delivery"), misses)],
        paper="Figure 4.4: misses fall as the batch grows, and little more past 8,000 packets.",
    )
