"""Each kernel path finds the flows of user space inside link headers and tunnels."""

import subprocess
import time

import pytest
from kmod_links import framed, ip, offload, view

from support.accounts import ON_DEBUG_KERNEL, PATIENCE
from support.guest.fixtures import NEEDS_BTF
from support.paths import PROGRAMS
from support.sending import keep_frames_for_xdp, play
from support.wrappings import (
    BOTH,
    DEVICES,
    FOR_NO_STACK,
    ONLY_AS_SNORT_READS,
    WRAPPINGS,
    Wrapping,
    conversations,
    downloads,
    plain,
)

# The DAQ's test client has no configuration that could name ports.
USUAL = [w for w in WRAPPINGS if not w.needs_setting and "vlan-in-header" not in w.name]
HEARTBEAT_SECONDS = 5
WITH_EBPF = [pytest.param(name, marks=NEEDS_BTF) for name in ("afpacket", "xdp")]


def assert_cut_in_the_kernel(sensor, send, wrappings):
    starts, rests = downloads(wrappings, size=48 << 10)
    began = time.monotonic()
    send(starts)
    before = sensor.wait_for_packets(len(starts))["kernel_dropped"]
    send(rests)
    stats = sensor.wait_for_packets(len(starts) + len(rests))
    # On a debugging kernel this takes so long that bare ACKs pass as heartbeats.
    is_late = ON_DEBUG_KERNEL and time.monotonic() - began >= HEARTBEAT_SECONDS
    cut = [frame for frame in rests if not is_late or b"." * 32 in frame]
    assert stats["flows"] == len(wrappings)
    assert len(cut) <= stats["kernel_dropped"] - before <= len(rests)


@pytest.mark.parametrize("backend", ["kmod", *WITH_EBPF])
def test_each_wrapped_connection_is_cut(backend, guest_bed, sensors):
    """The eBPF programs must also pass the verifier of the guest's kernel."""
    if backend == "xdp":
        keep_frames_for_xdp(guest_bed)
        offload(guest_bed, guest_bed.sensor_interface, rxvlan=False)
        offload(guest_bed, guest_bed.replay_interface, txvlan=False)
    sensor = sensors.packets("cutoff=8K", "mirror=yes", backend=backend, memory=64 << 20)
    assert_cut_in_the_kernel(sensor, lambda frames: play(guest_bed, frames, mbps=50), USUAL)


def test_the_module_reassembles_them_as_the_library_does(guest_bed, sensors):
    wrappings = [w for w in WRAPPINGS if w.name not in ONLY_AS_SNORT_READS]
    frames = conversations(wrappings, reply=3000)
    sensor = sensors.streams()
    play(guest_bed, frames, mbps=50)
    sensor.expect(frames)


@pytest.mark.parametrize("kind", ["cisco-hdlc", pytest.param("ppp", marks=pytest.mark.full)])
def test_the_module_captures_a_device_of_another_type(kind, guest_bed, sensors):
    hardware, wrap = DEVICES[kind]
    writer = guest_bed.wrap([PROGRAMS / "kmod/tun_writer", "wan0", str(hardware)])

    def send(frames):
        packets = framed(FOR_NO_STACK + wrap(frame) for frame in frames)
        subprocess.run(writer, input=packets, check=True, timeout=PATIENCE)

    guest_bed.run("modprobe", "tun")
    ip(guest_bed, "tuntap add wan0 mode tun")
    send([])
    ip(guest_bed, "link set wan0 up")
    sensor = sensors.packets("cutoff=8K", bed=view(guest_bed, sensor_interface="wan0"))
    assert_cut_in_the_kernel(sensor, send, [Wrapping("", BOTH, plain)])
