"""The Debian packages under lintian, and in a fresh Debian root. make test-packages runs these."""

import platform
import shutil
from functools import partial

import pytest
from debian_root import bootstrap
from installed import attempt, check_main_job, succeed

from support.engines import MARKER_RULE
from support.paths import DAQ3_DIR, DAQ_DIR, ROOT

PACKAGES = sorted((ROOT / "build/deb").glob("*.deb"))
NAMES = [path.name.partition("_")[0] for path in PACKAGES if "dbgsym" not in path.name]


def release():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def test_lintian_has_no_error_or_warning():
    (changes,) = (ROOT / "build/deb").glob("*.changes")
    output = succeed("lintian", "--allow-root", "--fail-on", "error,warning", changes)
    assert "E: " not in output and "W: " not in output


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    made = bootstrap(release(), tmp_path_factory.mktemp("root"))
    # Debian 12 has Suricata only there.
    made.add_backports(release())
    made.hold_services()
    for package in PACKAGES:
        shutil.copy(package, made.path / "srv")
    yield made
    shutil.rmtree(made.path)


def test_the_packages_do_the_main_job_and_leave_nothing(root, labelled_trace, expected):
    before = root.ours()
    # Alone first, so that no other package can bring what its dependencies lack.
    root.install("streamcap-suricata", "streamcap-tools", "libstreamcap1")
    assert "Suricata version 8" in root.run("suricata-scap", "-V")
    names = [name for name in NAMES if name != "streamcap-dkms"]
    root.install(*names)
    assert ("streamcap-snort" in names) == (DAQ_DIR.exists() or DAQ3_DIR.exists())
    for plugin in ["streamcap/libstreamcap-pcap.so", *["daq/daq_scap.so"] * DAQ_DIR.exists()]:
        assert root.run("env", f"LD_PRELOAD=/usr/lib/{plugin}", "true") == ""

    root.apt("install", "gcc", "libc6-dev", "pkg-config", "man-db")
    job = shutil.copytree(labelled_trace, root.path / "srv/job")
    check_main_job(partial(root.run, directory="/srv/job"), "/usr", job, expected)
    for page in (
        "scapctl",
        "suricatasc-scap",
        "suricata-scap",
        "scap-flows",
        "streamcap",
        "libstreamcap",
    ):
        assert "SEE ALSO" in root.run("man", page)

    root.apt("purge", "libstreamcap1")
    assert root.ours() == before


def test_dkms_builds_the_module_on_install_and_removes_it(root):
    architecture = root.run("dpkg", "--print-architecture").strip()
    root.apt("install", f"linux-headers-{architecture}")
    before = root.ours()
    root.install("streamcap-dkms")
    assert list(root.path.glob("usr/lib/modules/*/updates/dkms/streamcap.ko*"))
    root.apt("purge", "streamcap-dkms")
    assert root.ours() == before


def check_examples(root):
    """As docs/suricata.md uses them, over Debian's own unit."""
    examples = "/usr/share/streamcap/examples"
    root.run("cp", f"{examples}/scap.yaml", "/etc/suricata/")
    drop_ins = "/etc/systemd/system/suricata.service.d"
    root.run("install", "-D", "-m", "644", "-t", drop_ins, f"{examples}/systemd/suricata-scap.conf")
    assert "suricata" not in root.run("systemd-analyze", "verify", "--man=no", "suricata.service")
    rules = root.path / "var/lib/suricata/rules"
    rules.mkdir(parents=True, exist_ok=True)
    (rules / "suricata.rules").write_text(MARKER_RULE + "\n")
    root.run("suricata-scap", "-T", "-c", "/etc/suricata/suricata.yaml")

    ledger = root.path / "var/log/suricata/scap-ledger.jsonl"
    ledger.write_text("{}\n")
    assert root.run("logrotate", "--force", f"{examples}/logrotate/streamcap") == ""
    assert [path.name for path in ledger.parent.glob("scap-*")] == [f"{ledger.name}.1"]


def test_debians_suricata_is_untouched_and_lends_its_configuration(root, labelled_trace):
    root.apt("update")
    root.apt("install", "systemd", "logrotate")
    root.apt("install", "--target-release", f"{release()}-backports", "suricata")
    ours = ("streamcap-suricata", "streamcap-tools", "libstreamcap1")
    root.install(*ours)
    with (root.path / "etc/suricata/suricata.yaml").open("a") as configuration:
        configuration.write("\nsensor-name: mine\n")
    assert "sensor-name = mine" in root.run("suricata-scap", "--dump-config")
    shutil.copy(labelled_trace / "trace.pcap", root.path / "srv")
    rules = ["-S", "/usr/share/streamcap/rules/suricata.rules"]
    networks = ["--set", "vars.address-groups.HOME_NET=198.18.0.0/15"]
    networks += ["--set", "vars.address-groups.EXTERNAL_NET=any"]
    root.run("suricata-scap", "--scap=file:trace.pcap", *rules, *networks, directory="/srv")
    assert "[1:9000" in (root.path / "srv/fast.log").read_text()
    check_examples(root)
    root.apt("purge", *ours)
    changed = attempt(*root.command("dpkg", "--verify", "suricata")).stdout.splitlines()
    assert [line.split()[-1] for line in changed] == ["/etc/suricata/suricata.yaml"]
