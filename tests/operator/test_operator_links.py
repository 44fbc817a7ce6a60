"""Links that are down, flap, vanish, have no Ethernet header, or cannot be read."""

import ctypes
import fcntl
import os
import re
import socket
import struct
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from operator_sensor import as_daemon_and_nobody, inspect
from operator_traffic import alerted, http_attack

from scap_eval.rig.namespace import in_namespace
from support.accounts import PATIENCE
from support.engines import Suricata
from support.running import threads_named
from support.sending import wait_for_rest
from support.traffic import MIB, download

MOST_LINES = 11
ETHERNET_HEADER = 14
TUNSETIFF, TUNSETLINK, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x400454CD, 0x1, 0x1000
ARPHRD_CAN = 280


def ip(bed, *commands):
    bed.run("ip", "-batch", "-", text="\n".join(commands))


def wait_for_link(engine, up):
    return engine.wait_for(lambda stats: stats["running"] and stats["link_up"] == up)


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def assert_idle(engine, pid):
    """A thread that spins takes whatever CPU it can get, on a slow machine too."""
    # The first statistics come while the engine still starts, and its memory is being faulted in.
    first = engine.stats()["time"]
    engine.wait_for(lambda stats: stats["time"] > first)
    wait_for_rest(threads_named(pid, ""))
    began, spent = time.monotonic(), cpu_seconds(pid)
    time.sleep(1)
    assert cpu_seconds(pid) - spent < 0.15 * (time.monotonic() - began)


def link_lines(output):
    return [line for line in output.splitlines() if "scap: interface " in line]


@contextmanager
def tun_device(bed, name, link_type=None):
    """What is written to the file arrives on the device."""
    if not Path("/dev/net/tun").exists():
        pytest.skip("this kernel has no tun devices")
    with in_namespace(bed, lambda: open("/dev/net/tun", "r+b", buffering=0)) as tun:
        fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
        if link_type:
            fcntl.ioctl(tun, TUNSETLINK, link_type)
        ip(bed, f"link set {name} up")
        yield tun


def test_a_carrier_that_is_back_before_anyone_looks_is_counted(bed, tmp_path):
    engine, replay = Suricata(tmp_path), bed.replay_interface
    with engine.listen(bed) as running:
        began = wait_for_link(engine, up=True)["time"]
        engine.wait_for(lambda stats: stats["time"] > began)
        ip(bed, f"link set {replay} down", f"link set {replay} up")
        engine.wait_for(lambda stats: stats["link_errors"])
        running.stop()
    assert {record["type"] for record in engine.ledger()} == {"down"}


def test_after_root_is_dropped_capture_waits_for_its_link_and_resumes(engine_class, bed, open_dir):
    """The link starts down, loses its carrier, and is deleted and made again."""
    engine = engine_class(open_dir)
    replay, sensor = bed.replay_interface, bed.sensor_interface
    ip(bed, f"link set {sensor} down")
    with as_daemon_and_nobody(bed, engine, ["cutoff=8K"]) as pid:
        wait_for_link(engine, up=False)
        assert_idle(engine, pid)
        ip(bed, f"link set {sensor} up")
        wait_for_link(engine, up=True)
        inspect(bed, engine, http_attack(1))

        ip(bed, f"link set {replay} down")
        wait_for_link(engine, up=False)
        ip(bed, f"link set {replay} up")
        wait_for_link(engine, up=True)

        ip(bed, f"link delete {sensor}")
        wait_for_link(engine, up=False)
        assert_idle(engine, pid)
        bed.add_pair(replay, sensor)
        wait_for_link(engine, up=True)
        assert "promiscuity 1" in bed.run("ip", "-d", "link", "show", sensor)
        frames = download(2, MIB, b"MARKER")
        inspect(bed, engine, frames[:40])
        stats = inspect(bed, engine, frames[40:])
    assert stats["kernel_dropped"] > 1000 and stats["link_errors"] >= 3
    assert alerted(engine) == {1, 2}


def test_a_flapping_link_is_counted_and_does_not_flood_the_log(engine_class, bed, tmp_path):
    """In the end it comes back as another kind of device, which stops the engine."""
    engine, sensor = engine_class(tmp_path), bed.sensor_interface

    def flapped_often(stats):
        ip(bed, f"link set {sensor} down", f"link set {sensor} up")
        return stats["link_errors"] > MOST_LINES

    with engine.listen(bed) as running:
        engine.wait_for(flapped_often)
        wait_for_link(engine, up=True)
        inspect(bed, engine, http_attack(1))
        lines = link_lines(running.output())
        ip(bed, f"link delete {sensor}")
        with tun_device(bed, sensor):
            assert running.process.wait(PATIENCE) != 0
    assert len(lines) == MOST_LINES and "is down" in lines[0] and "keeps failing" in lines[-1]
    assert f"interface {sensor} came back with another link type" in running.output()
    assert alerted(engine) == {1}


def test_a_tun_device_gives_alerts_on_ipv4_and_ipv6(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    frames = http_attack(1) + http_attack(2, ipv6=True)
    bed.sensor_interface = "tun0"
    with tun_device(bed, "tun0") as tun, engine.listen(bed) as running:
        engine.wait_for(lambda stats: stats["running"])
        for frame in frames:
            tun.write(frame[ETHERNET_HEADER:])
        engine.wait_for_packets(len(frames))
        running.stop()
    assert alerted(engine) == {1, 2}


def test_a_link_type_that_cannot_be_decoded_is_refused_at_the_start(engine_class, bed, tmp_path):
    with tun_device(bed, "can0", ARPHRD_CAN):
        status, output = engine_class(tmp_path).attempt("can0", wrap=bed.wrap)
    assert status != 0
    assert f"interface can0 has link type {ARPHRD_CAN}; only Ethernet, raw IP, PPP" in output


@contextmanager
def capture_socket(pid):
    """A copy of the socket of one ring of an engine that this test started."""
    pidfd_getfd = 438
    name = re.search(r"socket:\[\d+]", Path(f"/proc/{pid}/maps").read_text())[0]
    (number,) = (fd for fd in Path(f"/proc/{pid}/fd").iterdir() if str(fd.readlink()) == name)
    process = os.pidfd_open(pid)
    copy = ctypes.CDLL(None, use_errno=True).syscall(pidfd_getfd, process, int(number.name), 0)
    os.close(process)
    if copy < 0:
        pytest.skip(f"cannot reach the engine's socket: {os.strerror(ctypes.get_errno())}")
    with socket.socket(fileno=copy) as packets:
        yield packets


def test_a_read_error_that_persists_is_counted_and_costs_no_cpu(engine_class, bed, tmp_path):
    """A send's timestamp stays in the socket's error queue, so that every poll reports an error."""
    so_timestamping, on_sending = 37, 0x2
    engine = engine_class(tmp_path)
    with engine.listen(bed) as running:
        engine.wait_for(lambda stats: stats["running"])
        with capture_socket(running.process.pid) as packets:
            packets.setsockopt(socket.SOL_SOCKET, so_timestamping, on_sending)
            packets.sendto(http_attack(9)[0], (bed.sensor_interface, 0))
        engine.wait_for(lambda stats: stats["link_errors"] > 3 * MOST_LINES)
        assert_idle(engine, running.process.pid)
        inspect(bed, engine, http_attack(1))
        lines = link_lines(running.stop())
    assert len(lines) == MOST_LINES and "cannot be read: " in lines[0]
    assert alerted(engine) == {1}
    if engine.name == "suricata":
        assert engine.counters()["capture"]["errors"] == engine.stats()["link_errors"]
