"""Reading and writing classic pcap files of Ethernet frames."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

RECORD_HEADER_SIZE = 16
START_TIME = 1_700_000_000

_MICROSECOND_MAGIC, _NANOSECOND_MAGIC = 0xA1B2C3D4, 0xA1B23C4D
_ETHERNET = 1
_SNAP_LENGTH = 262_144
_FILE_HEADER = struct.Struct("<IHHiIII")
_RECORD_HEADER = struct.Struct("<IIII")


class PcapError(Exception):
    """A file is not a whole Ethernet pcap."""


class PcapWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.write(
            _FILE_HEADER.pack(_MICROSECOND_MAGIC, 2, 4, 0, 0, _SNAP_LENGTH, _ETHERNET)
        )

    def write(self, microseconds: int, frame: bytes) -> None:
        header = _RECORD_HEADER.pack(*divmod(microseconds, 1_000_000), len(frame), len(frame))
        self.size += self._file.write(header + frame)


def write_pcap(path: Path | str, frames: Iterable[bytes], gap_microseconds: int = 100) -> None:
    """Write frames at a fixed pace: enough for a crafted test capture."""
    with open(path, "wb") as file:
        writer = PcapWriter(file)
        for index, frame in enumerate(frames):
            writer.write(START_TIME * 1_000_000 + index * gap_microseconds, frame)


def read_pcap(path: Path | str) -> Iterator[tuple[float, bytes]]:
    """Yield each frame with its time in epoch seconds."""
    with open(path, "rb") as file:
        order, ticks_per_second = _parse_file_header(path, file.read(_FILE_HEADER.size))
        record_header = struct.Struct(order + "IIII")
        while header := file.read(RECORD_HEADER_SIZE):
            if len(header) < RECORD_HEADER_SIZE:
                raise PcapError(f"{path} is cut off inside a packet header")
            seconds, ticks, length, _ = record_header.unpack(header)
            if length > _SNAP_LENGTH:
                raise PcapError(f"{path} is damaged: it claims a packet of {length} bytes")
            frame = file.read(length)
            if len(frame) < length:
                raise PcapError(f"{path} is cut off inside a packet")
            yield (seconds * ticks_per_second + ticks) / ticks_per_second, frame


def _parse_file_header(path: Path | str, header: bytes) -> tuple[str, int]:
    if len(header) == _FILE_HEADER.size:
        for order in "<>":
            magic, link_type = struct.unpack(order + "I16xI", header)
            if magic in (_MICROSECOND_MAGIC, _NANOSECOND_MAGIC):
                if link_type != _ETHERNET:
                    raise PcapError(f"{path} has link type {link_type}; only Ethernet is read")
                return order, 10**6 if magic == _MICROSECOND_MAGIC else 10**9
    raise PcapError(f"{path} is not a pcap file (convert pcapng with `editcap -F pcap`)")
