"""What is particular to the second look with Snort 3: its logs, and what its Lua may ask for."""

import json
import shutil

import pytest
from second_engine import by_client_port, late_alerts, late_log, offline, reinspect
from test_reinspect import BOTH, DEEP, LATE, RULE, cut, talk

from support.engines import Snort3
from support.paths import DAQ3_DIR
from support.scapctl import NO, YES
from support.traffic import KIB, json_lines

pytestmark = pytest.mark.usefixtures("snort3")


def attempt(scapctl, engine, *words):
    return scapctl("reinspect", "--urgent", engine.ledger_file, "--", *offline(engine), *words)


@pytest.mark.parametrize(
    "fields",
    ["nil", "'timestamp msg gid sid proto src_addr src_port dst_addr dst_port pkt_num'"],
    ids=["default", "own"],
)
def test_a_json_log_gets_late_alerts_of_its_kind(scapctl, archive, tmp_path, fields):
    """Snort does not escape the message."""
    engine = Snort3(tmp_path, RULE.replace('msg:"m"', r'msg:"a \"b\", c:\\d"'))
    engine.configure("alert_fast = nil", f"alert_json = {{ file = true, fields = {fields} }}")
    cut(engine, archive)
    assert "; 3 late alerts" in reinspect(scapctl, engine).out
    events = json_lines(tmp_path / "scap-late-alert.json")
    ports = [e.get("dst_port") or int(e["dst_ap"].split(":")[1]) for e in events]
    assert sorted(ports) == [DEEP, BOTH, BOTH]
    assert all(e["scap"]["late"] and "pkt_num" not in e for e in events)
    assert fields == "nil" or events[0]["msg"] == 'a "b", c:\\d'
    engine.ledger_file.with_suffix(".jsonl.looks").unlink()
    asked = scapctl("ledger", engine.ledger_file, "--alert", input=json.dumps(events[0]).encode())
    assert asked.status == NO and f":{ports[0]}" in asked.out
    assert "; 0 late alerts" in reinspect(scapctl, engine).out


def test_a_log_that_names_no_flows_is_of_no_use(scapctl, archive, tmp_path):
    engine = Snort3(tmp_path, RULE)
    engine.configure("alert_fast = nil", "alert_json = { file = true, fields = 'timestamp rule' }")
    result = attempt(scapctl, cut(engine, archive))
    assert result.status == 1 and "with --alerts" in result.err


@pytest.mark.parametrize(
    "naming", [["--id-zero", "--run-prefix", "s"], ["--id-zero", "--id-subdir"]]
)
def test_the_logs_of_packet_threads_are_found(scapctl, archive, tmp_path, naming):
    engine = Snort3(tmp_path, RULE)
    (tmp_path / engine.alert_file).unlink(missing_ok=True)
    engine.arguments += naming
    assert attempt(scapctl, cut(engine, archive), *naming, "-z", "2").status == 0
    assert not (tmp_path / engine.alert_file).exists()
    assert by_client_port(late_alerts(engine)) == LATE


def test_what_belongs_to_the_live_engine_is_left_alone(scapctl, archive, tmp_path):
    engine = cut(Snort3(tmp_path, RULE), archive)
    (own := tmp_path / "own").mkdir()
    engine.configure(
        f"output = {{ logdir = '{own}', quiet = true }}",
        f"process = {{ daemon = true, chroot = '{own}' }}",
        f"host_cache = {{ dump_file = '{own}/hosts' }}",
        f"daq = {{ module_dirs = {{ '{DAQ3_DIR}' }}, modules = {{ {{ name = 'scap' }} }} }}",
        "alert_fast.packet, alert_csv, log_pcap = true, { file = true }, {}",
        "ips.include = nil",
        f"snort = {{ ['-R'] = '{engine.rules}', ['-q'] = true, ['-z'] = 2,",
        f"    ['--create-pidfile'] = '{own}/pid' }}",
    )
    reinspect(scapctl, engine)
    assert not list(own.iterdir()) and len(late_log(engine).read_text().splitlines()) == 3
    assert by_client_port(late_alerts(engine)) == LATE


def test_the_configuration_stays_in_its_sandbox(scapctl, archive, tmp_path):
    engine = cut(Snort3(tmp_path, RULE), archive)
    (sandbox := tmp_path / "sandbox.lua").write_text(
        "sandbox_env = { table = table, ipairs = ipairs }\n"
    )
    engine.configure(f"if io then io.open('{tmp_path}/escaped', 'w') end")
    result = attempt(scapctl, engine, "--lua-sandbox", sandbox)
    assert result.status == 0 and not (tmp_path / "escaped").exists(), result.err
    assert by_client_port(late_alerts(engine)) == LATE


MAGIC = 'file_id (msg:"a"; file_meta:type A, id 1; file_data; content:"AAAA"; gid:4; sid:1;)\n'


@pytest.mark.parametrize(
    ("rules", "more", "words"),
    [
        ("", [], "has not loaded any rule"),
        (MAGIC, [], "has not loaded any rule"),
        ("include none.rules\n", [], "none.rules"),
        (None, ["--bpf", f"port {DEEP}"], "give it no filter"),
        (None, ["--lua", "error('it is broken')"], "it is broken"),
    ],
    ids=["no rule", "file types", "no rule file", "a filter", "bad Lua"],
)
def test_a_run_that_inspects_nothing_pays_nothing(scapctl, archive, tmp_path, rules, more, words):
    engine = cut(Snort3(tmp_path, RULE), archive)
    if rules is not None:
        engine.rules.write_text(rules)
    result = attempt(scapctl, engine, *more)
    assert result.status == 1 and words in result.err
    assert scapctl("ledger", engine.ledger_file).status == NO


def test_rules_of_a_service_alone_count(scapctl, archive, tmp_path):
    engine = cut(Snort3(tmp_path, RULE), archive, talk(1, 90 * KIB))
    engine.rules.write_text('alert file (content:"MARKER"; sid:1;)\n')
    reinspect(scapctl, engine)
    assert scapctl("ledger", engine.ledger_file).status == YES


def test_root_may_run_a_snort_that_becomes_another_user_behind_a_wrapper(scapctl, open_dir):
    engine = cut(Snort3(open_dir, RULE), open_dir / "archive")
    shutil.chown(open_dir, "nobody")
    engine.configure("assert(os.getenv('WRAPPED'))", "process = { set_uid = 'nobody' }")
    command = ["env", "WRAPPED=1", *offline(engine)]
    result = scapctl("reinspect", "--urgent", engine.ledger_file, "--", *command)
    assert result.status == 0 and by_client_port(late_alerts(engine)) == LATE, result.err
