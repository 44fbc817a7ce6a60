"""Replays past tcpreplay's rates, by sending all that is due in one system call.

replay.py runs it inside a test bed: python -m scap_eval.rig.batch_replayer INTERFACE TRACE MBPS
PACKETS SECONDS. It prints one JSON object.
"""

import ctypes
import json
import os
import socket
import struct
import sys
import time
from itertools import islice
from pathlib import Path

from ..formats.jsonl import Record
from ..trace import Trace

SMALLEST_BATCH, LARGEST_BATCH = 16, 256
NAP_SECONDS = 5e-5
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20
IOVEC = struct.Struct("PN")
MMSGHDR = struct.Struct("PIPNPNi0PI0P")


def _address(buffer: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


class Messages:
    """A trace's first packets, laid out for sendmmsg."""

    def __init__(self, trace: Trace, packets: int) -> None:
        self._frames = bytearray(trace.bytes_before(packets + 1))
        self._vectors = bytearray(packets * IOVEC.size)
        self._headers = bytearray(packets * MMSGHDR.size)
        frames, vectors, at = _address(self._frames), _address(self._vectors), 0
        for index, frame in enumerate(islice(trace.frames(), packets)):
            self._frames[at : at + len(frame)] = frame
            IOVEC.pack_into(self._vectors, index * IOVEC.size, frames + at, len(frame))
            fields = (0, 0, vectors + index * IOVEC.size, 1, 0, 0, 0, 0)
            MMSGHDR.pack_into(self._headers, index * MMSGHDR.size, *fields)
            at += len(frame)
        self._sendmmsg = ctypes.CDLL(None, use_errno=True).sendmmsg

    def send(self, link: socket.socket, first: int, count: int) -> int:
        headers = ctypes.c_void_p(_address(self._headers) + first * MMSGHDR.size)
        sent: int = self._sendmmsg(link.fileno(), headers, count, 0)
        if sent < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return sent


def send(interface: str, trace: Trace, mbps: float, packets: int, seconds: float) -> Record:
    messages, sent = Messages(trace, packets), 0
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as link:
        link.bind((interface, 0))
        link.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)
        start, began = time.time(), time.monotonic()
        while sent < packets and (elapsed := time.monotonic() - began) < seconds:
            due = min(trace.packets_within(elapsed * mbps * 1e6 / 8), packets) - sent
            if due < min(SMALLEST_BATCH, packets - sent):
                time.sleep(NAP_SECONDS)
            else:
                sent += messages.send(link, sent, min(due, LARGEST_BATCH))
        spent = time.monotonic() - began
    return {
        "start": start,
        "seconds": spent,
        "packets": sent,
        "bytes": trace.bytes_before(sent + 1),
    }


def main(interface: str, path: str, mbps: str, packets: str, seconds: str) -> None:
    print(json.dumps(send(interface, Trace(Path(path)), float(mbps), int(packets), float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
