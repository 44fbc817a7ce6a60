"""The SPD experiment: Snort's preprocessor under a sustained overload, and in the calm after it."""

from dataclasses import asdict, dataclass

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..engines.snort import SPD_STATS_FILE
from ..errors import EvalError
from ..formats.jsonl import Record
from ..formats.spd_stats import judge, read_samples
from ..replay import replay, require_replayable
from ..scoring.matching import Score
from ..scoring.measure import Bench
from ..sensor import Sensor
from ..terminal import progress
from ..trace import Trace


@dataclass(frozen=True)
class Light:
    """The traffic after the overload. On a silent link a controller would have nothing to judge."""

    trace: Trace
    mbps: float
    packets: int


def plan_light(trace: Trace, mbps: float, seconds: float) -> Light:
    require_replayable(trace)
    size = mbps * 1e6 / 8 * seconds
    if trace.size < size:
        raise EvalError(
            f"{trace.path} lasts only {trace.size / size * seconds:.1f} s at {mbps:.0f} Mbit/s; "
            "give a longer --light-trace, or lower --light-seconds"
        )
    return Light(trace, mbps, max(trace.packets_within(size), 1))


def run_spd(
    bench: Bench, engine: Engine, calm: Score, mbps: float, light: Light, settle: float
) -> Record:
    progress(f"{engine}: replaying at {mbps:.0f} Mbit/s, then at {light.mbps:.0f}")
    directory = bench.directory(engine, f"{mbps:.0f}")
    with (
        Bed(max(bench.trace.mtu, light.trace.mtu)) as bed,
        Sensor(engine, bed, directory) as sensor,
    ):
        sent = replay(bed, bench.trace, mbps)
        after = replay(bed, light.trace, light.mbps, light.packets)
        sensor.wait_drained()
        run = Run(engine, sensor.stop(), sent.packets + after.packets, sent)
        samples = read_samples(sensor.directory / SPD_STATS_FILE)
    invalid = run.invalid() or after.shortfall()
    progress(f"{engine}: {run.describe_loss()}{f'; INVALID: {invalid}' if invalid else ''}")
    last, calm_at = samples[-1], sent.start + sent.seconds
    controller = judge(samples, sent.start + settle, calm_at, after.start + after.seconds) | {
        "packets": last.packets,
        "skipped": last.skipped,
        "skipped_share": last.skipped / max(last.packets, 1),
        "counters_add_up": run.outcome.counts.decoded + run.dropped == run.sent,
        "limits": [[sample.time - sent.start, sample.limit] for sample in samples],
    }
    return bench.record(run, calm) | {"invalid": invalid, "light": asdict(after), "spd": controller}
