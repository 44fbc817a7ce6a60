"""The sealed test bed.

+------------- network namespace scap-eval-PID-RANDOM -------------+
|  tcpreplay -> replay0 ======== veth ======== sensor0 -> engine   |
+------------- no address, no route, no other link ----------------+
"""

import os
import secrets
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .errors import EvalError
from .rig.process import Process, require_tool, signals_held, unwind_on_signals
from .trace import DEFAULT_MTU

IPV6_SWITCH = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
TOOL_TIMEOUT = 30


def require_bed() -> None:
    """Fails with the remedy if this machine cannot replay."""
    if os.geteuid() != 0:
        raise EvalError("the test bed needs root to make a network namespace; run this with sudo")
    for tool in ("ip", "ethtool", "tcpreplay"):
        require_tool(tool)


class Bed:
    """A context manager. Leaving it ends what was spawned in it and deletes the namespace."""

    replay_interface = "replay0"
    sensor_interface = "sensor0"
    tool_timeout: float = TOOL_TIMEOUT

    def __init__(self, mtu: int = DEFAULT_MTU) -> None:
        self.mtu = mtu
        self.namespace = f"scap-eval-{os.getpid()}-{secrets.token_hex(4)}"
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        require_bed()
        try:
            self._cleanup.enter_context(unwind_on_signals())
            with signals_held():
                self._add_namespace()
            self._add_link()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with signals_held():
            self._cleanup.close()

    def wrap(self, command: Sequence[str]) -> list[str]:
        """The command line that runs a command inside the bed."""
        return [require_tool("ip"), "netns", "exec", self.namespace, *command]

    def run(self, tool: str, *arguments: str, text: str = "") -> str:
        """Runs a short command inside the bed, with text as its input, and returns its output."""
        return _run(self.wrap([require_tool(tool), *arguments]), text, self.tool_timeout)

    def spawn(
        self, command: Sequence[str], log: Path, core: int, cwd: Path | None = None
    ) -> Process:
        return self._cleanup.enter_context(Process(self.wrap(command), log, core, cwd))

    def add_pair(self, *ends: str) -> None:
        """The second end has a card's usual offloads, of which a veth lacks only GRO.

        Replayed frames still arrive as they are: a veth merges nothing while its peer has TSO,
        unless it has an XDP program.
        """
        links = [f"link add {ends[0]} type veth peer name {ends[1]}"]
        links += [f"link set {end} mtu {self.mtu} arp off up" for end in ends]
        self.run("ip", "-batch", "-", text="\n".join(links) + "\n")
        self.run("ethtool", "-K", ends[1], "gro", "on")

    def steer_to(self, core: int) -> None:
        """Moves the receive softirq from the sender's core to this one, with RPS."""
        path = f"/sys/class/net/{self.sensor_interface}/queues/rx-0/rps_cpus"
        self.run("tee", path, text=f"{1 << core % 32:x}" + ",00000000" * (core // 32))

    def _add_namespace(self) -> None:
        ip = require_tool("ip")
        try:
            _run([ip, "netns", "add", self.namespace])
        except EvalError as error:
            remedy = "the test bed needs CAP_SYS_ADMIN and CAP_NET_ADMIN (docker run --privileged)"
            raise EvalError(f"{error}; {remedy}") from error
        self._cleanup.callback(_run, [ip, "netns", "delete", self.namespace])

    def _add_link(self) -> None:
        # Before the link exists, or it would announce itself.
        if IPV6_SWITCH.exists():
            self.run("tee", str(IPV6_SWITCH), text="1")
        self.add_pair(self.replay_interface, self.sensor_interface)


def _run(command: Sequence[str], text: str = "", timeout: float = TOOL_TIMEOUT) -> str:
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise EvalError(f"'{' '.join(command)}' did not end in {timeout} s") from error
    if done.returncode != 0:
        raise EvalError(f"'{' '.join(command)}' failed: {done.stderr.strip()}")
    return done.stdout
