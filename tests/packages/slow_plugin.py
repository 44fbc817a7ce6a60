"""The plugin's package in Debian 13, with Debian's Suricata under systemd, through its updates."""

import json
import re
import shutil
from itertools import count

import pytest
from booted_root import booted
from debian_root import copy_sources
from installed import CAPABILITIES, attempt, succeed
from manual import manual_steps
from suricata_updates import Updates
from test_features import features

from scap_eval.rig.namespace import replay_socket
from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import MARKER_RULE
from support.paths import SURICATA
from support.traffic import download

OURS = ("libstreamcap1", "streamcap-tools", "streamcap-suricata-plugin")
numbers = count(1)


@pytest.fixture(scope="module")
def built(trixie, tmp_path_factory):
    """The directory of the plugin's build, in a root that had nothing but make."""
    builder = trixie.copy(tmp_path_factory.mktemp("builder") / "root")
    builder.hold_services()
    copy_sources(builder.path / "src")
    builder.apt("update")
    builder.apt("install", "make")
    builder.run("make", "deb-plugin", directory="/src")
    yield builder
    shutil.rmtree(builder.path)


def test_the_package_is_sound_and_its_build_compiles_no_suricata(built):
    assert not list(built.path.glob("root/.cache/streamcap/suricata"))
    assert not list(built.path.glob("src/build/plugin/suricata-*/**/*.o"))
    built.apt("install", "lintian")
    lintian = "lintian --allow-root --fail-on error,warning /src/build/plugin/deb/*.changes"
    assert not re.search("^[EW]: ", built.run("sh", "-c", lintian), re.MULTILINE)


class Sensor:
    def __init__(self, system, bed):
        self.system, self.bed = system, bed

    def attempt(self, *words):
        return attempt(*self.system.command(*words))

    def follow(self, heading):
        """With the bed's interface, which is not the one that suricata.yaml has."""
        output = ""
        for step in manual_steps("suricata", heading):
            step = step.replace("eth0", self.bed.sensor_interface)
            named = f"sed -i s/eth0/{self.bed.sensor_interface}/ /etc/suricata/scap.yaml"
            step = step.replace("# and put your interface in it", f"&& {named}")
            output += succeed(*self.system.command("sh", "-ec", step, network=True))
        return output

    def show(self, setting):
        return self.system.run("systemctl", "show", "--value", "-p", setting, "suricata").strip()

    def warnings(self):
        """Those of the service's present run."""
        self.system.run("journalctl", "--sync")
        run = f"_SYSTEMD_INVOCATION_ID={self.show('InvocationID')}"
        return self.system.run("journalctl", "--quiet", "--priority=warning", "--output=cat", run)

    def detects(self):
        number, alerts = next(numbers), self.system.path / "var/log/suricata/fast.log"
        with replay_socket(self.bed) as link:
            for frame in download(number, 10, b"MARKER"):
                link.send(frame)
        client = f"198.18.0.{number}:{20000 + number}"
        wait_until(lambda: client in alerts.read_text(), PATIENCE, "the alert")

    def plugins(self):
        maps = self.system.run("cat", f"/proc/{self.show('MainPID')}/maps")
        return set(re.findall(r"/\S*/scap\.so", maps))

    def metric(self, name):
        (sample,) = re.findall(rf"^scap_{name}{{.*", self.system.run("scapctl", "metrics"), re.M)
        assert f'file="/run/streamcap/suricata-{self.bed.sensor_interface}.json"' in sample
        return float(sample.split()[-1])

    def check_runs_with(self, plugin):
        self.detects()
        assert self.plugins() == {plugin} and self.warnings() == ""
        process = self.system.run("cat", f"/proc/{self.show('MainPID')}/status")
        assert f"CapEff:\t{CAPABILITIES:016x}" in process, process
        wait_until(lambda: self.metric("seen_packets_total") > 0, PATIENCE, "the statistics")
        assert "cutting in the kernel" in self.system.run("scapctl", "status")
        assert (self.metric("up"), self.metric("fallback")) == (1, 0)

    def upgrade_to(self, version):
        """Nothing but apt restarts the service. Returns what apt has printed."""
        before = self.show("InvocationID")
        self.system.apt("update")
        output = self.system.apt("upgrade")
        assert self.system.run("dpkg-query", "-Wf", "${Version}", "suricata") == version
        assert self.show("InvocationID") != before and self.show("ActiveState") == "active"
        return output


