"""The container recipe, built by buildah and run by podman with the manual's own options."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from debian_root import copy_sources
from installed import CAPABILITIES, attempt, succeed
from manual import manual_steps

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE, Accounts
from support.backlog import SMALL_SPOOL, bulk, pile_up
from support.engines import MARKER_RULE, Suricata
from support.running import Running, worker_held
from support.sending import pour
from support.traffic import MIB, download

IMAGE, NAME = "streamcap-sensor", "sensor"
ATTACKS = range(1, 21)


class Tools:
    """They keep images and containers in one directory, and ask no registry."""

    def __init__(self, directory):
        storage = [f"--root={directory}/images", f"--runroot={directory}/run"]
        storage += ["--storage-driver=overlay"]
        self.buildah = ["buildah", *storage]
        self.podman = ["podman", *storage, f"--tmpdir={directory}/tmp", "--runtime=runc"]
        self.podman += ["--cgroup-manager=cgroupfs", "--events-backend=none"]


@pytest.fixture(scope="module")
def tools(trixie, tmp_path_factory):
    """With the image built."""
    directory = tmp_path_factory.mktemp("podman")
    tools = Tools(directory)
    try:
        succeed("tar", "-cf", directory / "base.tar", "-C", trixie.path, ".")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
        succeed(*tools.podman, "import", "--change", path, directory / "base.tar", "localhost/base")
        (step,) = manual_steps("container", "Building the image")
        _, command, *words = shlex.split(step)
        own = ["--build-arg=BASE=localhost/base", "--pull-never", "--isolation=chroot"]
        succeed(*tools.buildah, command, *own, *words, cwd=copy_sources(directory / "src"))
        yield tools
    finally:
        attempt(*tools.buildah, "rm", "--all")
        attempt(*tools.podman, "rm", "--all", "--force")
        attempt("umount", directory / "images/overlay")
        shutil.rmtree(directory)


class Container(Accounts):
    def __init__(self, tools, bed, directory):
        super().__init__(directory)
        self.podman, self.bed, self.directory = tools.podman, bed, directory
        self.etc, self.rules, self.logs = (directory / name for name in ("etc", "lib", "log"))
        steps = manual_steps("container", "Running it")
        preparation, self.step = (step.replace("/srv/suricata", str(directory)) for step in steps)
        succeed("sh", "-ec", preparation)
        (self.rules / "rules").mkdir()
        (self.rules / "rules/suricata.rules").write_text(MARKER_RULE + "\n")

    def command(self, *arguments, without=None):
        """The manual's, in the foreground and on the bed's network in place of the host's."""
        step = self.step.replace("\\\n", "")
        step = step.replace("--network=host", f"--network=ns:/run/netns/{self.bed.namespace}")
        step = step.replace("eth0", self.bed.sensor_interface)
        left_out = ("--detach", without or "--detach")
        words = [word for word in shlex.split(step)[2:] if not word.startswith(left_out)]
        # The container stays under the test's own cgroup, and within its limits.
        own = ["--rm", "--pull=never", "--cgroups=no-conmon", "--cgroup-parent=."]
        own += ["--ulimit=nofile=1024", "--ulimit=nproc=4096"]
        return [*self.podman, "run", *own, *words, *arguments]

    @contextmanager
    def run(self, *arguments, **settings):
        command = self.command(*arguments, **settings)
        try:
            with Running(command, self.directory, Suricata.ready) as running:
                self.pid = int(succeed(*self.podman, "inspect", "-f", "{{.State.Pid}}", NAME))
                name = f"suricata-{self.bed.sensor_interface}.json"
                self.stats_file = self.directory / f"/proc/{self.pid}/root/run/streamcap/{name}"
                yield running
                succeed(*self.podman, "stop", f"--time={PATIENCE}", NAME)
                assert running.process.wait(PATIENCE) == 0, running.output()
        finally:
            subprocess.run([*self.podman, "rm", "--force", NAME], capture_output=True)

    def execute(self, *words):
        return succeed(*self.podman, "exec", NAME, *words)

    def wait_for_alerts(self, numbers, rule=1):
        def alerted():
            found = re.findall(
                rf"\[1:{rule}:.* 198\.18\.0\.(\d+):", (self.logs / "fast.log").read_text()
            )
            return set(map(int, found)) == set(numbers)

        wait_until(alerted, PATIENCE, "the alerts")


