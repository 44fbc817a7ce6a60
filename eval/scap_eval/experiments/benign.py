"""What the watchdog costs on benign traffic, and how many flows it defers there.

Two engines, one with the watchdog and one without, run at once on one core and one link.
"""

from contextlib import ExitStack
from dataclasses import asdict, replace

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..formats.jsonl import Record
from ..replay import replay
from ..rig.process import engine_core
from ..scoring.measure import Bench, spread
from ..sensor import Sensor
from ..terminal import progress

SETTINGS = ("yes", "no")
BUSY_LOOP = ("sh", "-c", "while :; do :; done")


def watchdog_cost(bench: Bench, engine: Engine, mbps: float, repeats: int, busy: bool) -> Record:
    pairs = []
    for repeat in range(repeats):
        seconds = bench.trace.size * 8 / 1e6 / mbps
        progress(
            f"{engine.name}: with and without the watchdog at {mbps:.0f} Mbit/s, "
            f"about {seconds:.0f} s ({repeat + 1} of {repeats})"
        )
        # The order of attaching decides whose ring gets a packet first, so it alternates.
        order = SETTINGS[::-1] if repeat % 2 else SETTINGS
        pairs.append(_run_pair(bench, engine.using("scap"), order, mbps, busy))
    valid = [pair for pair in pairs if not pair["invalid"]]
    return {
        "engine": engine.name,
        "mbps": mbps,
        "busy": busy,
        "pairs": pairs,
        "cpu_ratio": spread(pair["cpu_ratio"] for pair in valid),
        "flows": sum(pair["flows"] for pair in valid),
        "flows_deferred": sum(pair["flows_deferred"] for pair in valid),
    }


def _run_pair(
    bench: Bench, engine: Engine, order: tuple[str, ...], mbps: float, busy: bool
) -> Record:
    with ExitStack() as stack:
        bed = stack.enter_context(Bed(bench.trace.mtu))
        sensors = {}
        for setting in order:
            variant = replace(engine, scap_options=[*engine.scap_options, f"watchdog={setting}"])
            directory = bench.directory(variant, f"watchdog-{setting}")
            sensors[setting] = stack.enter_context(Sensor(variant, bed, directory))
        with ExitStack() as neighbour:
            if busy:
                log = sensors["yes"].directory / "busy.log"
                neighbour.enter_context(bed.spawn(BUSY_LOOP, log, engine_core()))
            for sensor in sensors.values():
                sensor.reset_cpu()
            sent = replay(bed, bench.trace, mbps)
            for sensor in sensors.values():
                sensor.wait_drained()
            cpu = {setting: sensor.cpu_seconds() for setting, sensor in sensors.items()}
        runs = {
            setting: Run(sensor.engine, sensor.stop(), sent.packets, sent)
            for setting, sensor in sensors.items()
        }
    watched = runs["yes"].outcome
    assert watched.stats and watched.ledger
    return {
        "invalid": next(filter(None, (run.not_calm() for run in runs.values())), None),
        "cpu_seconds": cpu,
        "cpu_ratio": cpu["yes"] / cpu["no"],
        "flows": watched.stats["flows"],
        "flows_deferred": watched.stats["flows_deferred"],
        "clients_marked": watched.stats["sources_marked"],
        "low_us": watched.stats["watchdog_low_us"],
        "deferrals": [asdict(item) | {"flow": str(item.flow)} for item in watched.ledger.deferrals],
        "runs": {setting: bench.record(run) for setting, run in runs.items()},
    }
