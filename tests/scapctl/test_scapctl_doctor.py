"""scapctl doctor on a test bed, whose findings its own commands must fix."""

import os
import re
import stat

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.backlog import in_own_mounts
from support.scapctl import HOSTILE, MISUSE

NO_SPOOL = "spool-size=0"
AS_SURICATA = "disable-offloading"  # its default, without which the link's GRO is a finding


def findings(result, *levels):
    found = re.findall(r"^(ok|note|WARN|FAIL) +(\S+) +(.*)", result.out, re.MULTILINE)
    return [f"{topic}: {text}" for level, topic, text in found if level in levels]


def fixes(result):
    return re.findall(r"^ +fix: (.*)", result.out, re.MULTILINE)


def without(*capabilities):
    return ["setpriv", "--bounding-set=" + ",".join(f"-{name}" for name in capabilities)]


def wait_for_link(bed, name, state):
    def has_state():
        return f"state {state}" in bed.run("ip", "link", "show", "dev", name)

    wait_until(has_state, PATIENCE, f"the link to be {state}")


def test_a_sound_host_passes_and_is_left_as_it_was(scapctl, bed, tmp_path):
    wait_for_link(bed, "sensor0", "UP")
    before = bed.run("ip", "-details", "link"), bed.run("ethtool", "-k", "sensor0")
    options = f"{AS_SURICATA},spool-dir={tmp_path}/new,spool-size=1M"
    result = scapctl("doctor", "sensor0", options, wrap=bed.wrap)
    assert (result.status, findings(result, "WARN", "FAIL")) == (0, [])
    topics = {finding.split(":")[0] for finding in findings(result, "ok", "note")}
    assert topics == {"rights", "backend", "link", "offloads", "MTU", "queues", "spool"}
    assert re.search(r"its disk writes \d+ Mbit/s", result.out)
    assert (bed.run("ip", "-details", "link"), bed.run("ethtool", "-k", "sensor0")) == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["tap0", "a;b$(c)'\x1b\\"], ids=["plain", "hostile"])
def test_its_commands_fix_every_finding(scapctl, bed, tmp_path, name):
    queues = ["numrxqueues", "4", "numtxqueues", "4"]
    bed.run("ip", "link", "add", name, *queues, "type", "veth", "peer", "name", "far0")
    bed.run("ip", "link", "set", "far0", "up")
    bed.run("ethtool", "-K", name, "gro", "on", "rxvlan", "on")
    spool = tmp_path / "no parent" / HOSTILE
    quoted = str(spool).replace("\\", "\\\\").replace('"', '\\"')
    options = f'backend=xdp,mirror,spool-size=1M,spool-dir="{quoted}"'

    sick = scapctl("doctor", name, options, wrap=bed.wrap)
    assert sick.status == 1 and len(fixes(sick)) == 6
    for cause in ("is down", "merges segments", "strips VLAN", "1500", "4 receive", "cannot write"):
        assert any(cause in finding for finding in findings(sick, "note", "WARN", "FAIL"))
    for command in fixes(sick):
        bed.run("bash", "-ec", command)
    wait_for_link(bed, name, "UP")

    cured = scapctl("doctor", name, options, wrap=bed.wrap)
    assert (cured.status, fixes(cured)) == (0, [])
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700


def test_each_of_several_interfaces_is_checked(scapctl, bed):
    bed.add_pair("far0", "sensor1")
    bed.run("ip", "link", "set", "far0", "down")
    wait_for_link(bed, "sensor0", "UP")
    wait_for_link(bed, "sensor1", "LOWERLAYERDOWN")
    result = scapctl("doctor", "sensor0:sensor1", f"{AS_SURICATA},{NO_SPOOL}", wrap=bed.wrap)
    assert (result.status, findings(result, "WARN")) == (1, ["link: sensor1 has no carrier"])


@pytest.mark.parametrize(
    ("lacking", "options", "status", "named"),
    [
        (["net_raw"], "", 1, "CAP_NET_RAW"),
        (["sys_nice"], AS_SURICATA, 0, "CAP_SYS_NICE"),
        (["net_admin"], "backend=xdp,mirror", 1, "CAP_NET_ADMIN"),
        (["bpf", "sys_admin"], "backend=xdp,mirror", 1, "CAP_BPF"),
    ],
)
def test_a_missing_right_is_named(shipped, bed, lacking, options, status, named):
    wait_for_link(bed, "sensor0", "UP")
    arguments = ["doctor", "sensor0", f"{NO_SPOOL},{options}"]
    result = shipped(*arguments, wrap=lambda command: bed.wrap(without(*lacking) + command))
    assert result.status == status and f"hint: add {named} " in result.out


@pytest.mark.parametrize(
    ("mount", "cause"),
    [("size=2m", "has only 2.0 MiB free"), ("size=1g", "is in memory"), ("ro", "Read-only")],
)
@pytest.mark.parametrize(("use", "other"), [("spool", ""), ("archive", NO_SPOOL)])
def test_a_poor_disk_is_named(scapctl, bed, tmp_path, mount, cause, use, other):
    mounted = in_own_mounts(f"mount -t tmpfs -o {mount} none {tmp_path}")
    arguments = ["doctor", "sensor0", f"{use}-dir={tmp_path},{use}-size=64M,{other}"]
    result = scapctl(*arguments, wrap=lambda command: bed.wrap(mounted + command))
    assert result.status == 1
    assert any(f.startswith(use) and cause in f for f in findings(result, "WARN", "FAIL"))
    assert f"hint: set {use}-dir" in result.out
    assert not any("install" in command for command in fixes(result))


def test_an_archive_needs_no_room_for_what_it_holds(scapctl, bed, tmp_path):
    filled = in_own_mounts(
        f"mount -t tmpfs -o size=20m none {tmp_path} && fallocate -l 14m {tmp_path}/1.pcapng"
    )
    arguments = ["doctor", "sensor0", f"{NO_SPOOL},archive-dir={tmp_path},archive-size=16M"]
    result = scapctl(*arguments, wrap=lambda command: bed.wrap(filled + command))
    assert f"archive: {tmp_path} has 6.0 MiB free" in findings(result, "ok")


def test_it_does_not_offer_to_take_over_a_directory_of_others(shipped, bed, tmp_path):
    os.chown(tmp_path, 65534, 65534)
    tmp_path.chmod(0o755)
    arguments = ["doctor", "sensor0", f"spool-dir={tmp_path}"]
    result = shipped(*arguments, wrap=lambda command: bed.wrap(without("dac_override") + command))
    assert findings(result, "FAIL") == [f"spool: cannot write in {tmp_path}: Permission denied"]
    assert not any("install" in command for command in fixes(result))


@pytest.mark.parametrize("name", ["nowhere0", "", "sensor0:", HOSTILE, "x" * 5000])
def test_an_unknown_interface_fails(scapctl, bed, name):
    result = scapctl("doctor", name, NO_SPOOL, wrap=bed.wrap)
    assert result.status == 1 and findings(result, "FAIL")[0].startswith("interface: ")


def test_bad_options_are_named(scapctl):
    result = scapctl("doctor", "nowhere0", "memory=lots")
    assert (result.status, result.out) == (MISUSE, "") and "memory" in result.err
    assert scapctl("doctor").status == MISUSE
