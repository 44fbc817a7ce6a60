"""A live Snort 3's triage finds the rules of its command line, and again at a reload."""

import re
import shutil
from pathlib import Path

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import Snort3

pytestmark = pytest.mark.usefixtures("snort3")


def rules(*sids):
    return "".join(
        f'alert tcp any any -> any any (content:"zq-4711-{sid}",nocase; sid:{sid};)\n'
        for sid in sids
    )


def test_the_command_line_has_rules_too(bed, tmp_path):
    engine = Snort3(tmp_path, rules(1))
    files = {
        "given.rules": rules(2),
        "tree/deep/any.name": rules(3),
        "tree/.hidden/a.rules": rules(100),
        "first/found.rules": rules(4, 5),
        "found.rules": rules(101),
        "tweak.lua": "ips.rules = 'include found.rules '",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    engine.configure("include(tweaks .. '.lua')")
    arguments = ["-R", "given.rules", "--rule-path=tree", "--rule", rules(6), "--tweaks", "tweak"]
    arguments += ["--include-path", "first", "--lua", f"ips.states = [[{rules(7)}]] -- the end"]
    with engine.listen(bed, *arguments) as running:
        running.wait_for_output("triage: loaded 7 literals from 7 rules")
        running.stop()
    assert re.search(r"total rules loaded: 7\n", running.output())


def test_a_reload_evaluates_the_configuration_again_as_another_user(bed, open_dir):
    engine = Snort3(open_dir, rules(1))
    for path in (open_dir, *open_dir.iterdir()):
        shutil.chown(path, "nobody")
    with engine.listen(bed, "-u", "nobody", "--create-pidfile") as running:
        running.wait_for_output("triage: loaded 1 literals")
        pid = (open_dir / "snort.pid").read_text()
        engine.configure(f"ips.rules = [[{rules(2, 3)}]]")
        running.send(engine.reload_signal)
        running.wait_for_output("triage: reloaded 3 literals")
        assert (open_dir / "snort.pid").read_text() == pid
        running.stop()


def test_in_a_chroot_a_reload_reads_the_earlier_files_again(bed, tmp_path):
    """The root has no Snort to evaluate the configuration."""
    engine = Snort3(tmp_path, rules(1))
    engine.config = engine.config.name
    with engine.listen(bed, "-t", tmp_path) as running:
        wait_until(Path(f"/proc/{running.process.pid}/root/test.rules").exists, PATIENCE, "-t")
        engine.rules.write_text(rules(1, 2))
        running.send(engine.reload_signal)
        running.wait_for_output("triage: reloaded 2 literals")
        running.stop()
