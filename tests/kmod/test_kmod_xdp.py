"""The library on a mirror port with XDP, on this machine's kernel and in the guests."""

import pytest
from kmod_links import details
from kmod_sensors import IN_ORDER, Sensors
from library_api import Status, call
from library_dump import Dump
from library_traffic import exchange

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.guest.fixtures import BPF_KERNELS
from support.sending import keep_frames_for_xdp, play
from support.traffic import MIB

NO_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


@pytest.fixture(params=["host", *BPF_KERNELS])
def port(request, guest_of):
    if request.param == "host":
        yield request.getfixturevalue("host_bed")
    else:
        with GuestBed(guest_of(request.param)) as bed:
            yield bed


@pytest.fixture
def sensors(port, tmp_path):
    keep_frames_for_xdp(port)
    with Sensors(port, tmp_path) as entered:
        yield entered


@pytest.mark.parametrize("status", [Status.FIN, Status.RST], ids=["fin", "rst"])
def test_a_tail_is_dropped_in_the_driver_and_its_stream_still_counts_it(
    port, sensors, tmp_path, status
):
    session, cutoff = exchange(down=MIB, close=status == Status.FIN), call("cutoff", 8000)
    if status == Status.RST:
        session.reset()
    frames = session.frames
    sensor = sensors.streams(cutoff, backend="xdp-mirror:")
    witness = sensors.packets(IN_ORDER, backend="afpacket")
    play(port, frames[:40])
    sensor.wait_for_packets(40)
    play(port, frames[40:], mbps=50)
    capture, expected = sensor.expect(frames), Dump("plain", tmp_path).read(frames, cutoff)
    assert (capture.stats.backend, capture.server.end.status) == ("xdp", status)
    for name in ("pkts_captured", "pkts_discarded", "bytes_captured", "bytes_discarded"):
        assert getattr(capture.server.end, name) == getattr(expected.server.end, name)
    assert capture.stats.pkts_kernel >= MIB // session.segment_size - 40
    assert len(witness.stop()) < 50
    assert "xdp" not in details(port)


@pytest.mark.parametrize(("backend", "more"), [("afpacket", ""), ("xdp", ",+net_admin")])
def test_the_verifier_needs_no_more_than_the_documented_rights(port, sensors, backend, more):
    """It is much stricter with a loader that lacks CAP_PERFMON, and differs between kernels."""
    rights = ["setpriv", f"--bounding-set=-all,+dac_read_search,+net_raw,+bpf{more}"]
    sensor = sensors.packets("cutoff=8K", "mirror=yes", backend=backend, prefix=rights)
    frames = exchange(down=MIB // 4).frames
    play(port, frames[:40])
    sensor.wait_for_packets(40)
    play(port, frames[40:], mbps=50)
    assert sensor.wait_for_packets(len(frames))["kernel_dropped"] > len(frames) - 60


def test_refusals_say_why(port, sensors, tmp_path):
    def refusal(backend, **settings):
        device = f"{backend}:{port.sensor_interface}"
        (error,) = Dump("plain", tmp_path).attempt(device, wrap=port.wrap, **settings).errors
        return error.message

    assert "is a mirror port, write xdp-mirror:sensor0" in refusal("xdp")
    assert "it needs CAP_BPF and CAP_NET_ADMIN" in refusal("xdp-mirror", prefix=NO_BPF)
    first = sensors.streams(backend="xdp-mirror:")
    assert "another XDP program is attached" in refusal("xdp-mirror")
    assert "prog/xdp" in details(port)
    first.kill()
    wait_until(lambda: "xdp" not in details(port), PATIENCE, "the program to be detached")
