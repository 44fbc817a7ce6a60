"""Finds out which of eight workers gets which packet, with tests/threads/feed_placement.c."""

import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import count

from scap_traces.packets import UDP, Endpoint, fragment_frames, udp_datagram
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession

from .accounts import Accounts
from .paths import PROGRAMS
from .running import Running
from .traffic import interleave, tagged
from .wrappings import erspan, gre, ip_in_ip, ip_in_ipv6, plain, pppoe, vxlan

WORKERS = 8
# Enough that a kind's flows all fall to one worker only if it is steered by its outer header.
FLOWS_OF_A_KIND = 12
_idents = count(1)


class Placement:
    def __init__(self, running, accounts):
        self.running, self.accounts = running, accounts
        self.workers = defaultdict(list)  # by a frame's CRC, once it has stopped
        self.seen, self.lost = [], []  # by worker

    def read(self, path):
        for kind, worker, *numbers in map(str.split, path.read_text().splitlines()):
            if kind == "packet":
                self.workers[int(numbers[0])].append(int(worker))
            else:
                self.seen.append(int(numbers[0]))
                self.lost.append(int(numbers[1]))

    def workers_of(self, frames):
        return {worker for frame in frames for worker in self.workers[zlib.crc32(frame)]}

    def check_each_once(self, frames):
        got = {crc: len(workers) for crc, workers in self.workers.items() if workers}
        assert got == Counter(map(zlib.crc32, frames))
        assert (self.accounts.stats()["delivered"], sum(self.seen)) == (len(frames), len(frames))

    def check_flows(self, kinds):
        """Each flow was on one worker, and no kind of flow on only one."""
        for name, flows in kinds.items():
            places = [self.workers_of(flow) for flow in flows]
            assert all(len(workers) == 1 for workers in places), name
            assert len(set.union(*places)) > 1, name


@contextmanager
def placing(bed, directory, *options, build="plain", prefix=()):
    accounts, path = Accounts(directory), directory / "placement"
    options = [f"interface={bed.sensor_interface}", f"threads={WORKERS}", *options]
    program = [PROGRAMS / build / "feed_placement", ",".join([*accounts.options, *options]), path]
    with Running(bed.wrap([*prefix, *program]), directory, "ready\n") as running:
        placement = Placement(running, accounts)
        yield placement
        assert "ThreadSanitizer" not in running.stop()
    placement.read(path)


def ends(number, port, ipv6=False):
    client = f"2001:db8::1:{number + 1:x}" if ipv6 else f"198.18.{number >> 8}.{number & 255}"
    server = "2001:db8::2" if ipv6 else "198.19.0.1"
    return Endpoint.parse(client, port), Endpoint.parse(server, 7000)


def talk(number, port=20000, ipv6=False, reply=1500):
    session = TcpSession(*ends(number, port, ipv6))
    session.segment_size = 1200
    session.handshake()
    session.send(TO_SERVER, b"hello")
    session.send(TO_CLIENT, b"." * reply)
    session.close()
    return session.frames


def in_fragments(src, dst, protocol, payload, cuts):
    return fragment_frames(src, dst, protocol, payload, cuts, next(_idents) % 65536)


def fragmented_datagrams(number, port, ipv6, size=2000, cuts=(1200,)):
    frames = []
    client, server = ends(number, port, ipv6)
    for src, dst in ((client, server), (server, client)):
        datagram = udp_datagram(src, dst, b"." * size)
        frames += in_fragments(src.address, dst.address, UDP, datagram, cuts)
    return frames


def in_fragmented_tunnel(frames):
    """Only a first fragment shows the inner flow."""
    pieces = []
    for outer in map(vxlan(4789), frames):
        if len(outer) < 1000:
            pieces.append(outer)
        else:
            pieces += in_fragments(outer[26:30], outer[30:34], UDP, outer[34:], [512])
    return pieces


def kinds_of_flows():
    """Lists of flows by name. The nth IPv4 flow of each kind is between the same two hosts."""
    wraps = {
        "plain": plain,
        "vlan": lambda frame: tagged(frame, (0x8100, 5)),
        "qinq": lambda frame: tagged(frame, (0x88A8, 5), (0x8100, 6)),
        "pppoe": pppoe,
        "ip-in-ip": ip_in_ip,
        "ip-in-ipv6": ip_in_ipv6,
        "gre": gre(1),
        "erspan": erspan(1),
        "vxlan": vxlan(4789),
    }
    ports, numbers = count(20000), range(FLOWS_OF_A_KIND)
    kinds = {
        name: [list(map(wrap, talk(number, next(ports)))) for number in numbers]
        for name, wrap in wraps.items()
    }
    kinds["fragments"] = [fragmented_datagrams(n, next(ports), False) for n in numbers]
    kinds["fragmented tunnel"] = [in_fragmented_tunnel(talk(n, next(ports))) for n in numbers]
    kinds["fragments in a fragmented tunnel"] = [
        in_fragmented_tunnel(fragmented_datagrams(n, next(ports), False, 3000, [1200, 2400]))
        for n in numbers
    ]
    kinds["v6"] = [talk(number, next(ports), ipv6=True) for number in numbers]
    kinds["v6 fragments"] = [fragmented_datagrams(n, next(ports), True) for n in numbers]
    return kinds


def frames_of(kinds):
    """The flows of a kind take turns, so that several datagrams are under way at once."""
    return [frame for flows in kinds.values() for frame in interleave(flows)]


def check_balance(placement, kinds, balance):
    pairs = zip(*(flows for name, flows in kinds.items() if not name.startswith("v6")), strict=True)
    spreads = {len(placement.workers_of(interleave(flows))) for flows in pairs}
    assert spreads == {1} if balance == "hosts" else min(spreads) > 1
