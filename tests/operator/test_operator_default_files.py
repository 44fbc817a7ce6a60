"""With no options, a live capture keeps a ledger and statistics, and scapctl finds both."""

import json
import os
import shutil
import signal
import time
from contextlib import ExitStack

import pytest
from operator_sensor import NOBODY, as_daemon_and_nobody, inspect
from operator_traffic import http_attack

from scap_eval.bed import Bed
from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE, Accounts
from support.backlog import in_own_mounts
from support.engines import Snort, Suricata
from support.paths import STAGE
from support.running import Running, run
from support.sending import play
from support.traffic import MIB, download, json_lines, saved

SCAPCTL = STAGE / "bin/scapctl"
LEDGER = "scap-ledger.jsonl"


@pytest.fixture
def run_dir(tmp_path):
    return tmp_path / "run"


def unconfigured(engine_class, directory, run_dir, name="sensor0"):
    engine = engine_class(directory)
    engine.options = [f"spool-dir={engine.spool_dir}", "threads=1"]
    engine.stats_file = run_dir / f"{engine.name}-{name}.json"
    engine.ledger_file = directory / LEDGER
    return engine


def scapctl(*arguments, prefix=()):
    return run([*prefix, SCAPCTL, *arguments], "/")


def names(directory):
    return {path.name for path in directory.glob("*.json")}


def test_scapctl_finds_a_sensor_and_its_ledger(engine_class, bed, tmp_path, run_dir):
    engine = unconfigured(engine_class, tmp_path / "log", run_dir)
    with engine.listen(bed, options=["cutoff=8K"]) as running:
        inspect(bed, engine, download(1, MIB))
        status, output = scapctl("status")
        assert status == 0 and output.startswith("sensor0: step ")
        assert (
            f"{engine.name}, process {running.process.pid}; ledger: {engine.ledger_file}" in output
        )
        running.stop()
    assert len(engine.ledger()) == 1
    status, output = scapctl("ledger", "--host", "198.18.0.1")
    assert status == 1 and "198.18.0.1:20001" in output
    assert scapctl("status")[0] == 3


def test_none_turns_each_off_and_a_file_gets_neither(engine_class, bed, tmp_path, run_dir):
    engine = unconfigured(engine_class, tmp_path, run_dir)
    engine.read(saved(tmp_path / "in.pcap", http_attack(1)))
    with engine.listen(bed, options=["ledger=none", "stats-file=none"]) as running:
        running.stop()
    assert not [*tmp_path.glob("*ledger*"), *tmp_path.glob("none*"), *names(run_dir)]
    assert "found no sensor" in scapctl("status")[1]


def test_sensors_that_share_a_log_directory_never_share_a_name(snort, bed, tmp_path, run_dir):
    """Only captures of different interfaces may share a ledger."""
    bed.add_pair("replay1", "sensor1")
    logs = tmp_path / "log"
    logs.mkdir()
    with ExitStack() as stack:
        elsewhere = stack.enter_context(Bed())
        for number, (engine_class, place, source, more) in enumerate(
            [
                (Suricata, bed, "sensor0", ["--scap=sensor1"]),
                (Snort, bed, "sensor0", []),
                (Snort, bed, "sensor0", []),
                (Snort, elsewhere, "sensor0", []),
            ]
        ):
            engine = unconfigured(engine_class, tmp_path / str(number), run_dir)
            command = [
                logs if word == engine.directory else word for word in engine.command(source)
            ]
            stack.enter_context(Running(place.wrap(command + more), engine.directory, engine.ready))
        found = {path.stem: json.loads(path.read_text()) for path in run_dir.glob("*.json")}
        status, output = scapctl("status")
        assert status == 0 and output.count(": step 0") == 5
        status, output = scapctl("ledger")
        assert status == 2 and output.count(f"{logs}/scap-ledger") == 4
        assert "several" not in scapctl("ledger", "--source", "sensor1")[1]
    assert {name: stats["ledger"] for name, stats in found.items()} == {
        "suricata-sensor0": f"{logs}/scap-ledger.jsonl",
        "suricata-sensor1": f"{logs}/scap-ledger.jsonl",
        "snort-sensor0": f"{logs}/scap-ledger+2.jsonl",
        "snort-sensor0+2": f"{logs}/scap-ledger+3.jsonl",
        "snort-sensor0+3": f"{logs}/scap-ledger+4.jsonl",
    }


