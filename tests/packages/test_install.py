"""make install and make uninstall, and what they install."""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from installed import attempt, check_main_job, everything_in, succeed

from support.paths import ROOT, SPD, STAGE

APPLICATIONS = ("scap-flows", "scap-classify", "scap-match", "scap-http")


def suricata_cache():
    return Path((ROOT / "build/suricata-choice").read_text().strip()).parents[2]


def test_an_install_does_its_job_without_the_checkout_or_the_cache(tmp_path, job, expected):
    if os.geteuid() != 0 or attempt("unshare", "--mount", "true").returncode != 0:
        pytest.skip("hiding the checkout needs a mount namespace")
    prefix = tmp_path / "my tools & more"
    succeed("make", "install", f"PREFIX={prefix}")
    hidden = [path for path in (ROOT, suricata_cache(), Path("/etc/suricata")) if path.exists()]
    hide = "".join(f"mount -t tmpfs none '{path}' && " for path in hidden)
    run = partial(succeed, "unshare", "--mount", "sh", "-c", f'{hide} exec "$@"', "sh", cwd=job)
    check_main_job(run, prefix, job, expected)
    shim = {"LD_LIBRARY_PATH": prefix / "lib/streamcap", "LD_PRELOAD": "libstreamcap-pcap.so"}
    assert run("true", **shim) == ""


def test_the_installed_engine_prefers_the_users_configuration(tmp_path):
    succeed("make", "install", f"PREFIX={tmp_path}")
    (tmp_path / "etc/suricata").mkdir(parents=True)
    (tmp_path / "etc/suricata/suricata.yaml").write_text("%YAML 1.1\n---\nsensor-name: mine\n")
    assert "sensor-name = mine" in succeed(tmp_path / "bin/suricata-scap", "--dump-config")


def test_destdir_is_in_no_file_and_neither_is_the_build(tmp_path):
    succeed("make", "install", f"DESTDIR={tmp_path}/root", "PREFIX=/opt/scap")
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["opt"]
    prefix = tmp_path / "root/opt/scap"
    old_prefix = suricata_cache() / "install"
    for path in filter(Path.is_file, prefix.rglob("*")):
        for place in (tmp_path, STAGE, old_prefix / "etc", old_prefix / "var"):
            assert bytes(place) not in path.read_bytes(), path
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
    assert "prefix=/opt/scap\n" in (prefix / "lib/pkgconfig/streamcap.pc").read_text()
    drop_in = prefix / "share/streamcap/examples/systemd/suricata-scap.conf"
    assert "ExecStart=/opt/scap/bin/suricata-scap " in drop_in.read_text()
    assert (prefix / SPD.relative_to(STAGE)).exists() == SPD.exists()


def test_uninstall_leaves_the_prefix_as_it_was_and_needs_no_build(tmp_path):
    for directory in ("usr/bin", "usr/include"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "usr/bin/suricata").write_text("the user's own")
    before, place = everything_in(tmp_path), [f"DESTDIR={tmp_path}", "PREFIX=/usr"]
    succeed("make", "install", *place, "LIBDIR=/usr/lib/of-an-earlier-install")
    succeed("make", "install", *place)
    assert not (tmp_path / "usr/lib/of-an-earlier-install").exists()
    succeed("make", "uninstall", *place, "BUILD=absent")
    assert everything_in(tmp_path) == before
    assert (tmp_path / "usr/bin/suricata").read_text() == "the user's own"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["install", "BUILD=absent"], "run make first"),
        (["install", "PREFIX=~/.local"], "must be absolute"),
        (["uninstall"], "nothing is installed"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tmp_path, arguments, cause):
    done = attempt("make", *arguments, f"DESTDIR={tmp_path}")
    assert done.returncode != 0 and cause in done.stdout
    assert not everything_in(tmp_path)


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_the_harness_finds_an_install_on_the_path(prefix, job, request, engine):
    if engine == "snort":
        request.getfixturevalue("snort")
    command = ["run", "--engine", engine, "--capture", "scap", "--work-dir", ".", "--json", "out"]
    command += ["--trace", "trace.pcap", "--labels", "labels.jsonl"]
    command += ["--rules", prefix / f"share/streamcap/rules/{engine}.rules"]
    # The live sensor's configuration must not be used.
    (prefix / "etc/suricata").mkdir(parents=True)
    request.addfinalizer(lambda: shutil.rmtree(prefix / "etc"))
    (prefix / "etc/suricata/suricata.yaml").write_text("not YAML")
    path = f"{prefix}/bin:{os.environ['PATH']}"
    succeed(sys.executable, "-m", "scap_eval", *command, cwd=job, PATH=path)
    assert json.loads((job / "out").read_text())["run"]["score"]["all"]["share"] > 0.8


def page(prefix, name):
    text = (prefix / f"share/man/man{name[-1]}" / name).read_text()
    assert not re.search(r"^\.so|@VERSION@", text, re.MULTILINE)
    return text.replace("\\-", "-")


@pytest.mark.parametrize("program", ["scapctl", *APPLICATIONS])
def test_a_man_page_has_the_options_of_its_program(prefix, program):
    def options(text):
        return set(re.findall(r"--[a-z][-a-z]*", text)) - {"--help"}

    usage = succeed(prefix / "bin" / program, "--help")
    names = [program, "scapctl-fleet"] if program == "scapctl" else [program]
    assert options("".join(page(prefix, f"{name}.1") for name in names)) == options(usage) != set()


def test_the_man_pages_have_every_command_capture_option_and_function(prefix):
    commands = re.findall(r"^  ([a-z]+)", succeed(prefix / "bin/scapctl", "--help"), re.MULTILINE)
    described = re.findall(r'^\.TP\n\.B[IR]? "?([a-z]+)', page(prefix, "scapctl.1"), re.MULTILINE)
    assert set(commands) == set(described)
    options = succeed(prefix / "bin/scapctl", "options", "--man")
    assert options.replace("\\-", "-") in page(prefix, "streamcap.7")
    header = (prefix / "include/streamcap/scap.h").read_text()
    functions = re.findall(r"(scap_\w+)\(", header)
    assert set(re.findall(r"scap_\w+", page(prefix, "libstreamcap.3"))) == {*functions, "scap_t"}
