"""The library's sections of the evaluation report."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from ..errors import EvalError
from ..formats.jsonl import Record
from ..report.sections import median, plot, section, show
from ..trace import Trace
from . import delivery, feed, loss, matching, scale
from .measure import ROOT

APPLICATIONS = ROOT / "build/stage/bin"
MATCH = ("scap-match", "-p", str(ROOT / "rules/example.patterns"))
COST = (lambda run: run["ns"], "CPU ns a byte")


def _application(trace: Trace, program: str, *arguments: str) -> Record:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    command = [str(APPLICATIONS / program), *arguments, str(trace.path)]
    cpu, started = spent(), time.monotonic()
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != 0:
        raise EvalError(f"{program} failed: {done.stderr.decode(errors='replace')}")
    return {
        "variant": "scap",
        "mbps": trace.size * 8e-6 / (time.monotonic() - started),
        "ns": (spent() - cpu) * 1e9 / trace.size,
    }


def stream_delivery(trace: Trace, rounds: int, quick: bool) -> Iterator[Record]:
    runs = []
    with tempfile.TemporaryDirectory(prefix="scap-bench-") as directory:
        path = Path(directory, "ipv4-tcp.pcap")
        delivery.write_ipv4_tcp(trace.path, path)
        subset = Trace(path)
        delivery.one_round(path)  # warms the caches
        for _ in range(rounds if quick else 3 * rounds):
            for name, run in delivery.one_round(path).items():
                program = name if name == "libnids" else f"scap, {name}"
                cost = run.cpu_seconds * 1e9 / subset.size
                runs.append({"variant": "scap", "program": program, "ns": cost})
            runs.append(_application(subset, "scap-flows") | {"program": "scap-flows"})
    base = median(runs, COST[0], program="libnids")
    streams, flows = (
        show(median(runs, lambda run: run["ns"] / base, program=name), ".2f")
        for name in ("scap, fast", "scap-flows")
    )
    yield section(
        "Library: flow export and stream delivery",
        f"From a file, the same streams cost {streams} of the CPU that libnids takes, and flow "
        f"records as JSON {flows}.",
        runs,
        [plot("Cost", runs, ("program", "program"), COST)],
        paper="Figures 7.3 and 7.4: live and in the kernel, Scap exports flows at 6 Gbit/s and "
        "delivers streams up to 5.5, where libnids drops from 2.5.",
    )


def search(trace: Trace, rounds: int, quick: bool) -> Iterator[Record]:
    kibs = [1, 10, 1000] if quick else [1, 10, 100, 1000, 10_000]
    runs = matching.compare(trace, [*(kib << 10 for kib in kibs), matching.WHOLE], rounds)
    cut = [run | {"kib": run["cutoff"] >> 10} for run in runs if run["cutoff"] != matching.WHOLE]
    found = max(*(run["matches"] for run in runs), 1)
    matches = (lambda run: 100 * run["matches"] / found, "matches, %")

    def costs(cutoff: int) -> str:
        return " and ".join(
            f"{show(median(runs, COST[0], variant=name, cutoff=cutoff), '.2f')} on {name}"
            for name in ("scap", "libnids")
        )

    axis = ("kib", "cutoff, KiB")
    yield section(
        "Library: matching and the cutoff",
        f"Searching a file's streams for {matching.LITERALS:,} literals takes, in ns a byte, "
        f"{costs(matching.WHOLE)}. With a cutoff of 10 KiB it takes {costs(10 << 10)}, and keeps "
        f"{show(median(cut, matches[0], kib=10), unit='%')} of the matches.",
        runs,
        [plot("Cost", cut, axis, COST, "x"), plot("Matches", cut, axis, matches, "x")],
        paper="Figures 7.6 to 7.8: matching keeps up to 1 Gbit/s, against 0.75 on libnids. A "
        "cutoff of 10 KB takes the CPU from 97% to 22% and keeps 84% of the matches.",
    )


def worker_threads(trace: Trace, rounds: int, _: bool) -> Iterator[Record]:
    cores = range(1, len(os.sched_getaffinity(0)) + 1)
    workers = [
        _application(trace, *MATCH, "-w", str(n)) | {"workers": n} for n in [*cores] * rounds
    ]
    rate = (lambda run: run["mbps"], "Mbit/s")
    one, most = (show(median(workers, rate[0], workers=n), ",.0f") for n in (1, cores[-1]))
    yield section(
        "Library: workers",
        f"scap-match reads a file at {one} Mbit/s with one worker, and {most} with {cores[-1]}. "
        "Each worker walks the file and takes its share of the flows.",
        workers,
        [plot("Throughput", workers, ("workers", "workers"), rate)],
        paper="Figure 7.10: eight workers match 5.5 times the rate of one.",
    )


def connections(_: Trace, rounds: int, quick: bool) -> Iterator[Record]:
    counts = [10**power for power in range(4, 7 if quick else 8)]
    runs: list[Record] = []
    for count in counts * rounds:
        generations = max(10**6 // count, 1)
        costs = {"scap": scale.per_packet(scale.lossless(count, generations, 1 << 24))}
        if count <= scale.MOST_FOR_LIBNIDS:
            costs["libnids"] = scale.libnids_per_packet(count, generations)
        runs += [{"variant": name, "connections": count, "ns": ns} for name, ns in costs.items()]
    few, many, theirs = (
        show(median(runs, COST[0], variant=name, connections=counts[at]), ".0f")
        for name, at in (("scap", 0), ("scap", -1), ("libnids", 0))
    )
    cost = (COST[0], "CPU ns a packet")
    yield section(
        "Library: concurrent streams",
        f"None is lost with {counts[-1]:,} connections. A packet then costs {many} ns, against "
        f"{few} with {counts[0]:,}, where libnids takes {theirs}. For its memory, libnids is not "
        f"run past {scale.MOST_FOR_LIBNIDS:,}.",
        runs,
        [plot("Cost", runs, ("connections", "connections"), cost, "x")],
        paper="Figure 7.5: no stream is lost at ten million, where libnids stops at one million.",
    )


def priorities(trace: Trace, rounds: int, quick: bool) -> Iterator[Record]:
    experiment = loss.Experiment(trace)
    limit = experiment.limit().mbps
    loads = [2, loss.OVERLOAD] if quick else [1, 2, 3, loss.OVERLOAD]
    runs = []
    for load in loads * rounds:
        outcome = experiment.live(load * limit, "class")
        for name, lost in (("high", outcome.high), ("low", outcome.low)):
            share = 100 * lost / experiment.calm.counts[name]
            invalid = outcome.replay.shortfall()
            runs.append({"variant": name, "load": load, "lost": share, "invalid": invalid})
    lost_share = (lambda run: run["lost"], "packets, %")
    high, low = (
        show(median(runs, lost_share[0], variant=name, load=loads[-1]), ".2f", "%")
        for name in ("high", "low")
    )
    yield section(
        "Library: priorities",
        f"At {loads[-1]} times an application's limit of {limit:.0f} Mbit/s, it loses {high} of "
        f"the high-priority packets and {low} of the others.",
        runs,
        [plot("Lost, by priority", runs, ("load", "load, in the application's L"), lost_share)],
        paper="Figure 7.9: at 5.5 times the limit, no high-priority packet is lost, and 86% of "
        "the others.",
    )


def packet_cost(trace: Trace, rounds: int, quick: bool) -> Iterator[Record]:
    runs = feed.measure(trace, rounds if quick else 3 * rounds)
    cost = (COST[0], "CPU ns a packet")

    def bars(title: str, **labels: str) -> Record:
        points = [
            {"variant": "scap", "part": label, "ns": run[field]}
            for field, label in labels.items()
            for run in runs
        ]
        return plot(title, points, ("part", "what"), cost)

    copy, own = (show(median(runs, itemgetter(field)), ".0f") for field in ("copy", "feed"))
    ratio = show(median(runs, lambda run: run["cut"] / run["delivered"]), ".2f")
    yield section(
        "The feed's own cost",
        f"Without an engine, a packet costs {copy} ns to copy out of the ring and {own} ns more. "
        f"In a long flow, one that the kernel cuts costs {ratio} of one that is delivered.",
        runs,
        [
            bars("Every packet delivered", ring="filling the ring", copy="copy", feed="feed"),
            bars("Long flows, kernel included", delivered="delivered", cut="cut"),
        ],
    )


PARTS = {
    "delivery": stream_delivery,
    "matching": search,
    "workers": worker_threads,
    "connections": connections,
    "priorities": priorities,
    "feed": packet_cost,
}
