"""The ways in which these tests start an engine and feed it."""

from contextlib import ExitStack, contextmanager

from scap_eval.rig.namespace import replay_socket
from support.backlog import SMALL_SPOOL
from support.engines import Snort3, Suricata
from support.paths import SURICATA_YAML
from support.running import daemon, run, worker_held
from support.sending import play, pour_through

NOBODY = 65534
SMALL = ["threads=1", "memory=4M", SMALL_SPOOL]


def read_with_stock_capture(engine, path):
    way = ["--runmode", "single"] if isinstance(engine, Suricata) else ["--daq", "pcap"]
    status, output = run([*engine.base_command(), *way, "-r", path], engine.directory)
    assert status == 0, output


def with_worker_counters(engine):
    """Arguments that make Suricata log each worker's counters."""
    if not isinstance(engine, Suricata):
        return []
    config = engine.directory / "suricata.yaml"
    config.write_text(SURICATA_YAML.read_text().replace("threads: no ", "threads: yes "))
    return ["-c", config]


def worker_counters(engine):
    return [each for name, each in engine.counters()["threads"].items() if name.startswith("W#")]


def set_mtu(bed, mtu):
    for end in (bed.replay_interface, bed.sensor_interface):
        bed.run("ip", "link", "set", end, "mtu", str(mtu))


def inspect(bed, engine, frames):
    """Plays frames, and returns the statistics once the engine is through with them."""
    before = engine.stats()["seen"]
    play(bed, frames)
    return engine.wait_for_packets(before + len(frames))


@contextmanager
def as_daemon_and_nobody(bed, engine, options, prefix=()):
    """Gives the daemon's id, once it captures."""
    directory = engine.directory
    if isinstance(engine, Suricata):
        pid_file = directory / "pid"
        arguments = ["--pidfile", pid_file]
        settings = ["run-as.user=nobody", "run-as.group=nogroup"]
        for name in ("classification-file", "reference-config-file"):
            (directory / name).touch()
            settings.append(f"{name}={directory / name}")
        arguments += [word for setting in settings for word in ("--set", setting)]
    elif isinstance(engine, Snort3):
        # Without -q the daemon keeps the standard output.
        pid_file = directory / "snort.pid"
        arguments = ["--create-pidfile", "-q", "-u", "nobody", "-g", "nogroup"]
    else:
        pid_file = directory / f"snort_{bed.sensor_interface}.pid"
        arguments = ["--create-pidfile", "--pid-path", directory, "-u", "nobody", "-g", "nogroup"]
    status, output = engine.attempt(
        bed.sensor_interface,
        "-D",
        *arguments,
        options=options,
        wrap=lambda command: bed.wrap([*prefix, *command]),
    )
    assert status == 0, output
    with daemon(pid_file) as pid:
        engine.wait_for(lambda stats: stats["running"])
        yield pid


class Sensor:
    def __init__(self, engine, running, send):
        self.engine, self.running, self.send = engine, running, send
        self.sent = 0
        self.output = None  # once it has stopped

    def pour(self, frames):
        pour_through(self.send, frames, self.running.process.pid)
        self.sent += len(frames)

    def settle(self):
        return self.engine.wait_for_packets(self.sent)

    def feed(self, frames):
        self.pour(frames)
        return self.settle()

    def pile_up(self, frames, workers=1):
        """Returns the statistics from before the workers have gone on."""
        with ExitStack() as held:
            for number in range(workers):
                held.enter_context(worker_held(self.running.process.pid, number))
            self.pour(frames)
            return self.engine.wait_for(lambda stats: stats["seen"] >= self.sent)


@contextmanager
def watching(bed, engine, *options, arguments=(), send=None):
    """At the end the engine has worked off its backlog and stopped, with no packet lost."""
    options = ["drain-time=50s", *options]
    with replay_socket(bed) as link, engine.listen(bed, *arguments, options=options) as running:
        engine.wait_for(lambda stats: stats["running"])
        sensor = Sensor(engine, running, send or link.send)
        yield sensor
        # Suricata works off its backlog by itself, which saves waiting for the statistics.
        if not isinstance(engine, Suricata):
            sensor.settle()
        sensor.output = running.stop()
    assert (engine.stats()["seen"], engine.stats()["lost"]) == (sensor.sent, 0)
