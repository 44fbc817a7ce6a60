"""The staged module source, built by the real DKMS in trees of the test's own."""

from scap_eval.rig.process import require_tool
from support.guest.guest import MODULES
from support.paths import ROOT, STAGE
from support.running import run


def dkms_for(kernel, directory):
    """The command, the kernel's release for it, and its further arguments for a build."""
    linux = (MODULES / kernel / "linux").resolve()
    if (tools := linux / "tools").exists():
        # A kernel of another suite has that suite's DKMS, in a root where its headers are in place.
        (release,) = tools.glob("lib/modules/*")
        inside = [ROOT / "scripts/in-root.sh", tools, STAGE / "src", directory, "--"]
        return [*inside, "dkms"], release.name, []
    # No such release is installed, so DKMS finds no signing tool and leaves the host's keys alone.
    dkms = [MODULES / "dkms", "--installtree", directory]
    return dkms, "0.0-test", ["--kernelsourcedir", linux / "build"]


def test_dkms_builds_the_staged_tree_with_the_projects_version(kernel, tmp_path):
    version = run([STAGE / "bin/scapctl", "version"], tmp_path)[1].split()[-1]
    dkms, release, headers = dkms_for(kernel, tmp_path)
    trees = ["--dkmstree", tmp_path, "--sourcetree", STAGE / "src"]
    for action in (["add"], ["build", "-k", release, *headers]):
        status, output = run([*dkms, *action, f"streamcap/{version}", *trees], tmp_path)
        assert status == 0, output
    (module,) = tmp_path.glob(f"streamcap/{version}/{release}/*/module/streamcap.ko*")
    assert run([require_tool("modinfo"), "-F", "version", module], tmp_path) == (0, f"{version}\n")
