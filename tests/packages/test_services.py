"""The example drop-ins: their own command lines, with their own capabilities and with fewer."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
from functools import partial
from pathlib import Path

import pytest
from installed import attempt, succeed

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE, Accounts
from support.engines import MARKER_RULE, Snort, Snort3, Suricata
from support.running import Running
from support.sending import play
from support.traffic import download

NOBODY = 65534


class Service(Accounts):
    """A drop-in as systemd would start it, with /etc, /run and /var under a directory."""

    def __init__(self, engine, prefix, root, bed):
        super().__init__(root)
        self.engine, self.root, self.bed = engine, root, bed
        self.data = prefix / "share/streamcap"
        drop_in = self.data / f"examples/systemd/{engine.name}-scap.conf"
        text = self._moved(drop_in).replace("\\\n", "")
        self.settings = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
        self.capabilities = self.settings["AmbientCapabilities"].split()
        assert self.capabilities == self.settings["CapabilityBoundingSet"].split()
        self.command = shlex.split(self.settings["ExecStart"])
        self.logs = root / "var/log" / engine.name.removesuffix("3")
        self.stats_file = root / f"run/streamcap/{engine.name}-{bed.sensor_interface}.json"
        runtime = [root / "run" / name for name in self.settings["RuntimeDirectory"].split()]
        for directory in (root / "etc", self.logs, *runtime):
            directory.mkdir(parents=True)

    def _moved(self, path):
        text = re.sub(r"(?<=[ =])/(etc|run|var)/", rf"{self.root}/\1/", path.read_text())
        return text.replace("eth0", self.bed.sensor_interface)

    def configure_suricata(self):
        etc, rules = self.root / "etc/suricata", self.root / "var/lib/suricata/rules"
        etc.mkdir()
        rules.mkdir(parents=True)
        (etc / "suricata.yaml").write_text(self._moved(self.data / "suricata/suricata.yaml"))
        (etc / "scap.yaml").write_text(self._moved(self.data / "examples/scap.yaml"))
        (rules / "suricata.rules").write_text(MARKER_RULE + "\n")
        self.command += ["--set", "unix-command.enabled=no"]  # its path is the host's
        return self

    def configure_snort(self, program):
        self.engine(self.root / "etc/snort")
        self.command[0] = program
        return self

    def started_by(self, user, without=None, **environment):
        for path in self.root.rglob("*"):
            os.chown(path, user, user)
        kept = "".join(f",+{name[4:].lower()}" for name in self.capabilities if name != without)
        sets = [f"--{kind}=-all{kept}" for kind in ("bounding-set", "inh-caps", "ambient-caps")]
        identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
        environment["SCAP_RUN_DIR"] = self.stats_file.parent
        variables = [f"{name}={value}" for name, value in environment.items()]
        return self.bed.wrap(["env", *variables, "setpriv", *identity, *sets, *self.command])

    def run(self, user, **settings):
        return Running(self.started_by(user, **settings), self.root, self.engine.ready)

    def detects(self):
        frames = download(1, 3000, request=b"MARKER")
        play(self.bed, frames)
        return self.wait_for_packets(len(frames))


def intake_runs_ahead(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    least = min(os.getpriority(os.PRIO_PROCESS, int(task.name)) for task in tasks)
    return least < os.getpriority(os.PRIO_PROCESS, pid)


@pytest.fixture
def suricata(prefix, open_dir, bed):
    return Service(Suricata, prefix, open_dir, bed).configure_suricata()


@pytest.fixture
def manager(open_dir):
    """Where a service reports that it is ready."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(open_dir / "notify"))
        listener.settimeout(PATIENCE)
        yield listener


