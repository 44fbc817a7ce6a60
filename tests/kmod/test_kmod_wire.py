"""Frames as the kernel really holds them: on two CPUs, without their tags, on odd devices."""

import subprocess

import pytest
from kmod_links import framed, ip, offload, send_from_two_cpus, view
from kmod_sensors import IN_ORDER
from library_api import call
from library_traffic import exchange, noise, tcp, udp

from scap_traces.packets import ACK
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.paths import PROGRAMS
from support.sending import play
from support.traffic import MIB, interleave, tagged

DOT1Q, DOT1AD = 0x8100, 0x88A8
ETHERNET_HEADER = 14


def mixture(first=1, **settings):
    numbers = range(first, first + 6)
    return interleave(exchange(n, ipv6=n % 2 == 0, **settings).frames for n in numbers)


def make_room_for_tags(bed):
    ip(bed, *(f"link set {end} mtu 1600" for end in (bed.replay_interface, bed.sensor_interface)))


def test_a_flows_directions_meet_from_two_cpus(guest_bed, sensors, tmp_path):
    sessions = [tcp(number) for number in range(1, 41)]
    opening = [frame for session in sessions for frame in session.frames]
    ways = []
    for way in (TO_SERVER, TO_CLIENT):
        for number, session in enumerate(sessions):
            del session.frames[:]
            for part in range(50):
                session.segment(way, ACK, noise(200, f"{way} {number} {part}"), acked=0)
        ways.append(interleave(session.frames for session in sessions))
    streams = sensors.streams(call("workers", 3), memory=64 * MIB)
    packets = sensors.packets(IN_ORDER)
    play(guest_bed, opening)
    streams.wait_for("creation", 2 * len(sessions))
    send_from_two_cpus(guest_bed, tmp_path, ways, pps=2000)
    frames = opening + ways[0] + ways[1]
    assert len({stream.end.worker for stream in streams.expect(frames).streams}) > 1
    packets.wait_for_packets(len(frames))
    delivered = packets.stop()
    assert len(delivered) == len(frames)
    for sent, members in zip(ways, map(set, ways), strict=True):
        assert [frame for frame in delivered if frame in members] == sent
    assert delivered not in (frames, opening + ways[1] + ways[0]), "the senders did not overlap"


@pytest.mark.parametrize("tags", [[(DOT1Q, 5)], [(DOT1AD, 7), (DOT1Q, 5)]], ids=["vlan", "qinq"])
def test_stripped_tags_are_put_back_both_ways(guest_bed, sensors, tags):
    sender = view(guest_bed, sensor_interface=guest_bed.replay_interface)
    lower = guest_bed.replay_interface
    for end in (lower, guest_bed.sensor_interface):
        offload(guest_bed, end, rxvlan=True, txvlan=True)
    make_room_for_tags(guest_bed)
    for protocol, number in tags:
        name, standard = f"vlan{number}", "802.1ad" if protocol == DOT1AD else "802.1q"
        added = f"link add link {lower} name {name} type vlan proto {standard} id {number}"
        ip(guest_bed, added, f"link set {name} up")
        lower = name
    watchers = sensors.both() + sensors.both(bed=sender)
    frames = mixture()
    play(view(guest_bed, replay_interface=lower), frames)
    for watcher in watchers:
        watcher.expect([tagged(frame, *tags) for frame in frames])


def test_filters_see_a_stripped_tag_only_if_they_name_one(guest_bed, sensors):
    def flow(number, port, *tags):
        return [tagged(frame, *tags) for frame in exchange(number, port=port).frames]

    flows = [flow(1, 25, (DOT1Q, 5)), flow(2, 25, (DOT1Q, 6)), flow(3, 25)]
    flows += [flow(4, 80, (DOT1Q, 5)), flow(5, 25, (DOT1AD, 7), (DOT1Q, 5))]
    wanted = {
        "tcp port 25": flows[:3],
        "vlan 5 and tcp port 25": flows[:1],
        "vlan 7 and vlan 5 and tcp port 25": flows[4:],
    }
    make_room_for_tags(guest_bed)
    watchers = {expression: sensors.both(expression) for expression in wanted}
    frames = interleave(flows)
    play(guest_bed, frames)
    for expression, kept in wanted.items():
        for watcher in watchers[expression]:
            watcher.expect(interleave(kept), len(frames) - len(interleave(kept)))


def test_a_filter_reads_far_into_a_scattered_frame(guest_bed, sensors):
    def datagram(number, mark):
        session = udp(number)
        session.send(TO_SERVER, b"." * 900 + mark + b"." * 100)
        return tagged(session.frames[0], (DOT1Q, 5))

    # Alternately, so that what one frame leaves in the module's buffer would mislead the next.
    frames = [datagram(number, b"YN"[number % 2 :][:1]) for number in range(2, 22)]
    watchers = sensors.both(f"udp[908] = {ord('Y')}")
    play(guest_bed, frames)
    for watcher in watchers:
        watcher.expect(frames[::2], 10)


def test_loopback_shows_each_packet_once(guest_bed, sensors):
    loopback = view(guest_bed, replay_interface="lo", sensor_interface="lo")
    ip(guest_bed, "link set lo up")
    watchers, frames = sensors.both(bed=loopback), mixture()
    play(loopback, frames)
    for watcher in watchers:
        watcher.expect(frames)


def test_a_tun_device_gives_raw_ip(guest_bed, sensors):
    guest_bed.run("modprobe", "tun")
    ip(guest_bed, "tuntap add tun0 mode tun", "link set tun0 up")
    streams, packets = sensors.both(bed=view(guest_bed, sensor_interface="tun0"))
    frames = mixture()
    raw = [frame[ETHERNET_HEADER:] for frame in frames]
    writer = guest_bed.wrap([PROGRAMS / "kmod/tun_writer", "tun0"])
    subprocess.run(writer, input=framed(raw), check=True, timeout=PATIENCE)
    streams.expect(frames)
    packets.wait_for_packets(len(raw))
    # The DAQ module adds an Ethernet header, with no addresses.
    assert packets.stop() == [bytes(12) + frame[12:] for frame in frames]


def test_one_name_in_two_namespaces_is_two_interfaces(guest, guest_bed, sensors):
    with GuestBed(guest) as other:
        sides = [(guest_bed, mixture(1)), (other, mixture(11))]
        watchers = [sensors.both(bed=bed) for bed, _ in sides]
        for bed, frames in sides:
            play(bed, frames)
        for pair, (_, frames) in zip(watchers, sides, strict=True):
            for watcher in pair:
                watcher.expect(frames)
