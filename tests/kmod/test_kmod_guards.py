"""Who may open the module, how much memory it takes, and when it can be unloaded."""

from types import SimpleNamespace

import pytest
from kmod_probe import PARAMETERS
from kmod_sensors import Sensors

from scap_eval.rig.process import require_tool, wait_until
from support.accounts import PATIENCE
from support.traffic import MIB

NO_CAPABILITY = ["setpriv", "--bounding-set=-net_raw"]
USER_NAMESPACE = ["unshare", "--user", "--map-root-user"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
CONTROLLERS = "/sys/fs/cgroup/cgroup.subtree_control"
GROUP = "/sys/fs/cgroup/small"


@pytest.mark.parametrize("prefix", [NO_CAPABILITY, USER_NAMESPACE], ids=["dropped", "container"])
def test_missing_rights_are_named(sensors, prefix):
    for kind in ("streams", "packets"):
        message = sensors.refusal(kind, prefix=prefix)
        assert "it needs CAP_NET_RAW in the initial user namespace" in message


def test_the_capability_is_what_counts(guest_bed, probes):
    assert probes.start(prefix=NOBODY).ask("open") == "EPERM"
    assert probes.start(prefix=[*USER_NAMESPACE, "--net"]).ask("open") == "EPERM"
    allowed = probes.start(guest_bed, [*NOBODY, "--inh-caps=+net_raw", "--ambient-caps=+net_raw"])
    for kind in ("streams", "packets"):
        allowed.set_up(kind, "map", "start")
        assert allowed.ask("ignored") == 0


def test_nothing_works_until_the_versions_agree(guest, probes, kind):
    probe = probes.start()
    probe.do("open")
    own = probe.ask("version 1")
    assert probe.ask("version -1") == own > 0
    assert probe.ask(f"{kind} {4 * MIB}") == "EPROTO"
    steps = ["rules 25", "start", "stop", "queue", "ignored", "map"]
    assert [probe.ask(step) for step in steps] == ["EINVAL"] * len(steps)
    assert guest.memory_used() == 0
    probe.do("version", f"{kind} {4 * MIB}")
    assert probe.ask(f"{kind} {4 * MIB}") == "EBUSY"


def test_the_limit_is_for_all_instances_together(guest, probes, memory_limit, kind):
    first = probes.start().set_up(kind)
    each = guest.memory_used()
    assert each > 4 * MIB
    memory_limit(2 * each - 1)
    second = probes.start()
    second.do("open", "version")
    assert second.ask(f"{kind} {4 * MIB}") == "EDQUOT"
    assert guest.memory_used() == each
    first.do("close")
    second.do(f"{kind} {4 * MIB}")
    assert guest.memory_used() == each


def test_the_limit_can_be_given_at_loading(guest):
    guest.unload()
    guest.load(f"memory_limit={5 * MIB}")
    limit = int(guest.read(f"{PARAMETERS}/memory_limit"))
    guest.unload()
    assert limit == 5 * MIB


def test_running_out_of_ram_is_an_error_and_kills_nothing(guest, probes, memory_limit):
    memory_limit(1 << 40)
    probe = probes.start()
    for kind in ("streams", "packets"):
        probe.do("open", "version")
        assert probe.ask(f"{kind} {64 << 30}") == "ENOMEM"
        assert guest.memory_used() == 0
    answers = []
    while "ENOMEM" not in answers and len(answers) < 32:
        probe.do("open", "version")
        answers.append(probe.ask(f"{('streams', 'packets')[len(answers) % 2]} {256 * MIB}"))
    probe.end()
    assert answers[-1] == "ENOMEM" and set(answers[:-1]) == {0}


@pytest.fixture
def small_group(guest):
    """A prefix that runs a command in a control group with 48 MiB."""
    guest.shell(f"echo +memory >{CONTROLLERS}; mkdir {GROUP}; echo 48M >{GROUP}/memory.max")
    yield [require_tool("busybox"), "sh", "-ec", f'echo $$ >{GROUP}/cgroup.procs; exec "$@"', "sh"]
    guest.shell(f"rmdir {GROUP}; echo -memory >{CONTROLLERS}")


def test_memory_is_charged_to_the_control_group(guest, small_group, probes, tmp_path, kind):
    # Not on a bed, whose own /sys has no control groups.
    outside = SimpleNamespace(wrap=guest.wrap, sensor_interface="lo")
    message = Sensors(outside, tmp_path).refusal(kind, memory=256 * MIB, prefix=small_group)
    assert "Cannot allocate memory; ask for less memory" in message
    assert guest.memory_used() == 0
    probe = probes.start(prefix=small_group).set_up(kind, memory=16 * MIB)
    assert int(guest.read(f"{GROUP}/memory.current")) >= guest.memory_used() > 16 * MIB
    probe.end()
    assert "oom_kill 0" in guest.read(f"{GROUP}/memory.events")


@pytest.mark.parametrize(
    ("kind", "hold", "let_go"),
    [
        ("streams", [], "close"),
        ("streams", ["queue", "close"], "unqueue"),
        ("streams", ["map", "close"], "unmap"),
        ("packets", ["map", "close"], "unmap"),
    ],
    ids=["descriptor", "queue", "chunks", "ring"],
)
def test_it_cannot_be_unloaded_while_anything_is_left(guest, probes, kind, hold, let_go):
    probe = probes.start().set_up(kind, *hold)
    refused = guest.attempt(require_tool("rmmod"), "streamcap")
    assert refused.returncode != 0 and "in use" in refused.stderr
    assert guest.memory_used() > 0
    probe.do(let_go)
    wait_until(lambda: guest.memory_used() == 0, PATIENCE, "the memory to be freed")
    guest.unload()
