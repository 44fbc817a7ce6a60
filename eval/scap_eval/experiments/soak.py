"""One engine through many rounds of slow packets, a burst, a reload and a link flap."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from scap_traces import crafted
from scap_traces.generate import LABELS_NAME, TRACE_NAME, generate

from ..bed import Bed
from ..engines.engine import MIB, Engine
from ..formats.jsonl import Record
from ..formats.labels import Label, read_labels
from ..formats.ledger import COUNTERS, counters_add_up
from ..replay import replay
from ..rig.process import wait_until
from ..rig.scratch import scratch
from ..scoring.matching import score
from ..scoring.measure import SUSTAINED_FACTOR, Bench, kept_directory
from ..sensor import DRAIN_TIMEOUT, START_TIMEOUT, STOP_TIMEOUT, Sensor
from ..terminal import progress, say, table
from ..trace import Trace, write_trace
from .burst import split

CALM_LOAD = 0.3
# Only a backlog defers a flow, so these must outlast several of the worker's batches of 32.
SLOW_PACKETS, SLOW_MBPS = 128, 20
LEAST_ROUNDS = 3
MOST_GROWTH = 0.05


@dataclass(frozen=True)
class Soak:
    engine: Engine
    load: float
    cost_ms: float

    def run(self, seconds: float, round_seconds: float, keep: Path | None) -> Record:
        rounds: list[Record] = []
        labels: list[Label] = []
        with scratch(self.engine.work_dir) as place:
            capacity = Bench(self._traffic(place, 0)).calm(self.engine.using("stock")).estimate_mbps
            directory = kept_directory(keep, self.engine, "soak")
            with Bed() as bed, Sensor(self.engine, bed, directory) as sensor:
                began = time.monotonic()
                for number in count(1):
                    trace = self._traffic(place, number)
                    labels += read_labels(place / LABELS_NAME)
                    sent = self._slow_packets(bed, sensor, place, number)
                    sent += self._burst_with_reload(bed, sensor, trace, capacity, number)
                    _flap(bed, sensor)
                    time.sleep(max(began + number * round_seconds - time.monotonic(), 0))
                    rounds.append(_sample(sensor, sent, time.monotonic() - began))
                    progress(f"round {number}: {rounds[-1]['resident_bytes'] / MIB:.0f} MiB")
                    if number >= LEAST_ROUNDS and rounds[-1]["seconds"] >= seconds:
                        break
                outcome = sensor.stop()
        assert outcome.stats
        return {
            "engine": self.engine.name,
            "burst_mbps": self.load * capacity,
            "rounds": rounds,
            "stats": outcome.stats,
            "score": score(labels, outcome.alerts).tally("all"),
            "growth": growth([each["resident_bytes"] for each in rounds]),
            "checks": checks(rounds, outcome.stats),
        }

    def _traffic(self, place: Path, number: int) -> Trace:
        """New flows for each round, which the engine would otherwise take for retransmissions."""
        generate(place, seed=number, size=SUSTAINED_FACTOR * self.engine.memory)
        return Trace(place / TRACE_NAME)

    def _slow_packets(self, bed: Bed, sensor: Sensor, place: Path, number: int) -> int:
        payloads = [crafted.slow_payload(self.engine.name, self.cost_ms)] * SLOW_PACKETS
        session = crafted.connection(payloads, *crafted.endpoints(number, crafted.MAX_SOURCES))
        earlier = sensor.stats_after(0)
        sent = replay(bed, write_trace(place / "slow.pcap", session.frames), SLOW_MBPS).packets

        # The burst could otherwise have them shed before the watchdog has seen them wait.
        def are_deferred_or_done() -> bool:
            stats = sensor.stats_after(0)
            done = stats["seen"] >= earlier["seen"] + sent and not stats["queued"]
            return bool(done or stats["flows_deferred"] > earlier["flows_deferred"])

        wait_until(are_deferred_or_done, DRAIN_TIMEOUT, f"{self.engine} to take the slow packets")
        return sent

    def _burst_with_reload(
        self, bed: Bed, sensor: Sensor, trace: Trace, capacity: float, number: int
    ) -> int:
        calm_mbps = CALM_LOAD * capacity
        phases = split(trace, trace.size, trace.path.parent)
        sent = replay(bed, phases.before, calm_mbps).packets
        sent += replay(bed, phases.burst, self.load * capacity).packets
        sensor.process.send(self.engine.reload_signal)
        sent += replay(bed, phases.after, calm_mbps).packets

        def has_reloaded() -> bool:
            sensor.require_running()
            return sensor.process.output().count(self.engine.reloaded_text) >= number

        wait_until(has_reloaded, START_TIMEOUT, f"{self.engine} to reload its rules")
        sensor.wait_drained()
        return sent


def _flap(bed: Bed, sensor: Sensor) -> None:
    for state, up in (("down", False), ("up", True)):
        bed.run("ip", "link", "set", bed.sensor_interface, state)

        def has_noticed(up: bool = up) -> bool:
            return bool(sensor.stats_after(time.time())["link_up"] == up)

        wait_until(has_noticed, STOP_TIMEOUT, f"{sensor.engine} to see the link go {state}")


def _sample(sensor: Sensor, sent: int, seconds: float) -> Record:
    stats, process = sensor.stats_after(time.time()), Path(f"/proc/{sensor.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    return {name: stats[name] for name in (*COUNTERS, "paged", "flows_deferred", "spool_bytes")} | {
        "seconds": seconds,
        "sent": sent,
        "resident_bytes": int(status["VmRSS"]) * 1024,
        "threads": int(status["Threads"]),
        "descriptors": len(list((process / "fd").iterdir())),
    }


def growth(values: Sequence[int]) -> float:
    """The last third's peak over the middle third's. In the first, the engine's tables fill."""
    third = len(values) // 3
    return max(values[-third:]) / max(values[-2 * third : -third]) - 1


def checks(rounds: Sequence[Record], final: Record) -> dict[str, bool]:
    def grew(name: str) -> float:
        return growth([each[name] for each in rounds])

    return {
        "the counters add up": all(map(counters_add_up, [*rounds, final])),
        "every packet sent was seen": final["seen"] == sum(each["sent"] for each in rounds),
        "every backlog drained": not any(each["queued"] or each["spool_bytes"] for each in rounds),
        "memory is flat": grew("resident_bytes") <= MOST_GROWTH,
        "threads and descriptors are flat": max(grew("threads"), grew("descriptors")) <= 0,
    }


def print_soak(result: Record) -> None:
    names = ("seen", "paged", "flows_deferred", "shed", "lost", "threads", "descriptors")
    heading = ["minute", "MiB", *(name.replace("_", " ") for name in names)]
    rows = [
        [f"{each['seconds'] / 60:.1f}", each["resident_bytes"] // MIB, *map(each.get, names)]
        for each in result["rounds"]
    ]
    table([heading, *rows], text_columns=0)
    say()
    say(f"Found {result['score']['found']} of {result['score']['labels']} attacks.")
    say(f"Resident memory changed by {result['growth']:+.1%} from the middle third to the last.")
    for check, holds in result["checks"].items():
        say(f"{'ok    ' if holds else 'FAILED'} {check}")
