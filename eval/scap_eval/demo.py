"""The demo: a short overload of each engine, stock and then with scap."""

from collections.abc import Sequence
from contextlib import ExitStack

from .engine import Engine
from .jsonl import Record
from .measure import Baseline, Bench
from .overload import overload
from .process import engine_core, replayer_core
from .runs import Run
from .sensor import Sensor
from .terminal import progress


def demo(bench: Bench, engines: Sequence[Engine], load: float) -> list[Record]:
    """Takes the calm run's CPU time for the engine's capacity, and so spares the search for L."""
    results = []
    for engine, calm in zip(engines, _calm_together(bench, engines), strict=True):
        progress(f"{engine.name}: capacity is an estimated {calm.estimate_mbps:.0f} Mbit/s")
        captures = [engine.using("stock"), engine.using("scap")]
        result = overload(bench, captures, calm, load * calm.estimate_mbps, repeats=1)
        results.append(result | {"load": load, "estimate_mbps": calm.estimate_mbps})
    return results


def _calm_together(bench: Bench, engines: Sequence[Engine]) -> list[Baseline]:
    """A file run needs no replayer, so the second engine takes that core."""
    progress(f"{' and '.join(engine.name for engine in engines)}: calm run on the file")
    with ExitStack() as stack:
        sensors = []
        for engine, core in zip(engines, (engine_core(), replayer_core()), strict=False):
            stock = engine.using("stock")
            sensor = Sensor(stock, bench.trace.path, bench.directory(stock, "file"), core)
            sensors.append(stack.enter_context(sensor))
        return [
            bench.baseline(Run(sensor.engine, sensor.wait(), bench.trace.packets))
            for sensor in sensors
        ]
