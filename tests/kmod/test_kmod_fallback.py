"""What a capture does when the module is absent, or cannot take it."""

from kmod_probe import PARAMETERS
from kmod_sensors import IN_ORDER
from library_api import call
from library_traffic import exchange

from support.sending import play
from support.traffic import MIB, interleave

# Each term takes several instructions, and none can be optimized away.
LONG_FILTER = "tcp port 25 and " + "+".join(f"ether[{n % 50}]" for n in range(1500)) + " != 0"


def capture_on_auto(sensors, backend):
    """Returns what the feed logged."""
    streams, packets = sensors.streams(backend=""), sensors.packets(IN_ORDER, backend="auto")
    frames = exchange().frames
    play(sensors.bed, frames)
    assert streams.expect(frames).stats.backend == backend
    packets.expect(frames)
    assert packets.client.stats()["backend"] == backend
    return packets.running.output()


def test_auto_takes_the_module(sensors):
    assert "AF_PACKET" not in capture_on_auto(sensors, "kmod")


def test_without_the_module_only_auto_carries_on(guest, sensors):
    guest.unload()
    assert "using AF_PACKET (the module is not loaded)" in capture_on_auto(sensors, "afpacket")
    for kind in ("streams", "packets"):
        assert 'load the module with "modprobe streamcap"' in sensors.refusal(kind)


def test_over_the_memory_limit_only_auto_carries_on(guest, sensors, memory_limit):
    memory_limit(2 * MIB)
    assert "would exceed the module's memory limit" in capture_on_auto(sensors, "afpacket")
    for kind in ("streams", "packets"):
        assert f"ask for less memory, or raise {PARAMETERS}/memory_limit" in sensors.refusal(kind)
    assert guest.memory_used() == 0


def test_a_filter_that_is_too_long_runs_in_user_space(guest_bed, sensors):
    mail, web = exchange(1, port=25).frames, exchange(2, port=80).frames
    streams = sensors.streams(call("filter", LONG_FILTER), backend="")
    packets = sensors.start("packets", LONG_FILTER)
    play(guest_bed, interleave([mail, web]))
    assert streams.expect(mail, len(web)).stats.backend == "afpacket"
    packets.expect(mail, len(web))
    assert packets.client.stats()["backend"] == "kmod"
    warning = "16384 steps; the filter and the priorities apply in user space only"
    assert warning in packets.running.output()
