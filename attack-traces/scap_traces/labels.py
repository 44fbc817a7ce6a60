"""The record of where one attack is."""

import json
from dataclasses import asdict, dataclass

from .attacks import AttackPlan
from .sessions import Session

VERSION = 1
HEAD_BYTES = 16384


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
    offset: int
    length: int
    packet: int
    time: float
    position: str
    origin: str
    placement: str | None = None
    straddles: bool | None = None

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value is not None})


def label_attack(number: int, plan: AttackPlan, session: Session) -> Label:
    """Find the marker in the session. `time` is set when its packet is written."""
    kind = plan.kind
    offset, length = session.stream(kind.direction).index(kind.marker), len(kind.marker)
    first, last = (session.completing_frame(kind.direction, offset, size) for size in (1, length))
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
        offset=offset,
        length=length,
        packet=last + 1,
        time=0.0,
        position="head" if offset + length <= HEAD_BYTES else "tail",
        origin="generated",
        placement=plan.placement,
        straddles=first != last if plan.placement else None,
    )
