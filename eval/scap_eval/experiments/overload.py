"""The overload experiment: each capture at a multiple of the stock engine's limit."""

from collections.abc import Sequence

from ..engines.engine import Engine
from ..formats.jsonl import Record
from ..report.losses import loss_spreads, was_absorbed
from ..scoring.comparison import compare_coverage
from ..scoring.matching import GROUPS, Score
from ..scoring.measure import Baseline, Bench, spread


def take_turns(
    bench: Bench, engines: Sequence[Engine], calm: Score, mbps: float, repeats: int
) -> list[Record]:
    """Taking turns spreads the machine's drift evenly over the captures."""
    return [
        bench.record(bench.replay(engine, mbps), calm) for _ in range(repeats) for engine in engines
    ]


def overload(
    bench: Bench, engines: Sequence[Engine], calm: Baseline, mbps: float, repeats: int
) -> Record:
    runs = take_turns(bench, engines, calm.score, mbps, repeats)
    calm_record = bench.record(calm.run, None if bench.labels else calm.score)
    return comparison(bench, engines, mbps, runs) | {"calm": calm_record}


def comparison(
    bench: Bench, engines: Sequence[Engine], mbps: float, runs: Sequence[Record]
) -> Record:
    absorbed = any(map(was_absorbed, runs))
    by_title = {one.title: [run for run in runs if run["variant"] == one.title] for one in engines}
    return {
        "engine": engines[0].name,
        "mbps": mbps,
        "memory": engines[0].memory,
        "sustained": bench.is_sustained(engines[0]) and not absorbed,
        "absorbed_by_spool": absorbed,
        "slow": engines[0].slow,
        "runs": runs,
        "coverage": compare_coverage(runs),
        "summary": {
            title: summarise(own) | {"losses": loss_spreads(own)} for title, own in by_title.items()
        },
    }


def summarise(runs: Sequence[Record]) -> Record:
    """Medians and ranges over the valid runs."""
    valid = [run for run in runs if not run["invalid"]]
    summary: Record = {
        "runs": len(runs),
        "valid": len(valid),
        "mbps": spread(run["replay"]["mbps"] for run in valid),
        "drop_share": spread(run["drop_share"] for run in valid),
        "cpu_seconds": spread(run["cpu_seconds"] for run in valid),
        "replayer_cpu_seconds": spread(run["replay"]["core_cpu_seconds"] for run in valid),
        "unexpected": spread(len(run["score"]["unexpected"]) for run in valid),
    }
    for group in GROUPS:
        summary[group] = {
            name: spread(run["score"][group][name] for run in valid)
            for name in ("found", "missed", "extra", "share")
        }
    return summary
