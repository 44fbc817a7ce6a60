"""The module finds the flows of user space inside link headers and tunnels."""

from support.traffic import play
from support.wrappings import WRAPPINGS, conversations, downloads

# The DAQ's test client has no configuration that could name ports.
USUAL = [w for w in WRAPPINGS if not w.needs_setting and "vlan-in-header" not in w.name]


def test_the_module_cuts_each_wrapped_connection(guest_bed, sensors):
    starts, rests = downloads(USUAL, size=48 << 10)
    sensor = sensors.packets("cutoff=8K")
    play(guest_bed, starts, mbps=50)
    before = sensor.wait_for_packets(len(starts))["kernel_dropped"]
    play(guest_bed, rests)
    stats = sensor.wait_for_packets(len(starts) + len(rests))
    assert (stats["flows"], stats["kernel_dropped"] - before) == (len(USUAL), len(rests))


def test_the_module_reassembles_them_as_the_library_does(guest_bed, sensors):
    wrappings = [w for w in WRAPPINGS if w.name != "erspan-2-unsequenced"]
    frames = conversations(wrappings, reply=3000)
    sensor = sensors.streams()
    play(guest_bed, frames, mbps=50)
    sensor.expect(frames)
