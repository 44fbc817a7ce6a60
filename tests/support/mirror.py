"""A bed whose traffic comes from the kernel's own TCP/IP stack.

+- client -+        +------ server ------+        +---- sensor ----+
| client0 ==== veth ==== server0         |        |                |
|          |        |      | tc mirred   |        |                |
|          |        |    replay0 ======== veth ======= sensor0     |
+----------+        +--------------------+        +----------------+

Each box is a network namespace, and none has a route beyond its own link. A veth has TSO, GSO and
checksum offload from the start, and GRO is turned on, as it is on a card.

The mirror cannot loop: only server0 is copied, and the copies go to another link, whose far end
has no address and sends nothing.
"""

import json
import os
from contextlib import ExitStack, contextmanager

from scap_eval.bed import Bed
from scap_eval.rig.namespace import in_namespace, replay_socket

CLIENT_ADDRESSES = ("198.18.0.1", "2001:db8::1")
SERVER_ADDRESSES = ("198.18.0.2", "2001:db8::2")


class Host(Bed):
    def _add_link(self):
        """It begins without any."""

    def batch(self, tool, *commands):
        self.run(tool, "-batch", "-", text="\n".join(commands) + "\n")

    def configure(self, link, addresses):
        self.batch(
            "ip",
            f"address add {addresses[0]}/24 dev {link}",
            f"address add {addresses[1]}/64 dev {link} nodad",
            f"link set {link} addrgenmode none",
            f"link set {link} up",
        )
        self.run("ethtool", "-K", link, "gro", "on")

    def call(self, function):
        """The sockets and threads that the function makes belong to this host for good."""
        return in_namespace(self, function)


class Mirror:
    """A context manager. The sensor is an ordinary bed, whose replay end moves to the server.

    With segments, the mirror port cuts packets up and fills their checksums in, as a switch's
    would have them, and the sensor's GRO joins them again unless the engine turns it off.
    Without, the sensor sees what a hypervisor's does: TSO's packets, with unfinished checksums.
    """

    def __init__(self, sensor, segments):
        self.sensor, self.segments = sensor, segments
        self.client, self.server = Host(), Host()
        self.core = {max(os.sched_getaffinity(0))}

    def __enter__(self):
        port = self.sensor.replay_interface
        with ExitStack() as cleanup:
            cleanup.enter_context(self.client)
            cleanup.enter_context(self.server)
            peer = ("peer", "name", "server0", "netns", self.server.namespace)
            self.client.run("ip", "link", "add", "client0", "type", "veth", *peer)
            self.client.configure("client0", CLIENT_ADDRESSES)
            self.server.configure("server0", SERVER_ADDRESSES)
            self.sensor.run("ip", "link", "set", port, "netns", self.server.namespace)
            self.server.batch("ip", f"link set {port} addrgenmode none", f"link set {port} up")
            if self.segments:
                self.server.run("ethtool", "-K", port, "tx", "off")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @contextmanager
    def on_one_core(self):
        """Each core has its own receive queue, so two would reorder what is mirrored."""
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.core)
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)

    @contextmanager
    def mirroring(self):
        """Nothing reaches the sensor before or after this, so that its counters are exact."""
        copy = f"u32 match u32 0 0 action mirred egress mirror dev {self.sensor.replay_interface}"
        filters = [f"filter add dev server0 {way} {copy}" for way in ("ingress", "egress")]
        self.server.batch("tc", "qdisc add dev server0 clsact", *filters)
        with self.on_one_core():
            yield
        self.server.run("tc", "qdisc", "delete", "dev", "server0", "clsact")

    def inject(self, frame):
        """Sends a frame to the sensor alone."""
        with self.on_one_core(), replay_socket(self.server) as link:
            link.send(frame)

    def received(self):
        """The sensor interface's own count of frames, before GRO."""
        port = counters(self.server, self.sensor.replay_interface)
        assert port["tx"]["dropped"] == 0, "the mirror has lost frames"
        assert port["rx"]["packets"] == 0, "the sensor has sent frames"
        return counters(self.sensor, self.sensor.sensor_interface)["rx"]["packets"]

    def has_gro(self):
        features = self.sensor.run("ethtool", "-k", self.sensor.sensor_interface)
        return "generic-receive-offload: on" in features


def counters(bed, link):
    return json.loads(bed.run("ip", "-json", "-stats", "link", "show", link))[0]["stats64"]
