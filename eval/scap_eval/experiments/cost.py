"""The cost experiment: scap's CPU and memory against stock capture's, on a calm or idle link.

Both engines run at once, on one core and one link, so that the machine's drift hits them alike.
"""

import time
from contextlib import ExitStack

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..formats.alerts import alert_counts
from ..formats.jsonl import Record
from ..replay import replay
from ..scoring.measure import Bench, spread
from ..sensor import Sensor
from ..terminal import progress

# Of one engine's estimated capacity. Two share the core, and traffic is uneven.
CALM_LOAD = 0.25
PAIR = ("stock", "scap")


def cost(bench: Bench, engine: Engine, mbps: float, repeats: int, idle_seconds: float) -> Record:
    pairs = []
    for repeat in range(repeats):
        seconds = bench.trace.size * 8 / 1e6 / mbps
        progress(
            f"{engine.name}: stock and scap together at {mbps:.0f} Mbit/s, about {seconds:.0f} s "
            f"({repeat + 1} of {repeats})"
        )
        # The order of attaching decides whose ring gets a packet first, so it alternates.
        engines = [engine.using(capture) for capture in (PAIR[::-1] if repeat % 2 else PAIR)]
        pairs.append(_run_pair(bench, engines, mbps, idle_seconds))
    valid = [pair for pair in pairs if not pair["invalid"]]
    return {
        "engine": engine.name,
        "mbps": mbps,
        "pairs": pairs,
        "cpu_ratio": spread(pair["cpu_ratio"] for pair in valid),
        "alerts_identical": all(pair["alerts_identical"] for pair in valid) if valid else None,
        "resident_bytes": {
            capture: spread(pair["resident_bytes"][capture] for pair in valid) for capture in PAIR
        },
        "flows_held": spread(pair["flows_held"] for pair in valid),
        "bytes_per_flow": spread(pair["bytes_per_flow"] for pair in valid),
        "idle_share": {
            capture: spread(pair["idle_share"][capture] for pair in pairs) for capture in PAIR
        },
    }


def _run_pair(bench: Bench, engines: list[Engine], mbps: float, idle_seconds: float) -> Record:
    with ExitStack() as stack:
        bed = stack.enter_context(Bed(bench.trace.mtu))
        sensors = [
            stack.enter_context(Sensor(engine, bed, bench.directory(engine, "cost")))
            for engine in engines
        ]
        idle = _idle_shares(sensors, idle_seconds)
        empty = _resident_bytes(sensors)
        for sensor in sensors:
            sensor.reset_cpu()
        sent = replay(bed, bench.trace, mbps)
        for sensor in sensors:
            sensor.wait_drained()
        # Read together: stopping one engine takes seconds, during which the other runs on.
        cpu = {sensor.engine.capture: sensor.cpu_seconds() for sensor in sensors}
        resident = _resident_bytes(sensors)
        runs = {
            sensor.engine.capture: Run(sensor.engine, sensor.stop(), sent.packets, sent)
            for sensor in sensors
        }
    stock, scap = (alert_counts(runs[capture].outcome.alerts) for capture in PAIR)
    stats = runs["scap"].outcome.stats
    flows = stats["flows"] - stats["flows_evicted"] if stats else 0
    growth = {capture: resident[capture] - empty[capture] for capture in PAIR}
    return {
        "invalid": next(filter(None, map(Run.not_calm, runs.values())), None),
        "cpu_ratio": cpu["scap"] / cpu["stock"],
        "idle_share": idle,
        "idle_resident_bytes": empty,
        "resident_bytes": resident,
        "flows_held": flows,
        "bytes_per_flow": (growth["scap"] - growth["stock"]) / flows if flows else None,
        "alerts_identical": stock == scap,
        "alerts_only_stock": [f"sid {sid} {flow}" for sid, flow in (stock - scap).elements()],
        "alerts_only_scap": [f"sid {sid} {flow}" for sid, flow in (scap - stock).elements()],
        "runs": [bench.record(runs[name]) | {"cpu_seconds": cpu[name]} for name in PAIR],
    }


def _resident_bytes(sensors: list[Sensor]) -> dict[str, int]:
    return {sensor.engine.capture: sensor.process.resident_bytes() for sensor in sensors}


def _idle_shares(sensors: list[Sensor], seconds: float) -> dict[str, float]:
    for sensor in sensors:
        sensor.reset_cpu()
    started = time.monotonic()
    time.sleep(seconds)
    elapsed = time.monotonic() - started
    return {sensor.engine.capture: sensor.cpu_seconds() / elapsed for sensor in sensors}
