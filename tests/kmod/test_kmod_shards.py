"""A ring for each of eight workers on the guest's kernel, from the module and from eBPF."""

import pytest

from support.guest.fixtures import NEEDS_BTF
from support.placement import WORKERS, check_balance, frames_of, kinds_of_flows, placing, talk
from support.sending import play
from support.traffic import KIB, interleave, tagged, window_acks

# A dry run keeps every packet as it is, even if an emulated worker falls behind.
SETTINGS = ["dry-run", "memory=128M"]
# Without CAP_PERFMON the verifier is at its strictest.
LEAST_RIGHTS = ["setpriv", "--bounding-set=-all,+dac_override,+net_raw,+bpf"]
BACKENDS = ["kmod", pytest.param("afpacket", marks=NEEDS_BTF)]


@pytest.mark.parametrize("balance", ["hosts", "flows"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_flow_goes_through_one_ring_to_one_worker(guest_bed, tmp_path, backend, balance):
    kinds = kinds_of_flows()
    frames = frames_of(kinds)
    options = [*SETTINGS, f"backend={backend}", f"balance={balance}"]
    with placing(guest_bed, tmp_path, *options, prefix=LEAST_RIGHTS) as placement:
        play(guest_bed, frames)
        placement.accounts.wait_for_packets(len(frames))
    assert f"{WORKERS} workers, 128 MiB of which 32 are the rings" in placement.running.output()
    placement.check_each_once(frames)
    placement.check_flows(kinds)
    check_balance(placement, kinds, balance)


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_is_cut_or_filtered_before_the_rings_adds_up(guest_bed, tmp_path, backend):
    flows = [talk(number, reply=96 * KIB) for number in range(16)]
    rejected = interleave(talk(number, port=9) for number in range(100, 110))
    starts, rests = interleave(f[:40] for f in flows), interleave(f[40:] for f in flows)
    options = ["memory=128M", f"backend={backend}", "cutoff=8K", "bpf-filter=not port 9"]
    with placing(guest_bed, tmp_path, *options) as placement:
        play(guest_bed, starts + rejected)
        before = placement.accounts.wait_for_packets(len(starts + rejected))
        play(guest_bed, rests)
        stats = placement.accounts.wait_for_packets(len(starts + rejected + rests))
    in_kernel = stats["kernel_dropped"] - before["kernel_dropped"]
    assert in_kernel >= len(rests) - len(flows) * (8 + window_acks(96 * KIB))
    assert stats["filtered_by"]["bpf"] == len(rejected)
    assert sum(placement.seen) == stats["seen"]


def test_with_too_little_memory_the_workers_share_a_ring(guest_bed, tmp_path):
    kinds = {"plain": [talk(number) for number in range(30)]}
    with placing(guest_bed, tmp_path, "dry-run", "backend=kmod", "memory=16M") as placement:
        play(guest_bed, frames_of(kinds))
        placement.accounts.wait_for_packets(len(frames_of(kinds)))
    assert "8 workers share one ring" in placement.running.output()
    placement.check_flows(kinds)


@pytest.mark.parametrize("reorders", [pytest.param("on", marks=NEEDS_BTF), "off"])
def test_flows_are_spread_on_a_vlan_device_that_keeps_its_tags_too(guest_bed, tmp_path, reorders):
    flows = [[tagged(frame, (0x8100, 5)) for frame in talk(number)] for number in range(30)]
    device = ["link", guest_bed.sensor_interface, "name", "vlan5", "type", "vlan", "id", "5"]
    guest_bed.run("ip", "link", "add", *device, "reorder_hdr", reorders)
    guest_bed.run("ip", "link", "set", "vlan5", "arp", "off", "up")
    guest_bed.sensor_interface = "vlan5"
    with placing(guest_bed, tmp_path, *SETTINGS, "backend=afpacket") as placement:
        play(guest_bed, interleave(flows))
        placement.accounts.wait_for_packets(len(interleave(flows)))
    assert sum(map(bool, placement.seen)) > 1
    assert ("share one ring" in placement.running.output()) == (reorders == "off")
