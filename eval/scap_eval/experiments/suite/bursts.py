"""Paging under bursts (section 6.4.3), and how long heads and tails wait (section 8.1)."""

from collections.abc import Iterator
from functools import partial

from ...formats.jsonl import Record
from ...report.sections import (
    buffers_plot,
    dropped_percent,
    found_percent,
    median,
    plot,
    section,
    show,
)
from ...rig.scratch import scratch
from ..burst import CALM_LOAD, run_burst, split
from .discarding import FOUND
from .lab import LOAD_AXIS, Lab, Subject

WHOLE = 0.96  # of the trace, so that the burst is ten times the memory
USUAL_LOAD = 3
CAPTURES = ["stock", "tuned", "scap"]


def _wait(run: Record, group: str = "all") -> float | None:
    seconds: float | None = run["alert_seconds"][group]
    return seconds


def _burst(subject: Subject, load: float, share: float, variant: str) -> Record:
    bench, stock, limit = subject.bench, subject.engine, subject.limit_mbps
    engine = stock.using(variant)
    with scratch(stock.work_dir) as directory:
        phases = split(bench.trace, bench.trace.size, directory, (1 - share) / 2)
        run = run_burst(bench, engine, phases, subject.calm, CALM_LOAD * limit, load * limit)
    return run | {"memories": round(phases.burst.size / stock.memory, 1)}


def _by_rate(lab: Lab, subject: Subject, variants: list[str]) -> list[Record]:
    loads = lab.pick([1.5, USUAL_LOAD, 5], [1.5, USUAL_LOAD])
    name = ["burst", subject.name]
    return lab.sweep(name, partial(_burst, subject), load=loads, share=[WHOLE], variant=variants)


def _plots(runs: list[Record], axis: tuple[str, str]) -> list[Record]:
    return [
        plot("Dropped or shed", runs, axis, (dropped_percent, "packets, %")),
        plot("Detection", runs, axis, FOUND),
        plot("Delay of the alerts that came", runs, axis, (_wait, "mean seconds")),
    ]


def _outcome(runs: list[Record], **wanted: object) -> str:
    return "; ".join(
        f"{name} drops {show(median(runs, dropped_percent, variant=name, **wanted), unit='%')} and "
        f"finds {show(median(runs, found_percent, variant=name, **wanted), unit='%')}"
        for name in CAPTURES
    )


def bursts(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        runs = _by_rate(lab, subject, CAPTURES)
        usual = [run for run in runs if run["load"] == USUAL_LOAD]
        drain = median(usual, lambda run: run["drain_seconds"], variant="scap")
        yield section(
            f"Bursts by rate: {subject.name}",
            f"At {USUAL_LOAD} L, {_outcome(usual)}. The backlog is gone {show(drain)} s later.",
            runs,
            [*_plots(runs, LOAD_AXIS), buffers_plot(f"Recovery from {USUAL_LOAD} L", usual)],
            paper="Figures 6.7 and 6.9: at 2 Gbit/s stock Snort drops 53% of the packets and "
            "misses a third of the attacks. Paging loses none, and recovers from ten minutes "
            "of bursts in four.",
        )
        shares = lab.pick([0.1, 0.3, 0.6, WHOLE], [0.3, WHOLE])
        runs = lab.sweep(
            ["burst", subject.name],
            partial(_burst, subject),
            load=[USUAL_LOAD],
            share=shares,
            variant=CAPTURES,
        )
        yield section(
            f"Bursts by duration: {subject.name}",
            f"With {shares[0]:.0%} of the trace in the burst, {_outcome(runs, share=shares[0])}. "
            f"With {WHOLE:.0%}, {_outcome(runs, share=WHOLE)}.",
            runs,
            _plots(runs, ("memories", "the burst's size over the memory")),
            paper="Figure 6.8: with bursts of 60 s, stock Snort finds 29% of the attacks. Paging "
            "finds all, with a mean delay of 14 s against 10.8 s.",
        )


def delay(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        runs = _by_rate(lab, subject, ["scap"])
        waits = [
            run | {"variant": f"{group}s", "wait": _wait(run, group)}
            for run in runs
            for group in ("head", "tail")
        ]
        head, tail = (
            median(runs, partial(_wait, group=group), load=USUAL_LOAD) for group in ("head", "tail")
        )
        yield section(
            f"Delay of heads and tails: {subject.name}",
            f"At {USUAL_LOAD} L with paging, an alert comes after {show(head, '.2f')} s in a head "
            f"and {show(tail, '.2f')} s in a tail.",
            runs,
            [plot("Alert delay", waits, LOAD_AXIS, (lambda run: run["wait"], "mean seconds"))],
            paper="Figure 8.8: on a shared core, packets past the cutoff wait up to 49 times as "
            "long as those before it.",
        )
