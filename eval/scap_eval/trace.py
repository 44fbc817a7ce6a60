"""Indexes a pcap or pcapng file, to size a replay and to place a packet in it."""

import os
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import EvalError

ETHERNET = 1
ETHERNET_HEADER = 14
DEFAULT_MTU = 1500

# Magic number -> byte order and the unit of the timestamp's fraction.
PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e-6),
    b"\xa1\xb2\xc3\xd4": (">", 1e-6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e-9),
    b"\xa1\xb2\x3c\x4d": (">", 1e-9),
}
PCAPNG_MAGIC = b"\x0a\x0d\x0d\x0a"
INTERFACE_BLOCK, SIMPLE_PACKET_BLOCK, ENHANCED_PACKET_BLOCK = 1, 3, 6
TIMESTAMP_RESOLUTION_OPTION = 9
LARGEST_RECORD = 1 << 24
SNAP_LENGTH = 262_144


class Trace:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.is_ethernet = True
        self.largest_frame = 0
        self._times = array("d")  # never decreasing, so that it can be searched
        self._offsets = array("Q", [0])  # bytes before each packet, then the total
        try:
            with path.open("rb") as file:
                self._index(file)
        except OSError as error:
            raise EvalError(f"{path}: {error.strerror or error}") from error
        except (ValueError, IndexError, struct.error) as error:
            raise EvalError(f"{path}: cut off or damaged after {self.packets} packets") from error
        if not self.size:
            raise EvalError(f"{path}: the capture holds no packets")

    @property
    def packets(self) -> int:
        return len(self._times)

    @property
    def size(self) -> int:
        return self._offsets[-1]

    @property
    def mtu(self) -> int:
        """The link MTU that carries every frame."""
        return max(DEFAULT_MTU, self.largest_frame - ETHERNET_HEADER)

    def bytes_before(self, packet: int) -> int:
        """Packets count from 1, as in Wireshark."""
        return self._offsets[min(max(packet - 1, 0), self.packets)]

    def packet_at(self, time: float) -> int:
        return bisect_left(self._times, time) + 1

    def packets_within(self, size: float) -> int:
        """How many packets from the start fit into this many bytes."""
        return max(bisect_right(self._offsets, size) - 1, 0)

    def frames(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for _, frame in self._walk(file):
                yield frame

    def _walk(self, file: BinaryIO) -> Iterator[tuple[float, bytes]]:
        magic = file.read(4)
        file.seek(0)
        if magic in PCAP_MAGICS:
            return self._walk_pcap(file, *PCAP_MAGICS[magic])
        if magic == PCAPNG_MAGIC:
            return self._walk_pcapng(file)
        cause = "not a pcap or pcapng capture" if magic else "the file is empty"
        raise EvalError(f"{self.path}: {cause}")

    def _index(self, file: BinaryIO) -> None:
        latest, total = 0.0, 0
        for time, frame in self._walk(file):
            latest = max(latest, time)
            total += len(frame)
            self._times.append(latest)
            self._offsets.append(total)
            self.largest_frame = max(self.largest_frame, len(frame))

    def _walk_pcap(self, file: BinaryIO, order: str, unit: float) -> Iterator[tuple[float, bytes]]:
        (link_type,) = struct.unpack(order + "20xI", file.read(24))
        self.is_ethernet = link_type & 0xFFFF == ETHERNET
        record = struct.Struct(order + "III4x")
        while header := file.read(record.size):
            whole, fraction, length = record.unpack(header)
            yield whole + fraction * unit, _read_exactly(file, length)

    def _walk_pcapng(self, file: BinaryIO) -> Iterator[tuple[float, bytes]]:
        order = "<"
        units: list[float] = []
        while head := file.read(12):
            if head.startswith(PCAPNG_MAGIC):
                order = "<" if head[8:] == b"\x4d\x3c\x2b\x1a" else ">"
                units = []
            kind, size = struct.unpack(order + "II4x", head)
            body = head[8:] + _read_exactly(file, size - len(head))
            if kind == INTERFACE_BLOCK:
                self.is_ethernet &= struct.unpack_from(order + "H", body)[0] == ETHERNET
                units.append(_timestamp_unit(body[8:-4], order))
            elif kind == ENHANCED_PACKET_BLOCK:
                interface, high, low, length = struct.unpack_from(order + "IIII", body)
                yield (high << 32 | low) * units[interface], body[20 : 20 + length]
            elif kind == SIMPLE_PACKET_BLOCK:
                yield 0.0, body[4:-4][: struct.unpack_from(order + "I", body)[0]]


def write_trace(path: Path, frames: Iterable[bytes]) -> Trace:
    """A pcap to replay, which needs no times. It is synced, to leave the disk idle for the run."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHHQII", 0xA1B2C3D4, 2, 4, 0, SNAP_LENGTH, ETHERNET))
        for frame in frames:
            file.write(struct.pack("<QII", 0, len(frame), len(frame)) + frame)
        file.flush()
        os.fsync(file.fileno())
    return Trace(path)


def _read_exactly(file: BinaryIO, length: int) -> bytes:
    if not 0 <= length <= LARGEST_RECORD or len(data := file.read(length)) < length:
        raise ValueError("record runs past the end of the file")
    return data


def _timestamp_unit(options: bytes, order: str) -> float:
    position = 0
    while position + 4 <= len(options):
        code, length = struct.unpack_from(order + "HH", options, position)
        if code == TIMESTAMP_RESOLUTION_OPTION:
            resolution = options[position + 4]
            return (2.0 if resolution & 0x80 else 10.0) ** -(resolution & 0x7F)
        position += 4 + (length + 3) // 4 * 4
    return 1e-6
