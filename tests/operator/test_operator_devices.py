"""Devices that are not Ethernet, and names that are not those of a device."""

import fcntl
import struct

import pytest
from operator_sensor import watching
from operator_traffic import alerted, attack, rule

from scap_eval.rig.namespace import in_namespace
from support.wrappings import BOTH, DEVICES, FOR_NO_STACK, Wrapping, downloads, plain

TUNSETIFF, TUNSETLINK, IFF_TUN = 0x400454CA, 0x400454CD, 0x1


@pytest.mark.parametrize("kind", DEVICES)
def test_a_device_of_another_type_is_captured_and_cut(engine_class, kind, bed, tmp_path):
    """A tun device can pose as any hardware."""
    engine, (hardware, wrap) = engine_class(tmp_path), DEVICES[kind]
    starts, rests = downloads([Wrapping("", BOTH, plain), Wrapping("", BOTH, plain, ipv6=True)])
    with in_namespace(bed, lambda: open("/dev/net/tun", "r+b", buffering=0)) as tun:
        fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"wan0", IFF_TUN))
        fcntl.ioctl(tun, TUNSETLINK, hardware)
        bed.run("ip", "link", "set", "wan0", "up")
        bed.sensor_interface = "wan0"

        def send(frame):
            tun.write(FOR_NO_STACK + wrap(frame))

        with watching(bed, engine, "threads=1", "cutoff=8K", send=send) as sensor:
            before = sensor.feed(starts)["kernel_dropped"]
            passed = len(rests) - (sensor.feed(rests)["kernel_dropped"] - before)
    # One ACK of each moves its window on, and after a pause another is its heartbeat.
    assert 2 <= passed <= 4
    assert alerted(engine) == {0, 1}


@pytest.mark.parametrize("label", ["sensor0:1", "sensor0:web"])
def test_the_label_of_an_address_stands_for_its_interface(engine_class, label, bed, tmp_path):
    engine = engine_class(tmp_path, rule())
    bed.run("ip", "address", "add", "198.18.254.1/32", "dev", "sensor0", "label", label)
    bed.sensor_interface = label
    with watching(bed, engine, "threads=1") as sensor:
        sensor.feed(attack(1))
    assert alerted(engine) == {1}


def test_any_is_refused_with_the_way_to_capture_several(engine_class, bed, tmp_path):
    status, output = engine_class(tmp_path).attempt("any", wrap=bed.wrap)
    assert status != 0 and "no such interface" not in output
    assert '"any" is libpcap\'s name for all interfaces' in output and "eth0:eth1" in output
