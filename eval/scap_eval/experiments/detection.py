"""How many slow packets a real engine takes before the watchdog defers their flow.

Each trial is one UDP flow: the engines inspect a datagram once and by itself, and without a
handshake no client is marked, so that the trials do not affect each other.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from scap_traces import crafted

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..formats.jsonl import Record
from ..formats.ledger import Deferral
from ..replay import replay
from ..rig.scratch import scratch
from ..scoring.measure import kept_directory
from ..sensor import Sensor
from ..terminal import progress
from ..trace import write_trace
from .timer_model import Scenario, corrected_time, printed_time, simulate

SIMULATED_TRIALS = 20_000
LOAD = 0.5  # of the engine's core, so that nothing is deferred for a backlog
FLOW_LENGTH = 4  # times the expected packets to a catch; one flow in fifty is never caught
# The mixed scenario of the dissertation's figure 6.3, which is only simulated.
MIXED_SHARE, BENIGN_US = 0.25, 15


def predict(scenario: Scenario) -> Record:
    simulated = simulate(scenario, SIMULATED_TRIALS)
    return asdict(scenario) | {
        "assumptions_hold": scenario.assumptions_hold,
        "printed_us": printed_time(scenario),
        "corrected_us": corrected_time(scenario),
        "simulated_expiry_us": simulated.expiry,
        "simulated_packet_end_us": simulated.packet_end,
    }


def estimate(deferrals: Sequence[Deferral], flows: int, length: int) -> Record | None:
    """The mean cost of a packet, and the mean packets up to a catch with its standard error."""
    caught = [item for item in deferrals if item.offences]
    if len(caught) < 2:
        return None
    # A flow that was never caught adds its packets but no catch, as for any waiting time.
    counts = [length - item.packets for item in caught]
    mean = (sum(counts) + (flows - len(caught)) * length) / len(caught)
    squares = sum((count - mean) ** 2 for count in counts) + (flows - len(caught)) * length**2
    variance = squares / (len(caught) - 1)
    return {
        "flows": flows,
        "caught": len(caught),
        "cost_us": sum(item.cost_seconds for item in caught) * 1e6 / (len(caught) * length),
        "packets": mean,
        "packets_error": math.sqrt(variance / len(caught)),
    }


def detection(
    engine: Engine, low: int, high: int, costs: Sequence[float], flows: int, keep: Path | None
) -> Record:
    # Without a backlog nothing is deferred, and only a dry run records what the timer catches.
    timer = (f"watchdog-low={low}us", f"watchdog-high={high}us", "dry-run=yes")
    engine = engine.using("scap").with_defaults(*timer)
    return {
        "engine": engine.name,
        "low_us": low,
        "high_us": high,
        "runs": [_run(engine, Scenario(low, high, cost), flows, keep) for cost in costs],
        "mixed": [predict(Scenario(low, high, cost, MIXED_SHARE, BENIGN_US)) for cost in costs],
    }


def _run(engine: Engine, wanted: Scenario, flows: int, keep: Path | None) -> Record:
    length = math.ceil(FLOW_LENGTH * printed_time(wanted) / wanted.slow) + 1
    seconds = flows * length * wanted.slow / 1e6 / LOAD
    progress(f"{engine}: {flows} flows of {wanted.slow:g} us packets, about {seconds:.0f} s")
    payload = crafted.slow_payload(engine.name, wanted.slow / 1000)
    sessions = (crafted.datagrams(payload, length, crafted.client(0, n)) for n in range(flows))
    with scratch(engine.work_dir) as directory:
        frames = (frame for session in sessions for frame in session.frames)
        trace = write_trace(directory / "slow.pcap", frames)
        with Bed() as bed, Sensor(engine, bed, kept_directory(keep, engine, "detection")) as sensor:
            sent = replay(bed, trace, trace.size * 8 / 1e6 / seconds)
            sensor.wait_drained()
            run = Run(engine, sensor.stop(), sent.packets, sent)
    assert run.outcome.ledger
    measured = estimate(run.outcome.ledger.deferrals, flows, length)
    invalid = run.not_calm()
    if not measured or measured["cost_us"] <= wanted.low:
        invalid, measured = invalid or "the packets were not slow; is the slow rule loaded?", None
    # The models get the cost that the packets really had.
    scenario = Scenario(wanted.low, wanted.high, measured["cost_us"]) if measured else wanted
    return {"invalid": invalid, "measured": measured, "predicted": predict(scenario)}
