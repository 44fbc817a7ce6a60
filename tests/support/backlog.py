"""Makes backlogs whose outcome does not depend on the machine's speed."""

import ctypes
import socket
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from .accounts import PATIENCE
from .running import at_rest, threads_named
from .traffic import KIB, download, interleave

CLONE_NEWNET = 0x40000000
FRAME_OVERHEAD = 100  # in the ring
PORTION = 96 * KIB
# Nothing is shed until the spool has filled, so a test of a lasting overload keeps it small.
SMALL_SPOOL = "spool-size=1M"


def paging(directory, memory="4M", size="256M"):
    return [f"memory={memory}", f"spool-dir={directory / 'spool'}", f"spool-size={size}"]


def bulk(size, flows=8, first=1000, port=7000):
    """The frames of several downloads at once, with this much payload in all."""
    return interleave(download(first + number, size // flows, port=port) for number in range(flows))


def by_flow(frames):
    """For untagged IPv4."""
    flows = defaultdict(list)
    for frame in frames:
        flows[frozenset([frame[26:30] + frame[34:36], frame[30:34] + frame[36:38]])].append(frame)
    return flows


def in_namespace(bed, open_something):
    def open_inside():
        with open(f"/run/netns/{bed.namespace}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return open_something()

    # Only this short-lived thread enters the namespace.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(open_inside).result()


def replay_socket(bed, interface=None):
    def open_link():
        link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        link.bind((interface or bed.replay_interface, 0))
        return link

    return in_namespace(bed, open_link)


def _wait_for_rest(threads):
    deadline = time.monotonic() + PATIENCE
    # Twice over, since one thread may wake another between two looks.
    while not all(map(at_rest, 2 * threads)):
        assert time.monotonic() < deadline, "the feed's threads never came to rest"
        time.sleep(0.001)


def pour(bed, frames, *pids):
    """Plays frames no faster than these sensors' intakes and disks take them."""
    with replay_socket(bed) as link:
        pour_through(link.send, frames, *pids)


def pour_through(send, frames, *pids):
    threads = [thread for pid in pids for thread in threads_named(pid, "scap-")]
    assert threads
    sent = 0
    for frame in frames:
        send(frame)
        sent += len(frame) + FRAME_OVERHEAD
        if sent >= PORTION:
            _wait_for_rest(threads)
            sent = 0
    _wait_for_rest(threads)


def pile_up(bed, accounts, frames, *pids, earlier=0):
    """Pours frames on a worker that stands still, and returns the statistics once they are in."""
    pour(bed, frames, *pids)
    poured = time.time()
    return accounts.wait_for(lambda s: s["seen"] >= earlier + len(frames) and s["time"] > poured)


def in_own_mounts(script):
    """A command's prefix: what the shell script mounts is seen by that command alone."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
