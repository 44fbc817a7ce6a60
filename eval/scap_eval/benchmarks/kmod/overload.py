"""Attacks found at twice L or more, with the engine, our threads and the softirq on one CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...bed import Bed
from ...engines.engine import MIB, Engine
from ...engines.locate import SNORTS, find_program
from ...engines.runs import Run, estimate_capacity
from ...errors import EvalError
from ...formats.labels import Label
from ...replay import replay
from ...scoring.matching import GROUPS, Score, score
from ...sensor import Sensor
from ...suricata import Suricata
from ...terminal import progress
from ...trace import Trace
from ..measure import ROOT, row
from . import BACKENDS, CAPTURE_CPU

STAGE, RULES = ROOT / "build/stage", ROOT / "rules"
OVERLOAD = 2
FIRST_GUESS, ATTEMPTS = 3, 3  # the guess is a multiple of an estimate of L


@dataclass(frozen=True)
class Round:
    limit_mbps: float
    calm: Score
    runs: dict[str, Run]


def find_engine(name: str) -> Engine | None:
    rules = [RULES / f"{name}.rules"]
    if name == "suricata":
        # The host's Hyperscan cache is for another processor.
        return Suricata(STAGE / "bin/suricata", rules, work_dir=Path("/run/cache"))
    if program := find_program(name):
        kind = SNORTS[name]
        config, daq_dir = RULES / kind.own_config, STAGE / kind.own_daq_dir
        return kind(program, rules, config=config, daq_dir=daq_dir)
    return None


def live(engine: Engine, trace: Trace, mbps: float) -> Run:
    with Bed(trace.mtu) as bed, Sensor(engine, bed, core=CAPTURE_CPU) as sensor:
        bed.steer_to(CAPTURE_CPU)
        sent = replay(bed, trace, mbps)
        sensor.wait_drained()
        result = Run(engine, sensor.stop(), sent.packets, sent)
    name = " ".join([str(engine), *engine.scap_options])
    progress(f"{name}: {sent.mbps:.0f} of {mbps:.0f} Mbit/s, {result.describe_loss()}")
    return result


def overwhelm(stock: Engine, trace: Trace, mbps: float) -> Run:
    """Raises the rate until stock capture gets through at most half of the packets."""
    for _ in range(ATTEMPTS):
        result = live(stock, trace, mbps)
        if (kept := 1 - result.drop_share) <= 1 / OVERLOAD:
            return result
        mbps *= kept * FIRST_GUESS
    raise EvalError(f"invalid run: {stock} was not overloaded in {ATTEMPTS} replays")


def mbps_of(result: Run) -> float:
    assert result.replay
    return result.replay.mbps


def one_round(stock: Engine, trace: Trace, labels: Sequence[Label]) -> Round:
    """L is taken as the rate that an overloaded stock capture gets through, which errs high.

    A search for the rate without drops would outlast the emulator's speed of the moment.
    """
    with Sensor(stock, trace.path, core=CAPTURE_CPU) as sensor:
        from_file = Run(stock, sensor.wait(), trace.packets)
    theirs = overwhelm(stock, trace, FIRST_GUESS * estimate_capacity(from_file, trace))
    runs = {"stock": theirs}
    for backend in BACKENDS:
        ours = replace(stock, capture="scap", scap_options=[f"backend={backend}"]).without_spool()
        runs[backend] = live(ours, trace, mbps_of(theirs))
    limit_mbps = mbps_of(theirs) * (1 - theirs.drop_share)
    return Round(limit_mbps, score(labels, from_file.outcome.alerts), runs)


def report(name: str, results: list[Round]) -> None:
    row(f"{name}: load, in L", (mbps_of(r.runs[name]) / r.limit_mbps for r in results), ".1f")
    verb = "shed or lost" if results[0].runs[name].engine.capture == "scap" else "dropped"
    row(f"{name}: packets {verb}", (r.runs[name].drop_share for r in results), ".1%")
    for group in GROUPS:
        tallies = [
            score(r.calm.labels, r.runs[name].outcome.alerts).tally(group, r.calm) for r in results
        ]
        found = (tally["found"] for tally in tallies)
        row(f"{name}: attacks found, {group}", found, ".0f", f"of {tallies[0]['expected']}")


def run(stock: Engine, trace: Trace, labels: Sequence[Label], rounds: int) -> None:
    stock = replace(stock, memory=trace.size // 10 // MIB * MIB)
    results = [one_round(stock, trace, labels) for _ in range(rounds)]
    print(f"Overload of {stock.name} (emulated), in {stock.memory // MIB} MiB; {rounds} rounds")
    row("L, Mbit/s", (r.limit_mbps for r in results), ".0f", "what stock capture got through")
    for name in results[0].runs:
        report(name, results)
