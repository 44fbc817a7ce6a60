"""Writes format version 1 of the spool, sharing nothing with the library but XXH3."""

import ctypes
import struct
from typing import NamedTuple

PAGE, BLOCK_SIZE = 4096, 256 * 1024
ETHERNET, RAW_IP = 1, 12
START_NS = 1_700_000_000_000_000_000

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
_xxh3.restype, _xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
_RECORD = struct.Struct("=QQII48x")


class Packet(NamedTuple):
    number: int
    time_ns: int
    frame: bytes
    wire_len: int


def numbered(frames, first=1):
    return [
        Packet(number, START_NS + number * 1_000_003, frame, len(frame))
        for number, frame in enumerate(frames, first)
    ]


def _summed(data):
    return struct.pack("=Q", _xxh3(data, len(data))) + data


def header(interface=b"eth0", datalink=ETHERNET, version=1, block_size=BLOCK_SIZE):
    rest = _summed(struct.pack("=Ii16s", block_size, datalink, interface))
    return (b"SCAPSPOL" + struct.pack("=I4x", version) + rest).ljust(PAGE, b"\0")


def block(packets, lowest=None):
    records = b"".join(
        _RECORD.pack(number, time_ns, len(frame), wire_len) + frame + bytes(-len(frame) % 8)
        for number, time_ns, frame, wire_len in packets
    )
    numbers, times = [p[0] for p in packets], [p[1] for p in packets]
    ranges = (lowest or min(numbers), max(numbers), min(times), max(times))
    fields = struct.pack("=III4x4Q", 0x4B4C4253, 56 + len(records), len(packets), *ranges)
    assert 56 + len(records) <= BLOCK_SIZE
    return _summed(fields + records)


def read_back(data):
    """The block as a sensor leaves it once its packets are in memory again."""
    return bytes(PAGE) + data[PAGE:]


def write_spool(path, blocks, **settings):
    with open(path, "wb") as file:
        file.write(header(**settings))
        for slot, data in enumerate(blocks):
            file.seek(PAGE + slot * BLOCK_SIZE)
            file.write(data + bytes(-len(data) % PAGE))
    return path
