"""The demo: a short overload of each engine, stock and then with scap."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import cycle

from ..engines.engine import MIB, Engine
from ..engines.runs import Run
from ..formats.jsonl import Record
from ..report.coverage import print_coverage
from ..report.tables import print_overload
from ..rig.limit import DROP_THRESHOLD
from ..rig.process import engine_core, replayer_core
from ..scoring.measure import Baseline, Bench
from ..sensor import Sensor
from ..terminal import progress, say
from .overload import overload

RETRY_SHARE = 0.85  # of the rate that the replayer reached when it fell short
SIZES = ("memory", "spool-size")


def demo(bench: Bench, engines: Sequence[Engine], load: float) -> list[Record]:
    """Takes the calm run's CPU time for the engine's capacity, and so spares the search for L."""
    results = []
    for engine, calm in zip(engines, _calm_together(bench, engines), strict=True):
        progress(f"{engine.name}: capacity is an estimated {calm.estimate_mbps:.0f} Mbit/s")
        # The default spool would hold the whole trace, and make the overload a mere burst.
        scap = engine.using("scap").with_defaults(f"spool-size={engine.memory // MIB}M")
        captures = [engine.using("stock"), scap]
        result = overload(bench, captures, calm, load * calm.estimate_mbps, repeats=1)
        if any(run["invalid"] for run in result["runs"]):
            # Both again, since only runs at one rate can be compared.
            mbps = RETRY_SHARE * min(run["replay"]["mbps"] for run in result["runs"])
            if mbps > calm.estimate_mbps:
                progress(f"{engine.name}: trying once more at a rate that the replayer can hold")
                result = overload(bench, captures, calm, mbps, repeats=1)
        actual_load = round(result["mbps"] / calm.estimate_mbps, 2)
        result |= {"load": actual_load, "estimate_mbps": calm.estimate_mbps}
        results.append(result | {"scap_options": list(scap.scap_options)})
    return results


def print_demo(result: Record) -> None:
    """The result of one engine."""
    basis = f"its estimated capacity of {result['estimate_mbps']:.0f} Mbit/s"
    print_overload(result, basis, brief=True)
    print_coverage(result["coverage"])
    options = [f"memory={result['memory'] // MIB}M", *result["scap_options"]]
    only_sizes = all(option.partition("=")[0] in SIZES for option in options)
    say(f"scap ran with default options but for{' its sizes' * only_sizes}: {', '.join(options)}.")
    drops = result["summary"]["stock"]["drop_share"]
    if drops and drops["median"] < DROP_THRESHOLD:
        say("Stock capture dropped nothing, so it was NOT overloaded; raise --load.")


def _calm_together(bench: Bench, engines: Sequence[Engine]) -> list[Baseline]:
    """A file run needs no replayer, so the engines take turns at the two cores."""
    progress(f"{' and '.join(engine.name for engine in engines)}: calm run on the file")
    with ExitStack() as stack:
        sensors = []
        for engine, core in zip(engines, cycle((engine_core(), replayer_core()))):
            stock = engine.using("stock")
            sensor = Sensor(stock, bench.trace.path, bench.directory(stock, "file"), core)
            sensors.append(stack.enter_context(sensor))
        return [
            bench.baseline(Run(sensor.engine, sensor.wait(), bench.trace.packets))
            for sensor in sensors
        ]
