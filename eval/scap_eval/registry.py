"""Every experiment, declared once, with each way in which it can be run.

Sections and benchmarks are named by their place rather than imported. They need scap-traces, and
the command line must work without it.
"""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

from .commands import assess, basic, coverage, discarding, fleet, paging
from .commands.parser import Parser
from .formats.jsonl import Record

SUITE = f"{__package__}.experiments.suite"
BENCHMARKS = f"{__package__}.benchmarks"


@dataclass(frozen=True)
class Command:
    """scap-eval NAME, on the user's trace and rules."""

    name: str
    add_options: Callable[[Parser], None]
    run: Callable[[Namespace], Record]


@dataclass(frozen=True)
class Section:
    """scap-eval suite --only NAME. Its function takes a Lab and yields parts of the report."""

    name: str
    place: str  # module:function


@dataclass(frozen=True)
class Benchmark:
    """python -m bench NAME. Its function takes the options that are listed, and the rounds."""

    name: str
    place: str  # module:function
    options: tuple[str, ...]
    rounds: int | None  # None leaves the default to the function


@dataclass(frozen=True)
class Experiment:
    summary: str
    command: Command | None = None
    section: Section | None = None
    benchmark: Benchmark | None = None


# The report has its sections in this order.
EXPERIMENTS = (
    Experiment(
        "what each capture keeps of each class of rule and kind of log, from 0.8 to 10 L",
        Command("coverage", coverage.coverage_options, coverage.coverage_command),
        Section("coverage", f"{SUITE}.coverage:coverage"),
    ),
    Experiment(
        "overload each engine briefly, stock and then with scap",
        Command("demo", basic.demo_options, basic.demo_command),
    ),
    Experiment(
        "three sensors behind one broker: their status, and the loss between two",
        Command("demo-fleet", fleet.demo_options, fleet.demo_command),
    ),
    Experiment(
        "what your sensor misses at which load, and which settings help",
        Command("assess", assess.assess_options, assess.assess_command),
    ),
    Experiment(
        "score an alert log against labels",
        Command("score", basic.score_options, basic.score_command),
    ),
    Experiment(
        "make labels from a calm run on your capture and rules",
        Command("label", basic.label_options, basic.label_command),
    ),
    Experiment(
        "run one engine with one capture, live or from the file",
        Command("run", basic.run_options, basic.run_command),
    ),
    Experiment(
        "find L, the highest rate at which stock capture drops under 1 in 10000",
        Command("limit", basic.limit_options, basic.limit_command),
    ),
    Experiment(
        "compare stock capture and scap at a multiple of L",
        Command("overload", basic.overload_options, basic.overload_command),
        Section("load", f"{SUITE}.discarding:load"),
    ),
    Experiment(
        "how much more load scap takes than the stock engine at its best",
        section=Section("capacity", f"{SUITE}.capacity:capacity"),
    ),
    Experiment(
        "deep and keep-alive attacks: stock, cutoff, renewed heads, triage",
        Command("triage", discarding.triage_options, discarding.triage_command),
    ),
    Experiment(
        "what each step of the ladder adds",
        section=Section("ladder", f"{SUITE}.discarding:ladder"),
    ),
    Experiment(
        "the share of attacks in flow heads that scap finds",
        Command("heads", discarding.heads_options, discarding.heads_command),
    ),
    Experiment(
        "what is found, by its position in the flow",
        section=Section("position", f"{SUITE}.discarding:position"),
    ),
    Experiment(
        "compare stock Snort and its SPD preprocessor, then go calm",
        Command("spd", discarding.spd_options, discarding.spd_command),
    ),
    Experiment(
        "what a fixed limit on each flow finds and costs",
        section=Section("limit", f"{SUITE}.discarding:fixed_limit"),
    ),
    Experiment(
        "compare stock capture and paging on a burst between calm traffic",
        Command("burst", paging.burst_options, paging.burst_command),
        Section("bursts", f"{SUITE}.bursts:bursts"),
    ),
    Experiment(
        "how long heads and tails wait in a burst",
        section=Section("delay", f"{SUITE}.bursts:delay"),
    ),
    Experiment(
        "find the highest rate that is paged whole, against the disk's",
        Command("paging", paging.paging_options, paging.paging_command),
    ),
    Experiment(
        "one long run with bursts, slow packets, reloads and link flaps",
        Command("soak", paging.soak_options, paging.soak_command),
    ),
    Experiment(
        "send crafted slow packets beside the trace, to stock capture and scap",
        Command("pcre", paging.pcre_options, paging.pcre_command),
        Section("pcre", f"{SUITE}.complexity:pcre"),
    ),
    Experiment(
        "time to detection: equations, a simulation and the real engine",
        Command("watchdog", paging.watchdog_options, paging.watchdog_command),
        Section("watchdog", f"{SUITE}.complexity:watchdog"),
    ),
    Experiment(
        "the watchdog's CPU, and the flows it defers, on benign traffic",
        Command("watchdog-cost", paging.watchdog_cost_options, paging.watchdog_cost_command),
    ),
    Experiment(
        "compare the CPU and memory of scap and stock capture on a calm link",
        Command("cost", basic.cost_options, basic.cost_command),
    ),
    Experiment(
        "the share of an overloaded engine's core that scap takes",
        Command("share", basic.share_options, basic.share_command),
    ),
    Experiment(
        "compare the CPU and alerts of deliver=streams with stock, on a file",
        Command("speedup", basic.speedup_options, basic.speedup_command),
    ),
    Experiment(
        "what grouping packets by service and flow saves",
        section=Section("locality", f"{SUITE}.locality:locality"),
    ),
    Experiment(
        "the cache misses that such grouping saves",
        section=Section("cache", f"{SUITE}.locality:cache_misses"),
    ),
    Experiment(
        "whether the live and the late alerts together are a calm run's",
        section=Section("second-look", f"{SUITE}.second_look:second_look"),
    ),
    Experiment(
        "which alerts are still in an archive of a tenth of the traffic's size",
        section=Section("ageing", f"{SUITE}.ageing:ageing"),
    ),
    Experiment(
        "what the archive costs, and how fast it writes and searches",
        section=Section("archive", f"{SUITE}.archive_speed:archive_speed"),
    ),
    Experiment(
        "the stream library against libnids",
        section=Section("library", f"{SUITE}.library:library"),
    ),
    Experiment(
        "CPU for each byte that reaches a callback, against libnids",
        benchmark=Benchmark("delivery", f"{BENCHMARKS}.delivery:run", ("trace",), 11),
    ),
    Experiment(
        "millions of concurrent connections against ten thousand",
        benchmark=Benchmark("scale", f"{BENCHMARKS}.scale:run", ("connections",), 3),
    ),
    Experiment(
        "what an overloaded application loses, by priority",
        benchmark=Benchmark("loss", f"{BENCHMARKS}.loss:run", ("trace",), 3),
    ),
    Experiment(
        "what more worker threads gain",
        benchmark=Benchmark("workers", f"{BENCHMARKS}.scale_workers:run", ("trace",), 5),
    ),
    Experiment(
        "the CPU that capture and the feed take for a packet",
        benchmark=Benchmark("feed", f"{BENCHMARKS}.feed:run", ("trace",), 5),
    ),
    Experiment(
        "what more shards gain",
        benchmark=Benchmark("shards", f"{BENCHMARKS}.shards:run", ("trace",), 3),
    ),
    Experiment(
        "what floods cost the feed",
        benchmark=Benchmark("floods", f"{BENCHMARKS}.floods:run", (), 3),
    ),
    Experiment(
        "how fast triage scans the tails of flows",
        benchmark=Benchmark("triage", f"{BENCHMARKS}.triage:run", ("trace", "rules"), 3),
    ),
    Experiment(
        "how soon a fleet answers, and how fast it hands over packets",
        benchmark=Benchmark("fleet", f"{BENCHMARKS}.fleet:run", ("trace",), 7),
    ),
    Experiment(
        "the kernel module against AF_PACKET, in a guest",
        benchmark=Benchmark("kmod", f"{BENCHMARKS}.kmod.launch:run", ("kernels", "parts"), None),
    ),
)
