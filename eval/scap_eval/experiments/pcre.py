"""The algorithmic complexity experiment: labelled background traffic beside crafted packets."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from scap_traces import crafted

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..engines.watch import Watch
from ..errors import EvalError
from ..formats.flows import TCP, Flow
from ..formats.jsonl import Record
from ..replay import Replay, replay
from ..rig.process import wait_until
from ..rig.scratch import scratch
from ..scoring.latency import Delay, alert_delays, marking, promptness
from ..scoring.matching import Score
from ..scoring.measure import Bench
from ..sensor import Sensor
from ..terminal import progress
from ..trace import Trace, write_trace

LEAD_SECONDS = 2  # of background alone
SEARCH_STRIDE = 1.5
# Three offences mark a source, and this many packets later it has long been deferred.
OFFENCES_TO_MARK, HIDDEN_AFTER = 3, 100


@dataclass(frozen=True)
class Shape:
    name: str
    sources: int = 1
    reconnects: bool = True


ONE_CONNECTION = Shape("one connection", reconnects=False)


def shapes(sources: int) -> dict[str, Shape]:
    return {
        "connection": ONE_CONNECTION,
        "connections": Shape("new connections"),
        "sources": Shape(f"{sources} sources", sources),
    }


@dataclass(frozen=True)
class Attack:
    """Crafted traffic. One of its packets also holds a marker that raises an alert."""

    shape: Shape
    payload: bytes
    packets: int
    hidden: int  # that packet, counted from 0

    @cached_property
    def hidden_flow(self) -> Flow:
        number = self.hidden if self.shape.reconnects else 0
        client, server = crafted.endpoints(number, self.shape.sources)
        return Flow(TCP, client.ip, client.port, server.ip, server.port).undirected()

    @cached_property
    def addresses(self) -> set[str]:
        return {crafted.client(source).ip for source in range(self.shape.sources)}

    def frames(self) -> Iterator[bytes]:
        payloads = [self.payload] * self.packets
        payloads[self.hidden] = crafted.with_marker(self.payload)
        if not self.shape.reconnects:
            yield from crafted.connection(payloads).frames
            return
        for number, payload in enumerate(payloads):
            ends = crafted.endpoints(number, self.shape.sources)
            yield from crafted.connection([payload], *ends).frames


@dataclass(frozen=True)
class Experiment:
    bench: Bench
    engine: Engine
    calm: Score
    mbps: float  # of the background
    cost_ms: float
    wait_seconds: float
    hidden_packet: int | None = None

    @property
    def attack_seconds(self) -> float:
        seconds = self.bench.trace.size * 8 / 1e6 / self.mbps - LEAD_SECONDS
        if seconds < 1:
            raise EvalError(f"at {self.mbps:.0f} Mbit/s the trace is too short; lower --rate")
        return seconds

    def find_threshold(self, start: float, replays: int) -> Record:
        """The lowest crafted rate, in packets a second, at which stock capture missed an attack."""
        runs: list[Record] = []
        passed: float | None = None
        missed: float | None = None
        rate = start
        for _ in range(replays):
            runs.append(self.run(self.engine.using("stock"), ONE_CONNECTION, rate))
            if runs[-1]["invalid"]:
                continue
            passed, missed = (passed, rate) if runs[-1]["score"]["misses"] else (rate, missed)
            if passed and missed:
                rate = math.sqrt(passed * missed)
            else:
                rate *= SEARCH_STRIDE if passed else 1 / SEARCH_STRIDE
        return {"passed": passed, "missed": missed, "runs": runs}

    def run(self, engine: Engine, shape: Shape, rate: float) -> Record:
        progress(f"{engine}: {rate:.0f} crafted packets a second, {shape.name}")
        attack = self._attack(shape, rate)
        with scratch(engine.work_dir) as place, Bed(self.bench.trace.mtu) as bed:
            trace = _write(place, attack)
            with Sensor(engine, bed, self.bench.directory(engine, f"pcre-{rate:.0f}")) as sensor:
                with Watch(sensor) as watch:
                    background, slow = self._send(bed, trace)
                    self._wait(sensor, watch, attack)
                run = Run(engine, sensor.stop(), background.packets + slow.packets, background)
        expected = [self.calm.labels[index] for index in self.calm.found]
        delays = [
            (captured - slow.start, delay)
            for captured, delay in alert_delays(expected, watch.alerts, run.outcome.alerts)
        ]
        record: Record = self.bench.record(run, self.calm) | {
            "invalid": run.invalid() or slow.shortfall() or _out_of_step(background, slow),
            "shape": shape.name,
            "crafted_rate": rate,
            "crafted_packets": attack.packets,
            "crafted_replay": asdict(slow),
            "delays": delays,
            "alerts_overall": promptness(delays),
        }
        progress(f"{engine}: missed {record['score']['all']['missed']}")
        if engine.capture == "scap":
            record |= self._describe_deferral(run, watch, attack, slow.start, delays)
        return record

    def _attack(self, shape: Shape, rate: float) -> Attack:
        packets = max(round(rate * self.attack_seconds), 1)
        hidden = self.hidden_packet or OFFENCES_TO_MARK * shape.sources + HIDDEN_AFTER
        payload = crafted.slow_payload(self.engine.name, self.cost_ms)
        return Attack(shape, payload, packets, min(hidden, packets) - 1)

    def _send(self, bed: Bed, trace: Trace) -> tuple[Replay, Replay]:
        def attack() -> Replay:
            time.sleep(LEAD_SECONDS)
            return replay(bed, trace, trace.size * 8 / 1e6 / self.attack_seconds, preload=False)

        with ThreadPoolExecutor(1) as pool:
            slow = pool.submit(attack)
            try:
                return replay(bed, self.bench.trace, self.mbps, preload=False), slow.result()
            except BaseException:
                bed.close()  # or the pool would wait for the other replayer
                raise

    def _wait(self, sensor: Sensor, watch: Watch, attack: Attack) -> None:
        """Waits for all but the deferred flows, whose whole backlog can take an hour."""
        if sensor.engine.capture != "scap":
            sensor.wait_drained(release=False)
            return
        since = time.time()

        def is_done() -> bool:
            stats = watch.stats[-1]
            caught_up = stats["time"] > since and _has_caught_up(stats)
            return caught_up and _hidden_alert(watch, attack) is not None

        sensor.stats_after(since)
        with suppress(EvalError):
            wait_until(is_done, self.wait_seconds, "the hidden attack")
        sensor.require_running()

    def _describe_deferral(
        self, run: Run, watch: Watch, attack: Attack, start: float, delays: list[Delay]
    ) -> Record:
        ledger, last = run.outcome.ledger, watch.stats[-1]
        assert ledger
        marks = marking(ledger.marks, attack.addresses, start)
        deferred = {item.flow.undirected(): item for item in ledger.deferrals}
        theirs = [item for item in deferred.values() if item.flow.src_ip in attack.addresses]
        marked = marks["all_seconds"]
        return {
            # As they were before the stop, which gives up what is still deferred.
            "shed": last["shed"],
            "lost": last["lost"],
            "caught_up": _has_caught_up(last),
            "still_deferred": last["deferred_packets"],
            "peak_spool_bytes": watch.peak("spool_bytes"),
            "timeline": watch.timeline(start),
            "marks": marks,
            "alerts_once_marked": None if marked is None else promptness(delays, marked),
            "benign_flows_deferred": len(deferred) - len(theirs),
            "hidden": {
                "packet": attack.hidden + 1,
                "deferred": attack.hidden_flow in deferred,
                "delay_seconds": _hidden_alert(watch, attack),
            },
        }


def pcre(
    experiment: Experiment, threshold: float, times: float, chosen: Sequence[Shape]
) -> list[Record]:
    engine = experiment.engine.using("scap").with_defaults("drain-time=0s")
    return [experiment.run(engine, shape, times * threshold) for shape in chosen]


def _out_of_step(background: Replay, slow: Replay) -> str | None:
    lead = slow.start - background.start
    if abs(lead - LEAD_SECONDS) > 1:
        return f"the crafted packets began after {lead:.1f} s instead of {LEAD_SECONDS}"
    return None


def _has_caught_up(stats: Record) -> bool:
    # One deferred packet is in the engine's hands.
    return bool(stats["queued"] <= stats["deferred_packets"] + 1)


def _write(directory: Path, attack: Attack) -> Trace:
    return write_trace(directory / "crafted.pcap", attack.frames())


def _hidden_alert(watch: Watch, attack: Attack) -> float | None:
    """How long after its capture the alert appeared, if it has."""
    for appeared, alert in watch.alerts:
        if alert.sid == crafted.MARKER_SID and alert.flow.undirected() == attack.hidden_flow:
            return appeared - (alert.time or appeared)
    return None
