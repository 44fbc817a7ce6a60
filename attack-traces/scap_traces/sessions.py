"""Builders of whole TCP and UDP flows. Each call appends to `frames` and `times`."""

import struct
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from .packets import (
    ACK,
    FIN,
    MTU,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    Endpoint,
    fragment_frames,
    ip_frame,
    tcp_segment,
    udp_datagram,
)


class Direction(IntEnum):
    TO_SERVER = 0
    TO_CLIENT = 1


TO_SERVER, TO_CLIENT = Direction.TO_SERVER, Direction.TO_CLIENT
OPPOSITE = (TO_CLIENT, TO_SERVER)

# With this many segments unacknowledged a sender is still inside the handshake's 64 KB window.
MAX_ACK_LAG = 40
_WINDOW_SCALE = 7
_USUAL_WINDOW = 2048 << _WINDOW_SCALE
_TIMESTAMP_OPTION = struct.Struct("!4sII")


class Sender(NamedTuple):
    """How both ends of a connection cut their data into segments."""

    mss: int = MTU  # Kept to whatever the SYNs offer, as after path MTU discovery.
    always_pushes: bool = False  # Otherwise only the last segment of a write has PSH.


USUAL_SENDER = Sender()


class Session:
    """The frames of one flow, each with its time in seconds from the flow's start."""

    proto: int

    def __init__(
        self, client: Endpoint, server: Endpoint, *, rtt: float = 0.02, bandwidth: float = 1e7
    ) -> None:
        self.client = client
        self.server = server
        self.frames: list[bytes] = []
        self.times: list[float] = []
        self.sent = [0, 0]  # Payload bytes by direction.
        self._ends = ((client, server), (server, client))
        self._rtt = rtt
        self._seconds_per_byte = 8 / bandwidth
        self._now = 0.0
        self._speaker = TO_SERVER
        self._ident = [client.port * 31, client.port * 57]
        self._payloads: list[tuple[Direction, int, bytes]] = []

    def pause(self, seconds: float) -> None:
        self._now += seconds

    def stream(self, direction: Direction) -> bytes:
        """The payload of one direction, in order. Gaps are zeros and the last overlap wins."""
        stream = bytearray(self.sent[direction])
        for way, offset, payload in self._payloads:
            if way == direction:
                stream[offset : offset + len(payload)] = payload
        return bytes(stream)

    def completing_frame(self, direction: Direction, offset: int, length: int) -> int:
        """The index of the last frame that this range of payload needs."""
        for index in reversed(range(len(self.frames))):
            way, start, payload = self._payloads[index]
            if way == direction and max(start, offset) < min(start + len(payload), offset + length):
                return index
        raise ValueError(f"no frame carries payload at offset {offset}")

    def _take_turn(self, direction: Direction) -> None:
        if direction != self._speaker:
            self._speaker = direction
            self._now += self._rtt / 2

    def _emit(
        self,
        direction: Direction,
        transport: bytes,
        offset: int,
        payload: bytes,
        fragment_at: Sequence[int] = (),
        last_first: bool = False,
    ) -> None:
        src, dst = self._ends[direction]
        ident = self._ident[direction] = self._ident[direction] + 1
        if fragment_at:
            header_size = len(transport) - len(payload)
            cuts = [(header_size + cut) // 8 * 8 for cut in fragment_at]
            frames = fragment_frames(src.address, dst.address, self.proto, transport, cuts, ident)
            if last_first:
                frames.insert(0, frames.pop())
        else:
            frames = [ip_frame(src.address, dst.address, self.proto, transport, ident)]
        for frame in frames:
            self.frames.append(frame)
            self.times.append(self._now)
            # Every fragment stands for the whole payload: none is of use without the others.
            self._payloads.append((direction, offset, payload))
            self._now += len(frame) * self._seconds_per_byte


class UdpSession(Session):
    proto = UDP

    def send(
        self,
        direction: Direction,
        payload: bytes,
        *,
        fragment_at: Sequence[int] = (),
        last_first: bool = False,
    ) -> None:
        """Send one datagram. `fragment_at` holds payload offsets, rounded down as IP needs."""
        self._take_turn(direction)
        datagram = udp_datagram(*self._ends[direction], payload)
        self._emit(direction, datagram, self.sent[direction], payload, fragment_at, last_first)
        self.sent[direction] += len(payload)


class TcpSession(Session):
    """A well-behaved connection; `segment` is the way to make it misbehave.

    The receiver acknowledges every second segment, `ack_lag` segments late, as a tap near the
    sender would see it. A last odd segment is acknowledged by whatever the receiver sends next.
    """

    proto = TCP

    def __init__(
        self,
        client: Endpoint,
        server: Endpoint,
        *,
        isn: tuple[int, int] = (1_000_000, 2_000_000),
        timestamps: bool = True,
        ack_lag: int = 0,
        window: int = _USUAL_WINDOW,
        sender: Sender = USUAL_SENDER,
        rtt: float = 0.02,
        bandwidth: float = 1e7,
    ) -> None:
        if not 0 <= ack_lag <= MAX_ACK_LAG:
            raise ValueError(f"ack_lag must be from 0 to {MAX_ACK_LAG}")
        super().__init__(client, server, rtt=rtt, bandwidth=bandwidth)
        self._mss = MTU - client.ip_header_size - 20
        options_size = _TIMESTAMP_OPTION.size if timestamps else 0
        self.segment_size = min(self._mss, sender.mss) - options_size
        self._always_pushes = sender.always_pushes
        self.window = window  # In bytes, as both sides advertise it from now on.
        self._isn = isn
        self._timestamps = timestamps
        self._ack_lag = ack_lag
        self._fin_sent = [0, 0]
        self._last_timestamp = [0, 0]
        self._unacked_ends: tuple[deque[int], deque[int]] = (deque(), deque())

    def handshake(self) -> None:
        self._control(TO_SERVER, SYN)
        self._control(TO_CLIENT, SYN | ACK)
        self._control(TO_SERVER, ACK)

    def refuse(self, *, silently: bool = False) -> None:
        """In place of the handshake: a SYN to a closed port, or `silently` to a filtered one."""
        self._control(TO_SERVER, SYN)
        if not silently:
            self._control(TO_CLIENT, RST | ACK)

    def send(
        self,
        direction: Direction,
        data: bytes,
        *,
        split_at: Sequence[int] = (),
        fragment_at: Sequence[int] = (),
        last_first: bool = False,
    ) -> None:
        """Send data in full segments, with the receiver's ACKs.

        `split_at` forces segment boundaries at these offsets into `data`. `fragment_at` cuts a
        single segment into IP fragments instead. `last_first` moves the last fragment, or
        else the last segment, to the front.
        """
        if any(not 0 < cut < len(data) for cut in split_at):
            raise ValueError("split_at must lie inside the data")
        pieces = [
            (start, min(start + self.segment_size, stop))
            for first, stop in pairwise([0, *sorted(split_at), len(data)])
            for start in range(first, stop, self.segment_size)
        ]
        if fragment_at and len(pieces) != 1:
            raise ValueError("fragment_at needs data that fits one segment")
        self._take_turn(direction)
        base = self.sent[direction]
        unacked = self._unacked_ends[direction]
        for start, end in pieces[-1:] + pieces[:-1] if last_first else pieces:
            flags = PSH | ACK if end == len(data) or self._always_pushes else ACK
            payload = data[start:end]
            segment = self._build(direction, flags, payload, base + start, None)
            self._emit(direction, segment, base + start, payload, fragment_at, last_first)
            if not last_first:
                unacked.append(base + end)
                self._acknowledge_pairs(direction, self._ack_lag)
        self.sent[direction] += len(data)
        self._acknowledge_pairs(direction, 0)

    def close(self, direction: Direction = TO_SERVER) -> None:
        """An orderly close whose first FIN travels in `direction`."""
        for way in (direction, OPPOSITE[direction]):
            self._control(way, FIN | ACK)
            self._fin_sent[way] = 1
        self._control(direction, ACK)

    def reset(self, direction: Direction = TO_SERVER) -> None:
        self._control(direction, RST | ACK)

    def segment(
        self,
        direction: Direction,
        flags: int = ACK,
        payload: bytes = b"",
        *,
        offset: int | None = None,
        acked: int | None = None,
    ) -> None:
        """One segment and no reply.

        `offset` places it in the stream (a retransmission, an overlap, a gap) and `acked` is
        how much of the peer's stream it acknowledges. Both default to all sent so far.
        """
        if offset is None:
            offset = self.sent[direction] + self._fin_sent[direction]
        segment = self._build(direction, flags, payload, offset, acked)
        self._emit(direction, segment, offset, payload)
        if payload:
            self.sent[direction] = max(self.sent[direction], offset + len(payload))

    def _control(self, direction: Direction, flags: int) -> None:
        self._take_turn(direction)
        self.segment(direction, flags)

    def _acknowledge_pairs(self, direction: Direction, lag: int) -> None:
        unacked = self._unacked_ends[direction]
        while len(unacked) >= lag + 2:
            unacked.popleft()
            self.segment(OPPOSITE[direction], acked=unacked.popleft())

    def _build(
        self, direction: Direction, flags: int, payload: bytes, offset: int, acked: int | None
    ) -> bytes:
        peer = OPPOSITE[direction]
        if acked is None:
            acked = self.sent[peer] + self._fin_sent[peer]
            self._unacked_ends[peer].clear()
        src, dst = self._ends[direction]
        window = min(self.window, 65535) if flags & SYN else self.window >> _WINDOW_SCALE
        return tcp_segment(
            src,
            dst,
            self._isn[direction] + offset + (0 if flags & SYN else 1),
            self._isn[peer] + 1 + acked if flags & ACK else 0,
            flags,
            payload,
            window=0 if flags & RST else window,
            options=self._options(direction, flags),
        )

    def _options(self, direction: Direction, flags: int) -> bytes:
        if flags & RST:
            return b""
        # SACK-permitted takes the place of the two padding bytes in a SYN.
        options = b"\x01\x01\x04\x02" if flags & SYN else b""
        if self._timestamps:
            value = (self._isn[direction] >> 2) + 1 + int(self._now * 1000)
            self._last_timestamp[direction] = value
            prefix = b"\x04\x02\x08\x0a" if flags & SYN else b"\x01\x01\x08\x0a"
            options = _TIMESTAMP_OPTION.pack(prefix, value, self._last_timestamp[1 - direction])
        if flags & SYN:
            return b"\x02\x04%b%b\x01\x03\x03%c" % (self._mss.to_bytes(2), options, _WINDOW_SCALE)
        return options
