"""The speed-up experiment: the CPU that stream delivery saves an engine, and what it changes.

Both engines read the file at once, on one core, so that the machine's drift hits them alike.
"""

import signal
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ..engines.engine import Engine
from ..engines.runs import Run
from ..formats.alerts import alert_counts
from ..formats.jsonl import Record
from ..scoring.measure import Bench, spread
from ..sensor import Sensor
from ..terminal import progress


def speedup(bench: Bench, engine: Engine, repeats: int) -> Record:
    options = list(engine.scap_options)
    if not any(option.startswith("deliver=") for option in options):
        options.append("deliver=streams")
    engines = [engine.using("stock"), replace(engine, capture="scap", scap_options=options)]
    pairs = []
    for repeat in range(repeats):
        progress(
            f"{engine.name}: stock and scap read the file together ({repeat + 1} of {repeats})"
        )
        pairs.append(_compare(bench, *_read_together(bench, engines)))
    return {
        "engine": engine.name,
        "pairs": pairs,
        "speedup": spread(pair["speedup"] for pair in pairs),
    }


def _read_together(bench: Bench, engines: Sequence[Engine]) -> list[Run]:
    with ExitStack() as stack:
        sensors = []
        for engine in engines:
            sensor = Sensor(engine, bench.trace.path, bench.directory(engine, "speedup"))
            sensors.append(stack.enter_context(sensor))
            sensor.process.send(signal.SIGSTOP)  # until the other has loaded its rules too
        for sensor in sensors:
            sensor.process.send(signal.SIGCONT)
        return [Run(sensor.engine, sensor.wait(), bench.trace.packets) for sensor in sensors]


def _compare(bench: Bench, stock: Run, scap: Run) -> Record:
    calm = bench.baseline(stock)
    before, after = (set(alert_counts(run.outcome.alerts)) for run in (stock, scap))
    merged = scap.outcome.stats["delivered_by"]["merged"] if scap.outcome.stats else 0
    return {
        "merged_share": merged / max(scap.sent, 1),
        "speedup": stock.outcome.cpu_seconds / max(scap.outcome.cpu_seconds, 1e-3),
        "alerts_only_stock": sorted(f"sid {sid} {flow}" for sid, flow in before - after),
        "alerts_only_scap": sorted(f"sid {sid} {flow}" for sid, flow in after - before),
        "runs": [bench.record(run, calm.score) for run in (stock, scap)],
    }
