"""A real engine in a guest. Nothing here depends on how fast the guest is."""

import re
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from scap_eval.engines.engine import STATS_FILE
from scap_eval.errors import EvalError
from scap_eval.formats.ledger import read_stats
from scap_eval.rig.process import wait_until
from scap_eval.sensor import DRAIN_TIMEOUT, Sensor
from support.running import waits_for_work
from support.sending import play
from support.traffic import download

LAST_WORDS, LAST_SID = "END OF THE REPLAY", 999_999_999
LAST_RULE = (
    f'alert tcp any any -> any any (msg:"{LAST_WORDS}"; content:"{LAST_WORDS}"; sid:{LAST_SID};)\n'
)


class GuestSensor(Sensor):
    def __init__(self, engine, bed, directory):
        directory.mkdir()
        rule = directory / "last.rules"
        rule.write_text(LAST_RULE)
        super().__init__(replace(engine, rules=[*engine.rules, rule]), bed, directory)
        self.bed, self.guest = bed, bed.guest

    @property
    def pid(self):
        return self.guest.pid_of(self.process.pid)

    def finish(self, packets):
        """Lets the engine work through a replay of so many packets, and stops it."""
        if self.engine.capture == "scap":
            wait_until(lambda: self._has_taken(packets), DRAIN_TIMEOUT, f"{self.engine} to drain")
        else:
            self._flush_ring()
        outcome = self.stop()
        return replace(outcome, alerts=[a for a in outcome.alerts if a.sid != LAST_SID])

    @contextmanager
    def worker_held(self):
        """Freezes the packet thread, and no other, in a wait for packets, where it has no lock."""
        group = f"/sys/fs/cgroup/held-{self.pid}"
        names = self.guest.shell(f"grep -H . /proc/{self.pid}/task/*/comm")
        (thread,) = re.findall(r"(\d+)/comm:W#", names) or [self.pid]
        self.guest.shell(
            f"mkdir {group}; cd {group}; echo threaded >cgroup.type; echo {thread} >cgroup.threads"
        )

        def freezes_asleep():
            before, after = self.guest.shell(
                f"cd {group}; echo 0 >cgroup.freeze; sleep 0.05\n"
                f"cat /proc/{thread}/syscall; echo 1 >cgroup.freeze\n"
                "until grep -q 'frozen 1' cgroup.events; do sleep 0.05; done\n"
                f"cat /proc/{thread}/syscall"
            ).splitlines()
            return before == after and waits_for_work(before)

        try:
            wait_until(freezes_asleep, DRAIN_TIMEOUT, "the worker to wait for packets")
            yield
        finally:
            self.guest.shell(f"echo {thread} >{group}/../cgroup.threads; rmdir {group}")

    def _has_taken(self, packets):
        try:
            stats = read_stats(self.directory / STATS_FILE)
        except EvalError:
            return False  # being replaced
        return stats["seen"] >= packets and not stats["queued"]

    def _flush_ring(self):
        """Stock capture is first in, first out: it is done when it alerts on what came last."""
        log = self.directory / ("eve.json" if self.engine.name == "suricata" else "alert")
        numbers = count()

        def has_alerted():
            play(self.bed, download(next(numbers), 10, LAST_WORDS.encode()))
            return LAST_WORDS.encode() in log.read_bytes()

        wait_until(has_alerted, DRAIN_TIMEOUT, f"{self.engine} to empty its ring")

    def _has_settled(self):
        # Snort announces itself before it captures.
        if self.engine.capture == "scap":
            stats = self.directory / STATS_FILE
            return stats.exists() and stats.stat().st_size > 0
        sockets = self.bed.run("cat", "/proc/net/packet").splitlines()[1:]
        hooked = any(line.split()[3] == "0003" and line.split()[5] == "1" for line in sockets)
        return hooked and "socket:[" in self.guest.read(f"/proc/{self.pid}/maps")
