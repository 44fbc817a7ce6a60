"""Interfaces and namespaces that change under a running capture."""

from kmod_links import details, ip, recreate_link, view, wait_for_taps
from library_traffic import exchange

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.sending import play


def test_capture_outlives_its_interface(guest, guest_bed, sensors):
    bed, name, sent = guest_bed, guest_bed.sensor_interface, []

    def works_again(times):
        log.wait_for_output("is up", times)
        wait_for_taps(bed, 2)
        assert "promiscuity 2" in details(bed)
        frames = exchange(times).frames
        play(bed, frames)
        sent.extend(frames)

    ip(bed, f"link set {name} down")
    watchers = sensors.both()
    log = watchers[1].running
    log.wait_for_output("is down")
    ip(bed, f"link set {name} up")
    works_again(1)

    ip(bed, f"link set {bed.replay_interface} down")  # which takes the carrier away
    log.wait_for_output("is down", 2)
    ip(bed, f"link set {bed.replay_interface} up")
    works_again(2)

    ip(bed, f"link delete {name}")
    log.wait_for_output("is gone")
    recreate_link(bed)
    works_again(3)

    with GuestBed(guest) as other:
        ip(other, f"link delete {name}")
        ip(bed, f"link set {name} netns {other.namespace}")
        log.wait_for_output("is gone", 2)
        ip(other, f"link set {name} up")
        assert "promiscuity 0" in details(other)
        play(bed, exchange(99).frames)
        ip(other, f"link set {name} netns {bed.namespace}")
    ip(bed, f"link set {name} up")
    works_again(4)
    for watcher in watchers:
        watcher.expect(sent)


def test_another_link_type_ends_the_capture_with_a_reason(guest_bed, sensors):
    name = guest_bed.sensor_interface
    streams, packets = sensors.both()
    guest_bed.run("modprobe", "tun")
    ip(guest_bed, f"link delete {name}", f"tuntap add {name} mode tun")
    reason = f"interface {name} came back with another link type"
    assert [error.message for error in streams.ended().errors] == [reason]
    assert packets.running.process.wait(PATIENCE) == 1
    assert reason in packets.running.output()
    assert "promiscuity 0" in details(guest_bed)


def test_a_deleted_namespace_goes_when_its_captures_have(guest, guest_bed, sensors):
    def links():
        return guest_bed.run("ip", "link", "show")

    outside = view(guest_bed, replay_interface="outer0", sensor_interface="outer0")
    with GuestBed(guest) as doomed:
        added = f"link add outer0 type veth peer name inner0 netns {doomed.namespace}"
        ip(guest_bed, added, "link set outer0 up")
        ip(doomed, "link set inner0 up")
        inner = sensors.both(bed=view(doomed, sensor_interface="inner0"))
    outer, frames = sensors.both(bed=outside), exchange().frames
    play(outside, frames)
    for watcher in inner:
        watcher.expect(frames)
    wait_until(lambda: "outer0" not in links(), PATIENCE, "the namespace to take its link along")
    outer[1].running.wait_for_output("is gone")
    for watcher in outer:
        watcher.expect(frames)


def test_nothing_is_left_after_kill_9(guest_bed, sensors):
    for left, watcher in zip((1, 0), sensors.both(), strict=True):
        assert f"promiscuity {left + 1}" in details(guest_bed)
        watcher.kill()
        wait_for_taps(guest_bed, left)
        assert f"promiscuity {left}" in details(guest_bed)
