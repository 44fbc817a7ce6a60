"""The staged module source, built by the real DKMS in trees of the test's own."""

from scap_eval.rig.process import require_tool
from support.guest.guest import MODULES
from support.paths import STAGE
from support.running import run


def test_dkms_builds_the_staged_tree_with_the_projects_version(kernel, tmp_path):
    version = run([STAGE / "bin/scapctl", "version"], tmp_path)[1].split()[-1]
    trees = ["--dkmstree", tmp_path, "--installtree", tmp_path, "--sourcetree", STAGE / "src"]
    # No such release is installed, so DKMS finds no signing tool and leaves the host's keys alone.
    target = ["-k", "0.0-test", "--kernelsourcedir", MODULES / kernel / "linux/build"]
    for action in (["add"], ["build", *target]):
        status, output = run([MODULES / "dkms", *action, f"streamcap/{version}", *trees], tmp_path)
        assert status == 0, output
    (module,) = tmp_path.glob(f"streamcap/{version}/0.0-test/*/module/streamcap.ko")
    assert run([require_tool("modinfo"), "-F", "version", module], tmp_path) == (0, f"{version}\n")
