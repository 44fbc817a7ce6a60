"""The parts of a report, as records: a section has a finding, and plots and tables behind it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ..formats.jsonl import Record
from ..scoring.measure import spread

Value = Callable[[Record], float | None]


def valid(runs: Iterable[Record]) -> list[Record]:
    return [run for run in runs if not run.get("invalid")]


def found_percent(run: Record, group: str = "all") -> float | None:
    share = run["score"][group]["share"]
    return None if share is None else float(100 * share)


def dropped_percent(run: Record) -> float:
    return float(100 * run["drop_share"])


def median(runs: Iterable[Record], value: Value, **wanted: object) -> float | None:
    """Over the valid runs that have these fields."""
    chosen = [run for run in valid(runs) if all(run.get(k) == v for k, v in wanted.items())]
    result = spread(map(value, chosen))
    return result["median"] if result else None


def show(value: float | None, style: str = ".1f", unit: str = "") -> str:
    return "(no valid run)" if value is None else f"{value:{style}}{unit}"


def plot(
    title: str,
    runs: Iterable[Record],
    x: tuple[str, str],
    y: tuple[Value, str],
    log: str = "",
    by: str = "variant",
) -> Record:
    """x is a field and its label, y a value and its label; log names the logarithmic axes.

    Runs that agree in x and by become one point, with their median and range.
    """
    groups: dict[str, dict[object, list[float]]] = {}
    for run in valid(runs):
        if (value := y[0](run)) is not None:
            groups.setdefault(run[by], {}).setdefault(run[x[0]], []).append(value)
    series = {
        name: [{"x": at, "runs": len(ys)} | (spread(ys) or {}) for at, ys in points.items()]
        for name, points in groups.items()
    }
    return {"title": title, "x": x[1], "y": y[1], "log": log, "series": series}


def buffers_plot(title: str, runs: Iterable[Record]) -> Record:
    """What waited in memory and on disk during the last valid run that has a timeline."""
    timelines = [run["timeline"] for run in valid(runs) if run.get("timeline")]
    points = [
        {"variant": place, "seconds": sample["seconds"], "bytes": sample[field]}
        for place, field in (("memory", "backlog_bytes"), ("disk", "spool_bytes"))
        for sample in (timelines[-1] if timelines else [])
    ]
    return plot(title, points, ("seconds", "seconds"), (lambda p: p["bytes"] / 2**20, "MiB"))


def _notes(runs: Sequence[Record]) -> list[str]:
    """What a share of the calm run's finds leaves unsaid."""
    notes = []
    extras = Counter[str]()
    for run in valid(runs):
        if run.get("score"):
            extras[run["variant"]] = max(
                extras[run["variant"]], run["score"]["all"].get("extra", 0)
            )
    if +extras:
        most = ", ".join(f"{name} {count}" for name, count in (+extras).items())
        notes.append(f"Found in a run, at most, beyond what the calm run finds: {most}.")
    replays = [run["replay"] for run in valid(runs) if run.get("replay")]
    if busy := spread(
        one["core_cpu_seconds"] / one["seconds"] for one in replays if one["seconds"]
    ):
        notes.append(
            f"The replayer's core, which also runs the receive softirq, was "
            f"{min(busy['min'], 1):.0%} to {min(busy['max'], 1):.0%} busy."
        )
    return notes


def has_every_variant(part: Record) -> bool:
    """Whether each variant of a section has a valid run."""
    return {run.get("variant") for run in part["runs"]} == {
        run.get("variant") for run in valid(part["runs"])
    }


def section(
    title: str,
    finding: str,
    runs: Sequence[Record] = (),
    plots: Sequence[Record] = (),
    tables: Sequence[Sequence[Sequence[object]]] = (),
    paper: str | None = None,
) -> Record:
    """The first row of a table is its heading."""
    reasons = Counter(f"{run['variant']}: {run['invalid']}" for run in runs if run.get("invalid"))
    return {
        "title": title,
        "finding": finding,
        "paper": paper,
        "plots": list(plots),
        "tables": list(tables),
        "invalid": [f"{text} ({count})" for text, count in reasons.items()],
        "notes": _notes(runs),
        "runs": list(runs),
        "skipped": None,
    }


def skipped(title: str, reason: str) -> Record:
    return section(title, "") | {"skipped": reason}
