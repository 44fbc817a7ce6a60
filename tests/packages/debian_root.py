"""A Debian system in a directory."""

import os

import pytest
from installed import everything_in, succeed

from support.paths import ROOT

CLEAN_ENVIRONMENT = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]


def mirror():
    known = succeed("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    return os.environ.get("DEBIAN_MIRROR") or known[0]


def proxies():
    return [f"{k}={v}" for k, v in os.environ.items() if k.lower().endswith("_proxy")]


def copy_sources(directory):
    """The tree as it is now, without what git ignores."""
    directory.mkdir()
    listing = "git ls-files -z --cached --others --exclude-standard"
    copy = f'{listing} | tar -c --null --ignore-failed-read -T - | tar -x -C "$0"'
    succeed("sh", "-c", copy, directory, cwd=ROOT)
    return directory


class Root:
    def __init__(self, path):
        self.path = path

    def command(self, *words, directory="/"):
        """/proc is mounted in a namespace that ends with the command."""
        namespace = ["unshare", "--mount", "--pid", "--fork", f"--root={self.path}", "--mount-proc"]
        return [*namespace, f"--wd={directory}", *CLEAN_ENVIRONMENT, *proxies(), *words]

    def run(self, *words, directory="/"):
        return succeed(*self.command(*words, directory=directory))

    def apt(self, *words):
        return self.run("apt-get", "-y", "--no-install-recommends", *words)

    def install(self, *names):
        """From the files in its /srv."""
        files = [next(self.path.glob(f"srv/{name}_*.deb")).name for name in names]
        return self.apt("install", *(f"/srv/{name}" for name in files))

    def write(self, name, text):
        path = self.path / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_backports(self, release):
        self.write(
            "etc/apt/sources.list.d/backports.list", f"deb {mirror()} {release}-backports main\n"
        )

    def hold_services(self):
        """Keeps packages from starting them."""
        self.write("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n").chmod(0o755)

    def copy(self, path):
        succeed("cp", "-a", self.path, path)
        return Root(path)

    def ours(self):
        """Whatever is named after the project, outside the test's own files."""
        paths = everything_in(self.path)
        marks = ("streamcap", "scap-", "scap.", "scapctl", "-scap")
        return {p for p in paths if any(m in p for m in marks) and not p.startswith("srv/")}


def bootstrap(release, path):
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    succeed("unshare", "--mount", "debootstrap", "--variant=minbase", release, path, mirror())
    root = Root(path)
    root.apt("clean")
    # Nothing here needs to outlast a crash.
    root.write("etc/dpkg/dpkg.cfg.d/unsafe-io", "force-unsafe-io\n")
    return root