def test_the_files_of_ended_sensors_do_not_pile_up(engine_class, bed, tmp_path, run_dir):
    engine = unconfigured(engine_class, tmp_path, run_dir)
    with engine.listen(bed) as running:
        running.send(signal.SIGKILL)
    killed = engine.stats_file.read_text()
    stopped = killed.replace('"running":true', '"running":false')
    for name, text, age in [
        ("killed-lately", killed, 3600),
        ("killed-long-ago", killed, 25 * 3600),
        ("stopped", stopped, 0),
        ("never-started", "", 0),
        ("named", stopped.replace('"default_file":true', '"default_file":false'), 25 * 3600),
    ]:
        (run_dir / f"{name}.json").write_text(text)
        os.utime(run_dir / f"{name}.json", (time.time() - age,) * 2)
    with engine.listen(bed) as running:
        assert engine.stats()["pid"] == running.process.pid
    assert names(run_dir) == {engine.stats_file.name, "killed-lately.json", "named.json"}
    assert len(json_lines(tmp_path / f"{LEDGER}.runs")) == 2


def test_defaults_that_cannot_be_written_cost_only_a_warning(engine_class, bed, tmp_path, run_dir):
    engine = unconfigured(engine_class, tmp_path / "log", run_dir)
    run_dir.touch()
    (tmp_path / "precious").touch()
    for name in [LEDGER, *(f"scap-ledger+{number}.jsonl" for number in range(2, 65))]:
        (engine.directory / name).symlink_to(tmp_path / "precious")
    with engine.listen(bed, options=["cutoff=8K"]) as running:
        play(bed, download(1, MIB, b"MARKER"))
        wait_until((engine.directory / engine.alert_log).read_text, PATIENCE, "the alert")
        output = running.stop()
    assert "no ledger: cannot open" in output and "no stats-file" in output
    assert not (tmp_path / "precious").read_text()


def test_root_writes_through_no_hard_link_of_the_engines_user(snort, bed, tmp_path, run_dir):
    engine, precious = unconfigured(Snort, tmp_path / "log", run_dir), tmp_path / "precious"
    run_dir.mkdir()
    precious.write_text("kept")
    for link in (engine.stats_file, engine.ledger_file, tmp_path / "log/scap-ledger+2.jsonl.runs"):
        os.chown(link.parent, NOBODY, NOBODY)
        link.hardlink_to(precious)
    engine.stats_file = run_dir / "snort-sensor0+2.json"
    with engine.listen(bed, options=["cutoff=8K"]) as running:
        assert precious.read_text() == "kept"
        ledger = engine.wait_for(lambda stats: stats["running"])["ledger"]
        for name in (ledger, f"{ledger}.runs"):
            (tmp_path / "link").hardlink_to(precious)
            (tmp_path / "link").rename(name)
        inspect(bed, engine, download(1, MIB))
        assert "was moved and cannot be opened again" in running.stop()
    assert precious.read_text() == "kept"


def test_a_default_ledger_is_not_the_one_that_another_sensor_has_named(
    snort, bed, tmp_path, run_dir
):
    named = unconfigured(Snort, tmp_path / "named", run_dir)
    other = unconfigured(Snort, tmp_path / "other", run_dir, "sensor0+2")
    with named.listen(bed, options=[f"ledger={other.ledger_file}"]), other.listen(bed):
        assert other.stats()["ledger"] == str(other.directory / "scap-ledger+2.jsonl")