@pytest.mark.parametrize("user", [0, NOBODY])
def test_suricata_has_all_it_needs(suricata, manager, user):
    with suricata.run(user, NOTIFY_SOCKET=manager.getsockname()) as running:
        assert manager.recv(100).strip() == b"READY=1"
        running.send(signal.SIGUSR2)
        running.wait_for_output(Suricata.reloaded)
        running.send(signal.SIGHUP)
        assert suricata.detects()["kernel_filter"]
        assert intake_runs_ahead(running.process.pid)
        assert (suricata.root / "run/suricata/suricata.pid").exists()
        output = running.stop()
    assert not re.search(r"^[EW]:", output, re.MULTILINE), output
    assert "[1:1:" in (suricata.logs / "fast.log").read_text()
    assert (suricata.logs / "scap-ledger.jsonl").exists()


def test_suricata_starts_again_after_a_crash(suricata):
    with suricata.run(NOBODY) as running:
        running.send(signal.SIGKILL)
    assert Path(suricata.settings["PIDFile"]).exists()
    succeed(*shlex.split(suricata.settings["ExecStartPre"]))
    with suricata.run(NOBODY):
        assert suricata.detects()["running"]


@pytest.mark.parametrize("kind", [Snort, Snort3], ids=lambda kind: kind.name)
def test_snort_has_all_it_needs(request, kind, prefix, open_dir, bed, manager):
    program = request.getfixturevalue(kind.name)
    service = Service(kind, prefix, open_dir, bed).configure_snort(program)
    with service.run(NOBODY, NOTIFY_SOCKET=manager.getsockname()) as running:
        assert manager.recv(100) == b"READY=1"
        assert service.detects()["kernel_filter"]
        assert intake_runs_ahead(running.process.pid)
        assert "generic-receive-offload: off" in bed.run("ethtool", "-k", bed.sensor_interface)
        assert list((service.logs / "scap-spool").glob("*.spool"))
        running.stop()
    assert "[1:1:" in (service.logs / kind.alert_log).read_text()


def test_nothing_is_captured_without_net_raw(suricata):
    done = attempt(*suricata.started_by(NOBODY, without="CAP_NET_RAW"), cwd=suricata.root)
    assert done.returncode != 0 and "CAP_NET_RAW" in done.stdout


@pytest.mark.parametrize("missing", ["CAP_BPF", "CAP_SYS_NICE"])
def test_each_other_capability_buys_one_thing(suricata, missing):
    with suricata.run(NOBODY, without=missing) as running:
        # Some kernels let every user load a socket filter.
        open_to_all = Path("/proc/sys/kernel/unprivileged_bpf_disabled").read_text() == "0\n"
        filtering = suricata.detects()["kernel_filter"]
        assert filtering == (missing != "CAP_BPF") or (filtering and open_to_all)
        assert intake_runs_ahead(running.process.pid) == (missing != "CAP_SYS_NICE")


@pytest.mark.parametrize("engine", ["suricata", "snort", "snort3"])
def test_systemd_accepts_a_drop_in_over_a_forking_unit(prefix, tmp_path, request, engine):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    text = (prefix / f"share/streamcap/examples/systemd/{engine}-scap.conf").read_text()
    if engine != "suricata":
        text = text.replace("ExecStart=snort", f"ExecStart={request.getfixturevalue(engine)}")
    unit = tmp_path / f"{engine}.service"
    unit.write_text("[Service]\nType=forking\nPIDFile=/run/old.pid\nExecStart=/absent\n")
    (tmp_path / f"{unit.name}.d").mkdir()
    (tmp_path / f"{unit.name}.d/scap.conf").write_text(text)
    assert engine not in succeed("systemd-analyze", "verify", "--man=no", unit)


def test_suricatasc_talks_to_the_service(suricata, prefix):
    path = suricata.root / "run/suricata/command.socket"
    suricata.command[-1] = "unix-command.enabled=yes"
    suricata.command += ["--set", f"unix-command.filename={path}"]
    with suricata.run(0):
        seen = suricata.detects()["seen"]
        question = f"iface-stat {suricata.bed.sensor_interface}"
        ask = partial(succeed, prefix / "bin/suricatasc-scap", "-c", question, path)
        wait_until(lambda: json.loads(ask())["message"]["pkts"] >= seen, PATIENCE, "the count")
