"""Changes a test bed's links, and keeps them busy."""

import copy
import shlex
import struct
import subprocess
from contextlib import contextmanager

from scap_eval.rig.process import require_tool, wait_until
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


def _sender(bed, pps, cpu):
    command = [require_tool("taskset"), "--cpu-list", str(cpu), require_tool("tcpreplay")]
    command += [f"--intf1={bed.replay_interface}", f"--pps={pps}"]
    return [*command, "--duration=600", "--timer=nano", "--preload-pcap"]


def send_from_two_cpus(bed, directory, ways, *, pps):
    """Each sender preloads from a pipe, so both begin when the pipes close, however they start."""
    files = [saved(directory / f"cpu{cpu}.pcap", frames) for cpu, frames in enumerate(ways)]
    script = f"""
        exec 3> >(exec {shlex.join(_sender(bed, pps, 0))} -); first=$!
        exec 4> >(exec {shlex.join(_sender(bed, pps, 1))} - 3>&-); second=$!
        cat "$1" >&3; cat "$2" >&4
        exec 3>&- 4>&-
        wait "$first"; wait "$second"
    """
    command = bed.wrap([require_tool("bash"), "-ec", script, "bash", *map(str, files)])
    subprocess.run(command, stdout=subprocess.DEVNULL, timeout=PATIENCE, check=True)


@contextmanager
def sending(bed, path, frames, *, pps, loops):
    """Replays in the background, until it is done, the block ends or ten minutes are up."""
    command = [*_sender(bed, pps, cpu=0), f"--loop={loops}", str(saved(path, frames))]
    with subprocess.Popen(bed.wrap(command), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
