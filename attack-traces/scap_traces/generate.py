"""Writing a trace and its labels."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import BinaryIO, TextIO

from .attack_sessions import Scene
from .attacks import AttackPlan, plan_attacks
from .background import MIXES, Background, FlowPlan, Mix, plan_flows
from .classes.catalogue import DECOY, ClassPlan, plan_classes
from .content import Content
from .labels import label_attack, label_class_attack
from .network import Network
from .pcap import RECORD_HEADER_SIZE, START_TIME, PcapWriter
from .placed import plan_placed
from .sessions import USUAL_SENDER, Sender
from .timeline import Flow, interleave, one_after_another
from .weave.recording import Recording
from .weave.weaver import Weaver, WeaveSummary

TRACE_NAME, LABELS_NAME = "trace.pcap", "labels.jsonl"
DEFAULT_ATTACKS = 200
SENSOR_CLASS_ATTACKS = 40  # Enough for a share of 90% to mean something.
DEFAULT_WEAVE_SHARE = 0.15
BITS_PER_SECOND = 100_000_000

# The most of a trace that the way to one marker may take.
_DEEPEST_ATTACK_SHARE = 1 / 60
_PROGRESS_PACKETS = 4096
_PAUSE_WITHIN_ATTACK = 0.01


@dataclass(frozen=True)
class Summary:
    size: int
    packets: int
    background_flows: int
    attacks: int
    woven: WeaveSummary | None = None


class _Workload:
    """The flows of one trace, built only when they are needed."""

    def __init__(
        self,
        seed: int,
        size: int,
        attacks: int,
        deep: int,
        keepalive: int,
        mix: Mix,
        sender: Sender,
        class_attacks: int,
        weave: Sequence[Path],
        weave_share: float,
    ) -> None:
        self._seed = seed
        self._mix = mix
        self._content = Content(Random(f"content {seed}"))
        self._network = Network(Random(f"network {seed}"), sender)
        self._attacks = plan_attacks(
            Random(f"attacks {seed}"), attacks, int(size * _DEEPEST_ATTACK_SHARE)
        )
        self._placed = plan_placed(Random(f"placed {seed}"), deep, keepalive)
        self._classes = plan_classes(Random(f"classes {seed}"), class_attacks)
        self.attacks = attacks + deep + keepalive
        self.attacks += sum(plan.rule_class != DECOY for plan in self._classes)
        cost = sum(plan.cost for plan in self._attacks) + sum(plan.cost for plan in self._classes)
        self.weaver = None
        if weave:
            budget, rng = int(size * weave_share), Random(f"weave {seed}")
            self.weaver = Weaver(Recording(weave), budget, self._network, rng)
            cost += self.weaver.summary.size
        self._budget = size - cost
        self.expected_size = max(size, cost) + sum(plan.cost for plan in self._placed)
        self.duration = self.expected_size * 8 / BITS_PER_SECOND
        # Planning twice gives the arrival rate without keeping every plan.
        self.background_flows = sum(1 for _ in self._background_plans())

    def flows(self) -> Iterator[Flow]:
        return heapq.merge(
            self._background(),
            self._attack_flows(self._attacks, 1),
            self._attack_flows(self._placed, len(self._attacks) + 1),
            self._class_flows(self._classes, len(self._attacks) + len(self._placed) + 1),
            self._woven_flows(),
            key=lambda flow: flow.middle,
        )

    def _background_plans(self) -> Iterator[FlowPlan]:
        return plan_flows(Random(f"background {self._seed}"), self._budget, self._mix)

    def _background(self) -> Iterator[Flow]:
        background = Background(self._network, self._content)
        for index, plan in enumerate(self._background_plans()):
            yield Flow(self._slot(index, self.background_flows), background.build(plan))

    def _attack_flows(self, plans: list[AttackPlan], first_number: int) -> Iterator[Flow]:
        for index, plan in enumerate(plans):
            kind = plan.kind
            scene = Scene(
                self._network,
                self._content,
                kind.marker,
                kind.direction,
                plan.depth,
                kind.ipv6,
                plan.straddle,
            )
            session = kind.build(scene)
            label = label_attack(first_number + index, plan, session)
            yield Flow(self._slot(index, len(plans)), session, label, label.packet - 1)

    def _class_flows(self, plans: list[ClassPlan], first_number: int) -> Iterator[Flow]:
        numbers = itertools.count(first_number)
        for index, plan in enumerate(plans):
            kind = plan.kind
            scene = Scene(
                self._network, self._content, kind.marker, kind.direction, plan.depth, None
            )
            staged = kind.build(scene)
            run = one_after_another(staged.sessions, _PAUSE_WITHIN_ATTACK)
            middle = self._slot(index, len(plans))
            if plan.rule_class == DECOY:
                yield Flow(middle, run)
                continue
            label = label_class_attack(next(numbers), plan, staged)
            earlier_frames = len(run.frames) - len(staged.sessions[-1].frames)
            yield Flow(middle, run, label, earlier_frames + label.packet - 1)

    def _woven_flows(self) -> Iterator[Flow]:
        if self.weaver:
            for place, session in self.weaver.sessions():
                yield Flow(place * self.duration, session)

    def _slot(self, index: int, count: int) -> float:
        return (index + self._content.rng.random()) * self.duration / count


def generate(
    out: Path,
    *,
    seed: int,
    size: int,
    attacks: int = DEFAULT_ATTACKS,
    deep: int = 0,
    keepalive: int = 0,
    mix: str = "web",
    sender: Sender = USUAL_SENDER,
    class_attacks: int | None = None,
    weave: Sequence[Path] = (),
    weave_share: float = DEFAULT_WEAVE_SHARE,
    progress: Callable[[float], None] = lambda share: None,
) -> Summary:
    """Write a pcap of about `size` bytes and its labels into the directory `out`.

    Every attack is written even if that exceeds `size`; there is then no background.
    The `deep` and `keepalive` attacks come on top of `size`. `class_attacks` is for each class.
    Sessions from the captures in `weave` take `weave_share` of `size`.
    """
    if class_attacks is None:
        class_attacks = SENSOR_CLASS_ATTACKS if mix == "sensor" else 0
    workload = _Workload(
        seed, size, attacks, deep, keepalive, MIXES[mix], sender, class_attacks, weave, weave_share
    )
    out.mkdir(parents=True, exist_ok=True)
    # An interrupted run must not leave files that look finished.
    partial_trace, partial_labels = out / f"{TRACE_NAME}.part", out / f"{LABELS_NAME}.part"
    try:
        with partial_trace.open("wb", 1 << 20) as trace, partial_labels.open("w") as labels:
            written, packets = _write(workload, trace, labels, progress)
        partial_trace.replace(out / TRACE_NAME)
        partial_labels.replace(out / LABELS_NAME)
    finally:
        partial_trace.unlink(missing_ok=True)
        partial_labels.unlink(missing_ok=True)
    woven = workload.weaver.summary if workload.weaver else None
    return Summary(written, packets, workload.background_flows, workload.attacks, woven)


def _write(
    workload: _Workload, trace: BinaryIO, labels: TextIO, progress: Callable[[float], None]
) -> tuple[int, int]:
    writer, packets = PcapWriter(trace), 0
    for frame, label in interleave(workload.flows(), workload.duration):
        # The timeline gives the order and the bytes give the time, so the bit rate is constant.
        wire_bits = 8 * (writer.size - packets * RECORD_HEADER_SIZE)
        microseconds = START_TIME * 1_000_000 + wire_bits * 1_000_000 // BITS_PER_SECOND
        writer.write(microseconds, frame)
        packets += 1
        if label:
            label.time = microseconds / 1_000_000
            labels.write(label.to_json() + "\n")
        if packets % _PROGRESS_PACKETS == 0:
            progress(min(writer.size / workload.expected_size, 0.99))
    progress(1.0)
    return writer.size, packets
