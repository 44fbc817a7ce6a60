"""The record of where one attack is."""

import json
from dataclasses import asdict, dataclass

from .attacks import AttackPlan, Kind
from .classes.catalogue import COUNTED_BY_SOURCE, ClassKind, ClassPlan
from .classes.sessions import Staged
from .sessions import Session

VERSION = 1
HEAD_BYTES = 16384
LITERAL = "literal"


@dataclass
class Label:
    version: int
    id: str
    kind: str
    sid: int
    proto: int
    src_ip: str
    src_port: int
    dst_ip: str
    dst_port: int
    direction: str
    offset: int | None
    length: int | None
    packet: int
    time: float
    position: str
    origin: str
    class_: str
    match: str | None = None
    placement: str | None = None
    straddles: bool | None = None

    def to_json(self) -> str:
        fields = asdict(self).items()
        return json.dumps({key.rstrip("_"): value for key, value in fields if value is not None})


def label_attack(number: int, plan: AttackPlan, session: Session) -> Label:
    """Find the marker in the session. `time` is set when its packet is written."""
    kind = plan.kind
    offset = session.stream(kind.direction).index(kind.marker)
    label = _label(number, kind, session, range(offset, offset + len(kind.marker)), LITERAL)
    if plan.placement:
        label.placement = plan.placement
        label.straddles = session.completing_frame(kind.direction, offset, 1) + 1 != label.packet
    return label


def label_class_attack(number: int, plan: ClassPlan, staged: Staged) -> Label:
    label = _label(number, plan.kind, staged.sessions[-1], staged.span, plan.rule_class)
    if plan.rule_class in COUNTED_BY_SOURCE:
        label.match = "source"
    return label


def _label(
    number: int, kind: Kind | ClassKind, session: Session, span: range | None, rule_class: str
) -> Label:
    return Label(
        version=VERSION,
        id=f"attack-{number:04}",
        kind=kind.name,
        sid=kind.sid,
        proto=session.proto,
        src_ip=session.client.ip,
        src_port=session.client.port,
        dst_ip=session.server.ip,
        dst_port=session.server.port,
        direction=kind.direction.name.lower(),
        offset=span.start if span else None,
        length=len(span) if span else None,
        packet=session.completing_frame(kind.direction, span.start, len(span)) + 1 if span else 1,
        time=0.0,
        position="tail" if span and span.stop > HEAD_BYTES else "head",
        origin="generated",
        class_=rule_class,
    )
