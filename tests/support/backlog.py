"""Makes backlogs whose outcome does not depend on the machine's speed."""

import time
from collections import defaultdict

from .running import worker_held
from .sending import BLOCK_SECONDS, feed_threads, pour, wait_for_rest
from .traffic import download, interleave

# Nothing is shed until the spool has filled, so a test of a lasting overload keeps it small.
SMALL_SPOOL = "spool-size=1M"
CALM_SECONDS = 3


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


def pile_up(bed, accounts, frames, *pids, earlier=0):
    """Pours frames on a worker that stands still, and returns the statistics once they are in."""
    pour(bed, frames, *pids)
    # The ring's last block comes a little later, and may set off a write to the spool.
    time.sleep(BLOCK_SECONDS)
    wait_for_rest(feed_threads(*pids))
    poured = time.time()
    return accounts.wait_for(lambda s: s["seen"] >= earlier + len(frames) and s["time"] > poured)


def play_peak(bed, engine, options, before, peak, after):
    """Returns the statistics, once it has checked that nothing was shed after the peak."""
    with engine.listen(bed, options=["threads=1", "max-delay=10min", *options]) as running:
        pid = running.process.pid
        pour(bed, before, pid)
        engine.wait_for_packets(len(before))
        with worker_held(pid):
            pile_up(bed, engine, peak, pid, earlier=len(before))
        engine.wait_for_packets(len(before) + len(peak))
        calm = engine.wait_for(lambda stats: stats["step"] == 0)
        engine.wait_for(lambda stats: stats["time"] >= calm["time"] + CALM_SECONDS)
        pour(bed, after, pid)
        engine.wait_for_packets(len(before) + len(peak) + len(after))
        running.stop()
    stats = engine.stats()
    assert stats["shed"] == calm["shed"] and not stats["lost"]
    return stats


def in_own_mounts(script):
    """A command's prefix: what the shell script mounts is seen by that command alone."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
