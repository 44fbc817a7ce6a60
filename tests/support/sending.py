"""Puts frames on a test bed's link, in ways that keep a pause from overflowing Scap's ring."""

import math
import tempfile
import time
from pathlib import Path

from scap_eval.replay import replay
from scap_eval.rig.namespace import replay_socket
from scap_eval.trace import Trace

from .accounts import PATIENCE
from .guest.bed import GuestBed
from .running import has_work, threads_named
from .traffic import KIB, saved

FRAME_OVERHEAD = 100  # in the ring
PORTION = 96 * KIB
# A ring hands a block over every 10 ms however empty it is, so slow traffic fills it too.
PORTION_SECONDS = 0.005
BLOCK_SECONDS = 0.025  # the ring hands a block over within twice its timeout


def wait_for_rest(threads):
    deadline = time.monotonic() + PATIENCE
    # Twice over, since one thread may wake another between two looks.
    while any(map(has_work, 2 * threads)):
        assert time.monotonic() < deadline, "the feed's threads never came to rest"
        time.sleep(0.001)


def _send_in_portions(send, frames, find_threads, mbps=math.inf):
    """Time that was lost is not made up for, since that would be a burst."""
    bytes_per_second = mbps * 1e6 / 8
    portion = min(PORTION, bytes_per_second * PORTION_SECONDS)
    began, size, number = time.monotonic(), 0, 0
    for frame in frames:
        send(frame)
        size, number = size + len(frame), number + 1
        if size + number * FRAME_OVERHEAD >= portion:
            time.sleep(max(0, began + size / bytes_per_second - time.monotonic()))
            began, size, number = time.monotonic(), 0, 0
            wait_for_rest(find_threads())
    wait_for_rest(find_threads())


def feed_threads(*pids):
    threads = [thread for pid in pids for thread in threads_named(pid, "scap-")]
    assert threads
    return threads


def pour_through(send, frames, *pids):
    threads = feed_threads(*pids)
    _send_in_portions(send, frames, lambda: threads)


def pour(bed, frames, *pids):
    """Sends frames as fast as these sensors' intakes and disks take them."""
    with replay_socket(bed) as link:
        pour_through(link.send, frames, *pids)


class Link:
    """Keeps count of what a running engine has been sent."""

    def __init__(self, bed, engine, running):
        self.bed, self.engine, self.pid = bed, engine, running.process.pid
        self.sent = 0

    def send(self, frames):
        pour(self.bed, frames, self.pid)
        self.sent += len(frames)

    def drain(self):
        return self.engine.wait_for_packets(self.sent)


def play(bed, frames, mbps=200, readers=()):
    """Sends frames at this rate at most, for an engine that runs meanwhile.

    Outside a guest it also waits for every sensor's intake and disk, and for the readers: the
    folders in /proc of other threads that empty a ring.
    """
    if isinstance(bed, GuestBed):
        with tempfile.TemporaryDirectory() as directory:
            sent = replay(bed, Trace(saved(Path(directory, "play.pcap"), frames)), mbps)
        assert sent.packets == len(frames)
        return
    pids = bed.run("ip", "netns", "pids", bed.namespace).split()

    def find_threads():
        """Each time anew, since a program under the pcap shim starts its own at the first read."""
        names = ("scap-intake", "scap-page-out")
        return [*readers, *(thread for pid in pids for thread in threads_named(pid, names))]

    with replay_socket(bed) as link:
        _send_in_portions(link.send, frames, find_threads, mbps)


def keep_frames_for_xdp(bed):
    """For a test that counts or compares the wire's frames under XDP.

    A veth with a program runs GRO on all that it receives. Whenever frames queue up, that merges
    some and lets ACKs overtake others.
    """
    bed.run("ethtool", "-K", bed.sensor_interface, "gro", "off")


def keep_gro_open(bed):
    """Has GRO hold what it has from one send to the next, as it does on a busy link."""
    bed.run("tee", f"/sys/class/net/{bed.sensor_interface}/gro_flush_timeout", text="100000000")
