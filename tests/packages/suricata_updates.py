"""Updates of Debian's suricata package, in an archive of their own.

Both are made from the real packages, since compiling Suricata would take ten minutes for each.
"""

import re
import shutil

from installed import succeed


def _replace(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_bytes(), flags=re.MULTILINE)
    assert count, path
    path.write_bytes(text)


class Updates:
    def __init__(self, archive, work, deb, dsc):
        self.archive, self.work, self.deb, self.dsc = archive, work, deb, dsc
        self.version = succeed("dpkg-deb", "--field", deb, "Version").strip()
        self.upstream = re.search(r":(.*)-", self.version)[1]
        archive.mkdir()

    def _publish(self, version, change=lambda tree: None):
        tree = self.work / "binary"
        succeed("dpkg-deb", "--raw-extract", self.deb, tree)
        _replace(tree / "DEBIAN/control", rb"^Version: .*", f"Version: {version}".encode())
        (tree / "DEBIAN/md5sums").unlink()
        change(tree)
        succeed("dpkg-deb", "-Znone", "--build", tree, self.archive)
        shutil.rmtree(tree)
        scan = "dpkg-scanpackages . >Packages && dpkg-scansources . >Sources"
        succeed("sh", "-c", scan, cwd=self.archive)
        return version

    def publish_revision(self):
        """The same engine, as after a fix of the packaging."""
        return self._publish(f"{self.version}.1")

    def publish_release(self):
        """The engine and its source package name a later version of Suricata."""
        old, new = self.upstream.encode(), f"{self.upstream}9".encode()
        version, tree = f"1:{new.decode()}-1", self.work / "source"
        succeed("dpkg-source", "--no-check", "--no-copy", "-x", self.dsc, tree)
        _replace(tree / "configure.ac", rb"(?<=AC_INIT\(\[suricata\],\[)[^]]*", new)
        _replace(tree / "debian/changelog", re.escape(self.version.encode()), version.encode())
        # This format packs the tree as it is.
        (tree / "debian/source/format").write_text("1.0\n")
        succeed("dpkg-source", "-sn", "-z1", "--build", tree, cwd=self.archive)
        shutil.rmtree(tree)

        def rename(tree):
            _replace(tree / "usr/bin/suricata", re.escape(old) + b" RELEASE\0", new + b" UPDATE\0")

        return self._publish(version, rename)