@pytest.fixture
def sensor(trixie, built, bed, tmp_path):
    """It has Debian's Suricata, and neither a compiler nor an entry for source packages."""
    root = trixie.copy(tmp_path / "root")
    root.add_backports("trixie")
    root.apt("update")
    root.apt("install", "systemd", "suricata/trixie-backports")
    root.run("apt-get", "download", "suricata/trixie-backports", directory="/srv")
    root.write("var/lib/suricata/rules/suricata.rules", MARKER_RULE + "\n")
    for package in built.path.glob("src/build/plugin/deb/*.deb"):
        shutil.copy(package, root.path / "srv")
    with booted(root, bed) as system:
        yield Sensor(system, bed)
    shutil.rmtree(root.path)


def check_fallback(sensor, updates):
    cause = f"the plugin was built for Suricata {updates.upstream}, not {updates.upstream}9"
    assert cause in sensor.upgrade_to(updates.publish_release())
    sensor.detects()
    assert sensor.plugins() == set()
    (line,) = sensor.warnings().splitlines()
    assert cause in line and "stock af-packet" in line and "scap-plugin rebuild" in line
    assert (sensor.metric("up"), sensor.metric("fallback")) == (1, 1)
    status = sensor.attempt("scapctl", "status")
    assert status.returncode == 3 and "ON STOCK CAPTURE" in status.stdout and cause in status.stdout
    print(line, status.stdout, sep="\n")


def test_a_sensor_detects_through_updates_that_fit_and_that_do_not(sensor, built, tmp_path):
    system, packaged = sensor.system, "/usr/lib/scap-plugin/scap.so"
    debians = features(system.run("suricata", "--build-info"))
    assert features(succeed(SURICATA, "--build-info")) >= debians != set()

    before = system.ours()
    assert f"{packaged} fits" in system.install(*OURS)
    assert "options and paths are in order" in sensor.follow("With Debian's Suricata")
    sensor.check_runs_with(packaged)
    answer = system.run("suricatasc", "-c", "iface-list")
    assert json.loads(answer)["message"]["ifaces"] == [sensor.bed.sensor_interface]

    (deb,) = system.path.glob("srv/suricata_*.deb")
    (dsc,) = built.path.glob("src/build/plugin/suricata-source/*.dsc")
    updates = Updates(system.path / "srv/updates", tmp_path, deb, dsc)
    system.write("etc/apt/sources.list.d/updates.list", "deb [trusted=yes] file:/srv/updates ./\n")
    assert f"{packaged} fits" in sensor.upgrade_to(updates.publish_revision())
    sensor.check_runs_with(packaged)

    check_fallback(sensor, updates)

    wrong = shutil.copy(dsc, system.path / "srv")
    refused = sensor.attempt("scap-plugin", "rebuild", "--dsc", f"/srv/{dsc.name}")
    assert refused.returncode == 1 and "is not the source package" in refused.stdout, wrong
    output = system.run("scap-plugin", "rebuild", "--yes")
    assert "scap-plugin: warning" not in output and "restarting suricata.service" in output
    sensor.check_runs_with("/var/lib/scap-plugin/scap.so")
    assert [path.name for path in system.path.glob("var/lib/scap-plugin/*")] == ["scap.so"]
    assert re.search("^Remv rustc ", system.run("apt-get", "-s", "autoremove"), re.MULTILINE)

    # Debian's own unit captures on the interface of suricata.yaml.
    named = f"s/eth0/{sensor.bed.sensor_interface}/"
    system.run("sed", "-i", named, "/etc/suricata/suricata.yaml")
    system.apt("purge", "libstreamcap1")
    system.run("systemctl", "restart", "suricata")
    sensor.detects()
    assert sensor.plugins() == set()
    left = {path for path in system.ours() - before if not path.startswith("var/log/")}
    assert left == {
        "etc/suricata/scap.yaml",
        "etc/systemd/system/suricata.service.d/suricata-scap.conf",
    }
