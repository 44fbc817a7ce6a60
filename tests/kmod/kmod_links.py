"""Changes a test bed's links, and keeps them busy."""

import copy
import struct
import subprocess
from contextlib import contextmanager

from scap_eval.process import require_tool, wait_until
from support.accounts import PATIENCE
from support.traffic import saved


def ip(bed, *commands):
    bed.run("ip", "-batch", "-", text="\n".join(commands) + "\n")


def offload(bed, interface, **switches):
    words = [word for name, on in switches.items() for word in (name, "on" if on else "off")]
    bed.run("ethtool", "-K", interface, *words)


def view(bed, **interfaces):
    """The same namespace, with another replay_interface or sensor_interface."""
    other = copy.copy(bed)
    vars(other).update(interfaces)
    return other


def recreate_link(bed):
    ends = (bed.replay_interface, bed.sensor_interface)
    raised = [f"link set {end} arp off up" for end in ends]
    ip(bed, f"link add {ends[0]} type veth peer name {ends[1]}", *raised)


def details(bed):
    return bed.run("ip", "-d", "link", "show", bed.sensor_interface)


def count_taps(bed):
    """How many packet sockets and instances of the module have hooked the sensor's interface."""
    return bed.run("cat", "/proc/net/ptype").split().count(bed.sensor_interface)


def wait_for_taps(bed, count):
    wait_until(lambda: count_taps(bed) == count, PATIENCE, f"{count} taps")


def framed(frames):
    """As frames.h reads them."""
    return b"".join(struct.pack("=H", len(frame)) + frame for frame in frames)


@contextmanager
def sending(bed, path, frames, *, pps, loops=1, cpu=0):
    """Replays in the background, until it is done, the block ends or ten minutes are up."""
    command = [require_tool("taskset"), "--cpu-list", str(cpu), require_tool("tcpreplay")]
    command += [f"--intf1={bed.replay_interface}", f"--pps={pps}", f"--loop={loops}"]
    command += ["--duration=600", "--timer=nano", "--preload-pcap", str(saved(path, frames))]
    with subprocess.Popen(bed.wrap(command), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
