"""The staged tree as a user meets it."""

import os
import shutil
import subprocess

import pytest

from support.paths import DAQ_DIR, PLUGIN, ROOT, STAGE, SURICATA
from support.running import run
from support.skips import need_daq

SCAPCTL = STAGE / "bin/scapctl"


def test_a_program_builds_with_pkg_config(tmp_path):
    source = (
        "#include <stdio.h>\n#include <streamcap/scap.h>\nint main(void){puts(scap_version());}"
    )
    (tmp_path / "main.c").write_text(source)
    environment = os.environ | {"PKG_CONFIG_PATH": str(STAGE / "lib/pkgconfig")}
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "streamcap"], env=environment
    )
    assert run(["cc", "main.c", *flags.decode().split()], tmp_path) == (0, "")
    assert run(["./a.out"], tmp_path) == run([SCAPCTL, "version"], tmp_path)


@pytest.mark.parametrize(
    "program",
    [
        STAGE / "lib/libstreamcap.so",
        DAQ_DIR / "daq_scap.so",
        PLUGIN,
        SCAPCTL,
        SURICATA,
        *STAGE.glob("bin/scap-agent"),
    ],
    ids=lambda path: path.name,
)
def test_what_reads_the_wire_is_hardened(program, tmp_path):
    if program.parent == DAQ_DIR:
        need_daq()
    status, output = run(["readelf", "--wide", "--dynamic", "--dyn-syms", program], tmp_path)
    assert status == 0
    assert "BIND_NOW" in output and "__stack_chk_fail@" in output and "_chk@" in output


def test_scapctl_checks_options(tmp_path):
    assert run([SCAPCTL, "check", 'memory=64M,priority="1:tcp port 22"'], tmp_path) == (0, "ok\n")
    status, output = run([SCAPCTL, "check", "bpf-filter=port x y"], tmp_path)
    assert status == 1 and "bad BPF filter" in output
    assert run([SCAPCTL, "frobnicate"], tmp_path)[0] == 2


def test_the_option_reference_is_current(tmp_path):
    table = run([SCAPCTL, "options", "--markdown"], tmp_path)[1]
    assert table in (ROOT / "docs/options.md").read_text()


def test_one_sensor_needs_nothing_of_the_fleet(tmp_path):
    for program in (SCAPCTL, PLUGIN):
        assert "libnats" not in run(["ldd", program], tmp_path)[1]
    shutil.copy(SCAPCTL, tmp_path)
    environment = os.environ | {"LD_LIBRARY_PATH": str(STAGE / "lib")}
    status, output = run(["./scapctl", "fleet", "status"], tmp_path, env=environment)
    assert status == 2 and "install streamcap-fleet" in output