@pytest.fixture
def container(tools, bed, tmp_path):
    return Container(tools, bed, tmp_path)


def test_it_detects_under_overload_with_the_four_capabilities(container, bed):
    options = f"--capture-plugin-args=threads=1,memory=4M,{SMALL_SPOOL}"
    # The attacks come when memory and spool are long full.
    frames = bulk(32 * MIB)
    frames += [frame for number in ATTACKS for frame in download(number, 3000, b"MARKER")]
    with container.run(options) as running:
        status = container.execute("cat", "/proc/1/status")
        assert set(re.findall(r"Cap(?:Eff|Bnd):\s(\w+)", status)) == {f"{CAPABILITIES:016x}"}
        assert "Seccomp:\t2" in status
        container.wait_for(lambda stats: stats["running"])
        with worker_held(container.pid):
            peak = pile_up(bed, container, frames, container.pid)
        assert peak["delivered"] == 0 and peak["kernel_filter"], running.output()
        stats = container.wait_for_packets(len(frames))
        assert stats["shed"] > len(frames) / 2 and stats["lost"] == 0
        container.wait_for_alerts(ATTACKS)
        assert "cutting in the kernel" in container.execute("scapctl", "status")
        assert re.search(r"^scap_fallback{.*} 0$", container.execute("scapctl", "metrics"), re.M)
        print(f"{len(ATTACKS)} attacks found; {stats['shed']} of {stats['seen']} packets shed")
    assert not re.search(r"^(E:|Error|scap-plugin)|CAP_", running.output(), re.MULTILINE)
    assert '"reason"' in (container.logs / "scap-ledger.jsonl").read_text()


def test_it_fills_an_empty_volume_keeps_changes_and_takes_new_rules(container, bed):
    with container.run():
        (container.rules / "local.rules").write_text(MARKER_RULE.replace("sid:1", "sid:2") + "\n")
        update = ["--no-reload", "--url", "file:///var/lib/suricata/local.rules"]
        container.execute("suricata-update", *update)
        assert "OK" in container.execute("suricatasc", "-c", "reload-rules")
        pour(bed, download(1, 10, b"MARKER"), container.pid)
        container.wait_for_alerts([1], rule=2)
    (container.etc / "scap.yaml").unlink()
    with (container.etc / "suricata.yaml").open("a") as configuration:
        configuration.write("\nsensor-name: mine\nscap: [{interface: default, threads: 3}]\n")
    with container.run() as running:
        assert "3 workers" in running.output() and not (container.etc / "scap.yaml").exists()
        answer = container.execute("suricatasc", "-c", "conf-get sensor-name")
        assert json.loads(answer)["message"] == "mine"


def test_it_detects_under_the_runtimes_own_seccomp_profile_too(container, bed):
    with container.run(without="--security-opt=seccomp") as running:
        filtering = container.wait_for(lambda stats: stats["running"])["kernel_filter"]
        pour(bed, download(1, 10, b"MARKER"), container.pid)
        container.wait_for_alerts([1])
    assert filtering != ("user space" in running.output())


def test_it_says_what_it_lacks(container):
    done = attempt(*container.command(without="--cap-add=NET_RAW"))
    assert done.returncode == 1 and "CAP_NET_RAW" in done.stdout
    shutil.chown(container.logs, "nobody")
    done = attempt(*container.command())
    assert done.returncode == 1 and "cannot write to /var/log/suricata" in done.stdout
