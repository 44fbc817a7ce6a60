"""What dashboards read, during an overload and after it."""

import csv
import json
import re
import signal
import socket
from contextlib import contextmanager

import pytest
from operator_sensor import inspect

from scap_eval.rig.process import wait_until
from scap_traces import crafted
from support.accounts import PATIENCE
from support.backlog import bulk, pile_up
from support.engines import Snort, Suricata, snort_totals
from support.paths import ROOT, SURICATA_YAML
from support.running import worker_held
from support.sending import play
from support.traffic import MIB, download

FILTER = ["not", "port", "25"]
OPTIONS = ["threads=1", "memory=4M", "spool-size=4M", "drain-time=0"]
SLOW_PACKETS = 600
MAIL = download(1, 10, port=25)
CALM = download(2, 10) + MAIL


def slow_engine(engine_class, directory):
    engine = engine_class(directory, (ROOT / f"rules/{engine_class.name}-slow.rules").read_text())
    engine.arguments += crafted.SURICATA_ARGUMENTS * (engine_class is Suricata)
    return engine


class Overload:
    """Keeps an engine busy with slow packets, behind which others are shed."""

    def __init__(self, bed, engine, running):
        self.bed, self.engine, self.running = bed, engine, running
        self.sent = 0

    def calm(self):
        self.engine.wait_for(lambda stats: stats["running"])
        inspect(self.bed, self.engine, CALM[:1])
        inspect(self.bed, self.engine, CALM[1:])
        self.sent += len(CALM)

    def begin(self, cost_ms):
        payload = crafted.slow_payload(self.engine.name, cost_ms)
        frames = crafted.datagrams(payload, SLOW_PACKETS).frames + bulk(12 * MIB)
        pid = self.running.process.pid
        with worker_held(pid):
            stats = pile_up(self.bed, self.engine, frames, pid, earlier=self.sent)
        self.sent += len(frames)
        return stats

    def overflow_the_ring(self):
        frames = bulk(2 * MIB, first=2000)
        self.running.suspend()
        play(self.bed, frames)
        self.running.send(signal.SIGCONT)
        self.sent += len(frames)
        stats = self.engine.wait_for(lambda stats: stats["seen"] >= self.sent)
        assert stats["seen"] == self.sent and stats["shed"] > 1000 and stats["lost"] > 100


@contextmanager
def command_socket(path):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        wait_until(lambda: connection.connect_ex(str(path)) == 0, PATIENCE, "the command socket")
        replies = connection.makefile()

        def ask(**request):
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(replies.readline()).get("message")

        ask(version="0.2")
        yield ask


def test_suricatas_packets_include_drops_and_shedding_is_a_drop(bed, open_dir):
    """In iface-stat, EVE with its deltas, stats.log and the closing line."""
    engine = slow_engine(Suricata, open_dir)
    settings = ["unix-command.enabled=yes", f"unix-command.filename={open_dir}/commands"]
    settings += ["stats.interval=1"]
    config = open_dir / "suricata.yaml"
    config.write_text(SURICATA_YAML.read_text().replace("deltas: no ", "deltas: yes "))
    arguments = ["-c", config, *(word for setting in settings for word in ("--set", setting))]
    with (
        engine.listen(bed, *arguments, *FILTER, options=OPTIONS) as running,
        command_socket(open_dir / "commands") as ask,
    ):

        def totals():
            stats = engine.stats()
            return overload.sent - len(MAIL), stats["shed"] + stats["lost"]

        def agrees():
            """It would not, until the backlog is gone, if it were not live."""
            reply = ask(command="iface-stat", arguments={"iface": bed.sensor_interface})
            return (reply["pkts"], reply["drop"]) == totals()

        overload = Overload(bed, engine, running)
        overload.calm()
        wait_until(agrees, PATIENCE, "iface-stat to show the calm")
        assert totals()[1] == 0
        overload.begin(cost_ms=60)
        wait_until(agrees, PATIENCE, "iface-stat to show the backlog")
        wait_until(
            lambda: ask(command="dump-counters")["capture"]["scap"]["queued"] > SLOW_PACKETS / 2,
            PATIENCE,
            "dump-counters to show the backlog",
        )
        overload.overflow_the_ring()
        wait_until(agrees, PATIENCE, "iface-stat to show the drops")
        output = running.stop()
    packets, drops = totals()
    history = [event["stats"]["capture"] for event in engine.events("stats")]
    for name, total in [("kernel_packets", packets), ("kernel_drops", drops)]:
        deltas = [capture[f"{name}_delta"] for capture in history]
        assert min(deltas) >= 0 and sum(deltas) == history[-1][name] == total
        logged = re.findall(rf"capture\.{name} .* (\d+)", (open_dir / "stats.log").read_text())
        assert int(logged[-1]) == total
    assert f"sensor0: packets: {packets}, drops: {drops} " in output


def perfmon_sums(path):
    """Packets received and dropped, in the rows that are complete."""
    *lines, _ = path.read_text().split("\n")
    rows = list(csv.DictReader(line.lstrip("#") for line in lines if "," in line))
    return [sum(int(row[f"pkt_stats.pkts_{kind}"]) for row in rows) for kind in ("recv", "drop")]


@pytest.mark.usefixtures("snort")
def test_snorts_received_leaves_out_drops_and_never_falls(bed, tmp_path):
    """perfmonitor starts each interval afresh, and takes a total that fell for a new start."""
    engine, perfmon = slow_engine(Snort, tmp_path), tmp_path / "perfmon.csv"
    with engine.config.open("a") as config:
        config.write(f"preprocessor perfmonitor: time 1 file {perfmon} pktcnt 1\n")
    with engine.listen(bed, *FILTER, options=OPTIONS) as running:
        history = []

        def read_totals():
            earlier = running.output().count("Injected:")

            def printed():
                """Snort forgets a signal that comes while it still answers the last."""
                running.send(signal.SIGUSR1)
                return running.output().count("Injected:") > earlier

            wait_until(printed, PATIENCE, "Snort's totals")
            history.append(snort_totals(running.output().rpartition("Injected:")[0]))
            return history[-1]

        overload = Overload(bed, engine, running)
        overload.calm()
        assert read_totals()["Received"] == len(CALM) and history[-1]["Dropped"] == 0
        held = overload.begin(cost_ms=30)
        wait_until(lambda: read_totals()["Analyzed"] > len(CALM), PATIENCE, "live totals")
        assert history[-1]["Analyzed"] < held["queued"]
        assert read_totals()["Dropped"] >= held["shed"]
        overload.overflow_the_ring()
        stats = engine.wait_for_packets(overload.sent)
        # Snort writes a row only when a second begins, and none as it exits.
        received = stats["seen"] - stats["shed"] - stats["lost"]
        wait_until(lambda: perfmon_sums(perfmon)[0] >= received - 1, PATIENCE, "the last row")
        history.append(totals := snort_totals(running.stop()))
    stats = engine.stats()
    assert totals["Dropped"] == stats["shed"] + stats["lost"]
    assert totals["Received"] + totals["Dropped"] == overload.sent
    assert totals["Received"] == totals["Analyzed"] + totals["Filtered"]
    assert totals["Filtered"] == len(MAIL)
    for name in ("Received", "Analyzed", "Dropped"):
        assert [each[name] for each in history] == sorted(each[name] for each in history)
    # It begins after the first packet.
    assert perfmon_sums(perfmon) == [totals["Received"] - 1, totals["Dropped"]]
