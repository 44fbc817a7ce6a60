"""What make says and does on a system that lacks something."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT

APT = ("apt-get", "dpkg-query")
RUST = ("rustc", "cargo")


class System:
    """This system, less some programs and headers."""

    def __init__(self, directory):
        self.programs, self.build = directory / "bin", directory / "build"
        self.programs.mkdir()
        for place in ("/usr/bin", "/usr/sbin"):
            for program in Path(place).iterdir():
                if not (link := self.programs / program.name).is_symlink():
                    link.symlink_to(program)
        self.add("rustc", "echo rustc 1.75.0")
        self.add("cargo", "")

    def remove(self, *names):
        for name in names:
            (self.programs / name).unlink(missing_ok=True)

    def add(self, name, script):
        self.remove(name)
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def hide_headers(self, *names):
        """The compiler is asked for another file, which does not exist."""
        renamed = "; ".join(f"s|<{name}>|<hidden/{name}>|" for name in names)
        self.add("cc", f"sed '{renamed}' | {shutil.which('cc')} \"$@\"")

    def run(self, *command, **variables):
        environment = {"PATH": str(self.programs), "HOME": os.environ["HOME"], **variables}
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(command, cwd=ROOT, env=environment, **streams)

    def make(self, *words, **variables):
        return self.run("make", f"BUILD={self.build}", *words, **variables)


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


def listed(done):
    """The first word and the last of each line of the list."""
    assert done.returncode != 0 and done.stderr.count("This system lacks:") == 1, done.stderr
    lines = [line.split() for line in done.stderr.splitlines() if line.startswith("  ")]
    assert len(lines) == len({line[0] for line in lines})
    return {line[0]: line[-1] for line in lines}


def test_declining_gives_one_list_and_neither_installs_nor_builds(system, tmp_path):
    system.add("apt-get", f'[ "$1" != indextargets ] && touch {tmp_path}/called')
    system.remove("clang", "pkg-config")
    system.hide_headers("pcap/pcap.h", "bpf/libbpf.h")
    assert listed(system.make(SCAP_NO_INSTALL="1")) == {
        "clang": "clang",
        "pkg-config": "pkg-config",
        "pcap/pcap.h": "libpcap-dev",
        "bpf/libbpf.h": "libbpf-dev",
    }
    assert not (tmp_path / "called").exists() and not system.build.exists()


def test_without_apt_the_list_asks_for_suricatas_source(system):
    system.remove(*APT, "clang")
    system.add("rustc", "echo rustc 1.63.0")
    done = system.make()
    assert listed(done).keys() == {"clang", "rustc", "Suricata"}
    assert "1.75" in done.stderr and "SURICATA_SRC" in done.stderr
    assert not system.build.exists()


def test_a_missing_compiler_does_not_make_every_header_look_missing(system):
    system.remove("cc")
    assert listed(system.make(SCAP_NO_INSTALL="1")) == {"cc": "build-essential"}


def test_a_whole_system_passes_in_silence(system):
    done = system.run("scripts/install-packages.sh", "build", "test", SCAP_NO_INSTALL="1")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_plugin_alone_needs_no_rust(system):
    system.remove(*APT, *RUST)
    done = system.run("scripts/install-packages.sh", "build", SURICATA_INCLUDE="/anywhere")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.full
def test_the_demo_does_not_ask_for_what_only_the_tests_need(system):
    system.remove("tcpreplay")
    system.hide_headers("cmocka.h")
    assert listed(system.make("demo", SCAP_NO_INSTALL="1")).keys() == {"tcpreplay"}
    assert listed(system.make("test", SCAP_NO_INSTALL="1")).keys() == {"tcpreplay", "cmocka.h"}


def test_without_libdaq_the_module_is_left_out_with_a_message(system):
    stale = system.build / "stage/lib/daq/daq_scap.so"
    stale.parent.mkdir(parents=True)
    stale.touch()
    done = system.make("daq", "CPPFLAGS=-nostdinc", SNORT="none")
    assert done.returncode == 0 and "left out" in done.stdout and "DAQ_PREFIX" in done.stdout
    assert not stale.exists()


@pytest.mark.parametrize("named_by", ["DAQ_PREFIX", "SNORT"])
def test_the_users_own_libdaq_comes_first(system, tmp_path, named_by):
    prefix = tmp_path / "own"
    (prefix / "include").mkdir(parents=True)
    (prefix / "include/daq_api.h").write_text('#pragma message "the user\'s own"\n')
    (prefix / "bin").mkdir()
    shutil.copy(shutil.which("true"), prefix / "bin/snort")
    choice = {named_by: str(prefix if named_by == "DAQ_PREFIX" else prefix / "bin/snort")}
    done = system.make(f"{system.build}/obj/daq-scap/variables.o", **choice)
    assert "the user's own" in done.stderr
