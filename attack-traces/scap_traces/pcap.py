"""Writing pcap files of Ethernet frames, and reading pcap and pcapng, plain or gzipped."""

import gzip
import struct
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

RECORD_HEADER_SIZE = 16
START_TIME = 1_700_000_000

_MICROSECOND_MAGIC, _NANOSECOND_MAGIC = 0xA1B2C3D4, 0xA1B23C4D
_GZIP_MAGIC, _PCAPNG_MAGIC = b"\x1f\x8b", b"\x0a\x0d\x0d\x0a"
_ETHERNET = 1
_SNAP_LENGTH = 262_144
_FILE_HEADER = struct.Struct("<IHHiIII")
_RECORD_HEADER = struct.Struct("<IIII")

_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE_BLOCK, _SIMPLE_PACKET_BLOCK, _ENHANCED_PACKET_BLOCK = 1, 3, 6
_RESOLUTION_OPTION = 9
_LARGEST_BLOCK = 16 << 20
_MOST_INTERFACES = 1 << 16


class PcapError(Exception):
    """A file is not a whole capture of Ethernet frames."""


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
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(_GZIP_MAGIC) else raw
        try:
            is_pcapng = file.peek(len(_PCAPNG_MAGIC)).startswith(_PCAPNG_MAGIC)
            yield from _read_pcapng(file) if is_pcapng else _read_classic(file)
        except PcapError as error:
            raise PcapError(f"{path} {error}") from None
        except EOFError as error:
            raise PcapError(f"{path} is cut off inside its compressed data") from error
        except (gzip.BadGzipFile, zlib.error, struct.error) as error:
            raise PcapError(f"{path} is damaged: {error}") from error


def _read_classic(file: BufferedIOBase) -> Iterator[tuple[float, bytes]]:
    order, ticks_per_second = _parse_file_header(file.read(_FILE_HEADER.size))
    record_header = struct.Struct(order + "IIII")
    while header := file.read(RECORD_HEADER_SIZE):
        if len(header) < RECORD_HEADER_SIZE:
            raise PcapError("is cut off inside a packet header")
        seconds, ticks, length, _ = record_header.unpack(header)
        if length > _SNAP_LENGTH:
            raise PcapError(f"is damaged: it claims a packet of {length} bytes")
        yield (seconds * ticks_per_second + ticks) / ticks_per_second, _read_packet(file, length)


def _parse_file_header(header: bytes) -> tuple[str, int]:
    if len(header) == _FILE_HEADER.size:
        for order in "<>":
            magic, link_type = struct.unpack(order + "I16xI", header)
            if magic in (_MICROSECOND_MAGIC, _NANOSECOND_MAGIC):
                _require_ethernet(link_type & 0xFFFF)  # The upper half tells of a frame's trailer.
                return order, 10**6 if magic == _MICROSECOND_MAGIC else 10**9
    raise PcapError("is not a pcap or pcapng file")


def _read_pcapng(file: BufferedIOBase) -> Iterator[tuple[float, bytes]]:
    order, time = "<", 0.0
    interfaces: list[tuple[int, int]] = []  # Link type and ticks per second.
    while start := file.read(1):
        head = start + _read_packet(file, 11)
        if head.startswith(_PCAPNG_MAGIC):
            order, interfaces = _BYTE_ORDERS.get(head[8:], order), []
        kind, size = struct.unpack_from(order + "II", head)
        if not len(head) <= size <= _LARGEST_BLOCK:
            raise PcapError(f"is damaged: it claims a block of {size} bytes")
        body = (head[8:] + _read_packet(file, size - len(head)))[:-4]
        if kind == _INTERFACE_BLOCK:
            if len(interfaces) == _MOST_INTERFACES:
                raise PcapError(f"is damaged: it lists over {_MOST_INTERFACES:,} interfaces")
            (link_type,) = struct.unpack_from(order + "H", body)
            interfaces.append((link_type, _ticks_per_second(body, order)))
        elif kind in (_ENHANCED_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK):
            is_simple = kind == _SIMPLE_PACKET_BLOCK
            fields = struct.unpack_from(order + ("I" if is_simple else "IIII"), body)
            interface = 0 if is_simple else fields[0]
            if interface >= len(interfaces):
                raise PcapError("is damaged: a packet is from an interface that it does not list")
            link_type, ticks_per_second = interfaces[interface]
            _require_ethernet(link_type)
            if not is_simple:
                time = (fields[1] << 32 | fields[2]) / ticks_per_second
            yield time, body[4 if is_simple else 20 :][: fields[-1]]


def _ticks_per_second(interface: bytes, order: str) -> int:
    at = 8
    while at + 4 < len(interface):
        code, length = struct.unpack_from(order + "HH", interface, at)
        if code == _RESOLUTION_OPTION:
            is_binary, exponent = divmod(interface[at + 4], 0x80)
            return int((2 if is_binary else 10) ** exponent)
        at += 4 + (length + 3) // 4 * 4
    return 10**6


def _read_packet(file: BufferedIOBase, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise PcapError("is cut off inside a packet")
    return data


def _require_ethernet(link_type: int) -> None:
    if link_type != _ETHERNET:
        raise PcapError(f"has link type {link_type}; only Ethernet is read")
