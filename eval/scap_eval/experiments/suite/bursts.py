"""Paging under bursts (section 6.4.3), and how long heads and tails wait (section 8.1)."""

from collections.abc import Iterator
from functools import cache, partial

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
from ..burst import CALM_LOAD, Phases, run_burst, split
from .discarding import FOUND
from .lab import LOAD_AXIS, Lab
from .subject import Subject

WHOLE = 0.96  # of the trace, so that the burst is ten times the memory
SHORT = 0.3
LIGHT_LOAD, USUAL_LOAD = 1.5, 3
CAPTURES = ["stock", "tuned", "scap"]


def _wait(run: Record, group: str = "all") -> float | None:
    seconds: float | None = run["alert_seconds"][group]
    return seconds


def _measure(lab: Lab, subject: Subject) -> list[Record]:
    """All the bursts of one engine. The sections share them, through the journal."""
    bench, stock, limit = subject.bench, subject.engine, subject.limit_mbps
    cases = [{"load": USUAL_LOAD, "share": WHOLE, "variant": name} for name in CAPTURES]
    for load, share in ((LIGHT_LOAD, WHOLE), (USUAL_LOAD, SHORT)):
        cases += [{"load": load, "share": share, "variant": name} for name in ("stock", "scap")]
    with scratch(stock.work_dir) as directory:

        @cache
        def phases(share: float) -> Phases:
            (directory / str(share)).mkdir()
            return split(bench.trace, bench.trace.size, directory / str(share), (1 - share) / 2)

        def burst(load: float, share: float, variant: str) -> Record:
            engine, parts = stock.using(variant), phases(share)
            run = run_burst(bench, engine, parts, subject.calm, CALM_LOAD * limit, load * limit)
            return run | {"memories": round(parts.burst.size / stock.memory, 1)}

        return lab.in_turns(["burst", subject.name], burst, cases)


def _plots(runs: list[Record], axis: tuple[str, str]) -> list[Record]:
    return [
        plot("Dropped or shed", runs, axis, (dropped_percent, "packets, %")),
        plot("Detection", runs, axis, FOUND),
        plot("Delay of the alerts that came", runs, axis, (_wait, "mean seconds")),
    ]


def _outcome(runs: list[Record], **wanted: object) -> str:
    return "; ".join(
        f"{name} {'sheds or loses' if name == 'scap' else 'drops'} "
        f"{show(median(runs, dropped_percent, variant=name, **wanted), unit='%')} and "
        f"finds {show(median(runs, found_percent, variant=name, **wanted), unit='%')}"
        for name in CAPTURES
        if any(run["variant"] == name and wanted.items() <= run.items() for run in runs)
    )


def bursts(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        every = _measure(lab, subject)
        runs = [run for run in every if run["share"] == WHOLE]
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
        runs = [run for run in every if run["load"] == USUAL_LOAD]
        yield section(
            f"Bursts by duration: {subject.name}",
            f"With {SHORT:.0%} of the trace in the burst, {_outcome(runs, share=SHORT)}. "
            f"With {WHOLE:.0%}, {_outcome(runs, share=WHOLE)}.",
            runs,
            _plots(runs, ("memories", "the burst's size over the memory")),
            paper="Figure 6.8: with bursts of 60 s, stock Snort finds 29% of the attacks. Paging "
            "finds all, with a mean delay of 14 s against 10.8 s.",
        )


def delay(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        every = _measure(lab, subject)
        runs = [run for run in every if (run["variant"], run["share"]) == ("scap", WHOLE)]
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