def test_they_work_in_a_daemon_that_has_dropped_root(engine_class, bed, open_dir, run_dir):
    """Suricata is also under Landlock, and Snort in a chroot."""
    engine = unconfigured(engine_class, open_dir, run_dir)
    os.chown(open_dir, NOBODY, NOBODY)
    if engine_class is Suricata:
        engine.arguments += ["--set", "security.landlock.enabled=yes"]
    else:
        engine.arguments += ["-t", open_dir]
        (open_dir / open_dir.relative_to("/")).parent.mkdir(parents=True)
        (open_dir / open_dir.relative_to("/")).symlink_to("/")  # for the PID file's path
    with as_daemon_and_nobody(bed, engine, ["cutoff=8K"]) as pid:
        assert inspect(bed, engine, download(1, MIB))["pid"] == pid
        assert scapctl("status")[0] == 0
    assert len(engine.ledger()) == 1 and engine.ledger_file.stat().st_uid == NOBODY
    assert scapctl("ledger")[0] == 1


@pytest.mark.parametrize("has_flag", [False, True])
def test_snorts_ledger_is_where_its_logs_are(snort, bed, tmp_path, run_dir, has_flag):
    engine = unconfigured(Snort, tmp_path, run_dir)
    logs = tmp_path / "configured"
    logs.mkdir()
    setting = f"var BASE {tmp_path}\nconfig logdir: $BASE/configured\n"
    engine.config.write_text(setting + engine.config.read_text())
    command = [
        word for word in engine.command("sensor0") if has_flag or word not in ("-l", tmp_path)
    ]
    with Running(bed.wrap(command), tmp_path, engine.ready):
        (alerts,) = tmp_path.rglob("alert")
        assert alerts.parent == (tmp_path if has_flag else logs)
        assert engine.stats()["ledger"] == str(alerts.parent / LEDGER)


def test_root_and_a_user_each_have_a_place_and_root_sees_both(
    snort, bed, open_dir, run_dir, monkeypatch
):
    monkeypatch.delenv("SCAP_RUN_DIR")
    shutil.copytree(STAGE / "lib", open_dir / "lib")
    for name in ("run", "shm"):
        (open_dir / name).mkdir()
    (open_dir / "shm").chmod(0o1777)
    private = in_own_mounts(f"mount -B {open_dir}/run /run; mount -B {open_dir}/shm /dev/shm")
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    user += ["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]

    def start(name, prefix):
        engine = unconfigured(Snort, open_dir / name, run_dir)
        engine.directory.chmod(0o777)
        command = engine.command("sensor0")
        command[command.index("--daq-dir") + 1] = open_dir / "lib/daq"
        return Running(bed.wrap([*private, *prefix, *command]), engine.directory, engine.ready)

    with start("root", []), start("user", user) as running:
        assert names(open_dir / "run/streamcap") == {"snort-sensor0.json"}
        assert names(open_dir / f"shm/streamcap-{NOBODY}") == {"snort-sensor0.json"}
        assert scapctl("status", prefix=private)[1].count(": step 0") == 2
        running.stop()
        assert scapctl("status", prefix=private)[0] == 0
    assert (open_dir / "user" / LEDGER).exists()


def test_tcpdump_is_found_while_it_runs_and_is_no_dead_sensor_afterwards(bed, tmp_path, run_dir):
    engine = unconfigured(Suricata, tmp_path / "log", run_dir)
    home, accounts = tmp_path / "home", Accounts(tmp_path)
    home.mkdir()
    accounts.stats_file = run_dir / "tcpdump-sensor0.json"
    shim = ["env", f"LD_PRELOAD={STAGE}/lib/libstreamcap-pcap.so"]
    shim.append(f"SCAP_OPTIONS=spool-dir={accounts.spool_dir},cutoff=8K")
    command = [*shim, "tcpdump", "-Z", "root", "-i", "sensor0", "-w", "/dev/null"]
    with Running(bed.wrap(command), home, "listening on") as tcpdump:
        accounts.wait_for(lambda stats: stats["running"])
        inspect(bed, accounts, download(1, MIB))
        assert "tcpdump, process" in scapctl("status")[1]
        with engine.listen(bed):
            tcpdump.stop()
            status, output = scapctl("status")
            assert status == 0 and "tcpdump, process" not in output
    engine.stats_file.unlink()
    assert accounts.stats()["ledger"] == str(accounts.spool_dir / "tcpdump-ledger.jsonl")
    assert scapctl("ledger")[0] == 1
    assert [path.name for path in home.iterdir()] == ["output.log"]
