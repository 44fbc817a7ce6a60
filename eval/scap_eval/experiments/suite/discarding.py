"""Selective discarding (chapter 5), on each traffic mix, and what each step of the ladder adds."""

from collections.abc import Iterator, Sequence
from itertools import product

from ...formats.jsonl import Record
from ...report.sections import dropped_percent, found_percent, median, plot, section, show, skipped
from ..ceiling import TARGET_SHARE
from .lab import LOAD_AXIS, USUAL_HIGHEST_LOAD, Lab
from .subject import Subject, UnknownLimitError

FOUND = (found_percent, "attacks found, % of calm")
MIX_TITLES = {"web": "clear-text web", "tls": "mostly TLS", "short": "only short flows"}
# The coverage experiment has the whole curve. These show how it depends on the mix.
LOADS = {"web": [2, USUAL_HIGHEST_LOAD], "tls": [3], "short": [3]}
PACKET_BYTES = 1000  # turns a limit in packets into a cutoff, for an engine without SPD
LADDER_LOAD = 3
# Paging would absorb a trace of any length that fits the disk, so the rest are tried without it.
STEPS = {
    "everything": ("spool-size=auto",),
    "no paging": (),
    "no paging or merging": ("deliver=packets",),
    "no paging or heads first": ("head=1G",),
    "no paging or triage": ("triage=no",),
    "no paging or kernel cutoff": ("kernel-filter=no",),
    "no paging or watchdog": ("watchdog=no",),
}


def position(lab: Lab) -> Iterator[Record]:
    labels = lab.bench(lab.engines[0]).labels or []
    places = sorted(label.packet or 0 for label in labels)

    def within(packets: int) -> float:
        return 100 * sum(place <= packets for place in places) / len(places)

    points = [{"variant": "labels", "packet": place} for place in sorted(set(places))]
    share = (lambda point: within(point["packet"]), "attacks so far, %")
    yield section(
        "Where the attacks lie",
        f"{within(30):.0f}% end within a flow's first 30 packets, and {100 - within(100):.0f}% "
        "after the 100th. The generator places them so: this is an input, not a result.",
        plots=[plot("Position in the flow", points, ("packet", "packet"), share, log="x")],
        paper="Figure 5.1: 90% of the alerts come in the first 30 packets, and 3% after the 100th.",
    )


def fixed_limit(lab: Lab) -> Iterator[Record]:
    for subject in lab.each(quick="snort"):
        yield _fixed_limit(lab, subject)


def _fixed_limit(lab: Lab, subject: Subject) -> Record:
    bench, stock = subject.bench, subject.engine

    def measure(limit: int | None) -> Record:
        cutoff = stock.as_variant("scap", f"cutoff={(limit or 0) * PACKET_BYTES}")
        engine = (lab.spd(stock, f"limit {limit}") or cutoff) if limit else stock
        run = bench.record(bench.read_file(engine), subject.calm)
        return run | {"mbps": bench.trace.size * 8e-6 / run["cpu_seconds"]}

    limits = lab.pick([10, 100, 1000], [10, 100])
    runs = lab.sweep(["limit", subject.name], measure, limit=[None, *limits])
    whole = median(runs, lambda run: run["mbps"], limit=None)
    speed = (lambda run: run["mbps"] / whole, "throughput over stock")
    cut = [run for run in runs if run["limit"]]
    unit = "packets" if lab.spd(stock) else "KB each way"
    axis = ("limit", f"limit, {unit}")
    return section(
        f"A fixed limit: {subject.name}",
        f"With 100 {unit} of each flow it is {show(median(cut, speed[0], limit=100))} times as "
        f"fast and finds {show(median(cut, found_percent, limit=100), unit='%')} of the attacks.",
        runs,
        [plot("Throughput", cut, axis, speed, "x"), plot("Detection", cut, axis, FOUND, "x")],
        paper="Figure 5.4: with 100 packets, Snort is 3.6 times as fast and raises 95% of alerts.",
    )


def load(lab: Lab) -> Iterator[Record]:
    for engine, mix in product(lab.engines, MIX_TITLES):
        if lab.quick and mix != "web" and engine is not lab.prefer("suricata"):
            continue
        title = f"Sustained load: {engine.proper_name}, {MIX_TITLES[mix]}"
        try:
            yield _load(lab, lab.subject(engine, mix, max(LOADS[mix])), title)
        except UnknownLimitError as error:
            yield skipped(title, str(error))


def _load(lab: Lab, subject: Subject, title: str) -> Record:
    engines = {
        name: subject.engine.without_spool().using(name) for name in ("stock", "tuned", "scap")
    }
    if spd := lab.spd(subject.engine):
        engines["spd"] = spd
    loads = LOADS[subject.mix]
    runs = lab.sweep(
        ["load", subject.name, subject.mix],
        lambda load, variant: subject.replay(engines[variant], load),
        load=loads,
        variant=list(engines),
    )
    late = (lambda run: found_percent(run, "tail"), "late attacks found, % of calm")
    return section(
        title,
        compare(runs, list(engines), loads),
        runs,
        [
            plot("Detection", runs, LOAD_AXIS, FOUND),
            plot("Detection past the heads", runs, LOAD_AXIS, late),
            plot("Dropped or shed", runs, LOAD_AXIS, (dropped_percent, "packets, %")),
        ],
        paper="Figures 5.5 to 5.7: at about 2 L, stock Snort raises half of its alerts, and 96.3% "
        "with discarding. It has one traffic mix and no tuned baseline.",
    )


def compare(runs: Sequence[Record], variants: Sequence[str], loads: Sequence[float]) -> str:
    """The highest load at which every variant has a valid run, and wherever scap does not win."""
    found = {
        (name, at): share
        for name, at in product(variants, loads)
        if (share := median(runs, found_percent, variant=name, load=at)) is not None
    }
    whole = [at for at in loads if all((name, at) in found for name in variants)]
    if not whole:
        return "No load has a valid run of every capture."
    shares = ", ".join(f"{name} {found[name, whole[-1]]:.1f}%" for name in variants)
    text = f"Attacks found at {whole[-1]:g} L: {shares}."
    held = [at for at in whole if found["scap", at] >= 100 * TARGET_SHARE]
    if not held:
        text += " scap is under 99% at every load tried."
    elif held[-1] != whole[-1]:
        text += f" The highest load at which scap finds 99% is {held[-1]:g} L."
    better = [
        f"{name} at {at:g} L"
        for at, name in product(whole, variants)
        if found[name, at] > found["scap", at]
    ]
    return f"{text} Better than scap: {', '.join(better)}." if better else text


def ladder(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        yield _ladder(lab, subject)


def _ladder(lab: Lab, subject: Subject) -> Record:
    def measure(without: str) -> Record:
        engine = subject.engine.without_spool().as_variant("scap", *STEPS[without])
        return subject.replay(engine, LADDER_LOAD)

    runs = lab.sweep(["ladder", subject.name], measure, without=list(STEPS))
    found = {name: median(runs, found_percent, without=name) for name in STEPS}
    shares = "; ".join(f"{name} {show(share, unit='%')}" for name, share in found.items())
    axis = ("without", "steps")
    return section(
        f"Each step switched off: {subject.name}",
        f"Attacks found at {LADDER_LOAD} L, with paging off and then one more step: {shares}.",
        runs,
        [
            plot("Detection", runs, axis, FOUND),
            plot("Shed or lost", runs, axis, (dropped_percent, "packets, %")),
        ],
    )
