"""Sensors with few rights, little locked memory, or no module."""

import os
from pathlib import Path

import pytest
from operator_sensor import NOBODY, as_daemon_and_nobody, inspect
from operator_traffic import alerted, http_attack

from support.backlog import paging, pile_up
from support.paths import ROOT
from support.running import Running, worker_held
from support.sending import keep_frames_for_xdp
from support.traffic import KIB, MIB, download, interleave

NICENESS_BELOW_ENGINE = 5


def only(*capabilities):
    """A command's prefix. As in a container, it is root with no other capability."""
    if ROOT.stat().st_uid != 0:  # under sudo, to reach the programs in a user's home
        capabilities += ("dac_read_search",)
    kept = "".join(f",+{name}" for name in capabilities)
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"]


def listen_with(prefix, bed, engine, *options):
    command = engine.command(bed.sensor_interface, options=["cutoff=8K", *options])
    return Running(bed.wrap([*prefix, *command]), engine.directory, engine.ready)


def cut_an_attack(bed, engine):
    """Returns how many of its packets the kernel dropped."""
    frames = download(1, MIB, b"MARKER")
    engine.wait_for(lambda stats: stats["running"])
    inspect(bed, engine, frames[:40])
    stats = inspect(bed, engine, frames[40:])
    assert stats["filtered_by"]["cutoff"] > 1000
    return stats["kernel_dropped"]


def threads(pid):
    return {
        task: (task / "comm").read_text().strip() for task in Path(f"/proc/{pid}/task").iterdir()
    }


def intake_lead(pid):
    intakes = (int(task.name) for task, name in threads(pid).items() if name == "scap-intake")
    (niceness,) = {os.getpriority(os.PRIO_PROCESS, intake) for intake in intakes}
    return os.getpriority(os.PRIO_PROCESS, pid) - niceness


def test_a_daemon_without_root_or_locked_memory_cuts_counts_and_pages(
    engine_class, bed, open_dir, tmp_path
):
    """Only root may enter the directory of the spool and the ledger."""
    engine = engine_class(open_dir)
    engine.ledger_file = tmp_path / "ledger.jsonl"
    options = ["threads=1", "cutoff=128K", f"ledger={engine.ledger_file}", *paging(tmp_path)]
    no_locking = ["prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock,-sys_resource"]
    burst = interleave(download(number, 100 * KIB, b"MARKER") for number in range(2, 62))
    with as_daemon_and_nobody(bed, engine, options, no_locking) as pid:
        with worker_held(pid):
            assert pile_up(bed, engine, burst, pid)["spool_packets"] > len(burst) / 2
        assert engine.wait_for_packets(len(burst))["delivered"] == len(burst)
        frames = download(1, MIB, b"MARKER")
        inspect(bed, engine, frames[:200])
        assert inspect(bed, engine, frames[200:])["kernel_dropped"] > 800
        for task in threads(pid):
            status = (task / "status").read_text()
            assert f"Uid:\t{NOBODY}" in status and "CapPrm:\t" + "0" * 16 in status
    assert alerted(engine) == set(range(1, 62))
    assert len(engine.ledger()) == 1


def test_the_documented_capabilities_are_enough(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    rights = ["prlimit", "--memlock=65536", *only("net_raw", "bpf", "sys_nice", "net_admin")]
    with listen_with(rights, bed, engine, *paging(tmp_path, memory="32M")) as running:
        assert cut_an_attack(bed, engine) > 1000
        assert intake_lead(running.process.pid) == NICENESS_BELOW_ENGINE
        assert "CAP_" not in running.stop()
    assert alerted(engine) == {1}


def test_with_net_raw_alone_it_works_and_names_what_is_missing(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    with listen_with(["prlimit", "--nice=0", *only("net_raw")], bed, engine) as running:
        in_kernel = cut_an_attack(bed, engine)
        output = running.stop()
    # Some hosts let anyone load a socket filter.
    assert bool(in_kernel) != ("it needs CAP_BPF); cutting flows in user space" in output)
    assert "CAP_SYS_NICE" in output
    assert alerted(engine) == {1}


def test_xdp_works_with_its_capabilities_and_names_a_missing_one(engine_class, bed, tmp_path):
    engine, xdp = engine_class(tmp_path), ["backend=xdp", "mirror=yes"]
    status, output = engine.attempt(
        bed.sensor_interface,
        options=xdp,
        wrap=lambda command: bed.wrap([*only("net_raw", "bpf"), *command]),
    )
    assert status != 0 and "CAP_NET_ADMIN" in output
    keep_frames_for_xdp(bed)
    with listen_with(only("net_raw", "bpf", "net_admin"), bed, engine, *xdp) as running:
        assert cut_an_attack(bed, engine) > 1000
        running.stop()
    assert alerted(engine) == {1}


@pytest.mark.skipif(Path("/sys/module/streamcap").exists(), reason="the module is loaded")
def test_without_the_module_auto_falls_back_and_kmod_fails(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    status, output = engine.attempt(bed.sensor_interface, options=["backend=kmod"], wrap=bed.wrap)
    assert status != 0
    assert "backend kmod: cannot open /dev/streamcap" in output and "dkms autoinstall" in output
    with engine.listen(bed, options=["backend=auto"]) as running:
        engine.wait_for(lambda stats: stats["running"])
        assert inspect(bed, engine, http_attack(1))["backend"] == "afpacket"
        assert "using AF_PACKET (the module is not loaded)" in running.stop()
    assert alerted(engine) == {1}
