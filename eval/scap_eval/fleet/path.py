"""Two sensors at the ends of a path that drops the frames which carry a mark.

+-- west --+      +--------------- hop ----------------+      +-- east --+
| sensor0 ========== west0 -> drop the marked -> east0 ========== sensor0 |
+----------+      +------------- and back -------------+      +----------+
"""

import json
import socket
from contextlib import ExitStack
from typing import Self

from ..bed import Bed
from ..rig.namespace import replay_socket

# The second byte of the source's link address, which the generator leaves at zero.
MARK_AT, MARK = 7, 0xDD
ETHERNET_HEADER_SIZE = 14


def marked(frame: bytes) -> bytes:
    return frame[:MARK_AT] + bytes([MARK]) + frame[MARK_AT + 1 :]


class LossyPath:
    """A context manager. A frame that one end sends is seen by its sensor, and then the other's."""

    def __init__(self) -> None:
        self.west, self.east, self.hop = Bed(), Bed(), Bed()
        self._links: dict[Bed, socket.socket] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            for bed in (self.west, self.east, self.hop):
                cleanup.enter_context(bed)
            self._join()
            for bed in (self.west, self.east):
                self._links[bed] = cleanup.enter_context(replay_socket(bed, bed.sensor_interface))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def send(self, end: Bed, frame: bytes) -> None:
        self._links[end].send(frame)

    def dropped(self) -> int:
        """By the kernel's own count."""
        shown = self.hop.run("ip", "-json", "-stats", "link", "show", self.hop.replay_interface)
        return int(json.loads(shown)[0]["stats64"]["tx"]["packets"])

    def _join(self) -> None:
        # Not every kernel has an action that drops. The hop's own pair leads nowhere.
        redirect, dead_end = "action mirred egress redirect dev", self.hop.replay_interface
        rules = []
        for bed, port, onward in ((self.west, "west0", "east0"), (self.east, "east0", "west0")):
            move = ["link", "set", bed.replay_interface, "netns", self.hop.namespace]
            bed.run("ip", *move, "name", port)
            self.hop.run("ip", "link", "set", port, "up")
            head = f"filter add dev {port} ingress"
            place = MARK_AT - ETHERNET_HEADER_SIZE
            rules += [
                f"qdisc add dev {port} clsact",
                f"{head} prio 1 u32 match u8 {MARK} 0xff at {place} {redirect} {dead_end}",
                f"{head} prio 2 u32 match u32 0 0 {redirect} {onward}",
            ]
        self.hop.run("tc", "-batch", "-", text="\n".join(rules) + "\n")
