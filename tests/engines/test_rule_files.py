"""Triage finds the rule files of each real engine, and follows their changes."""

import pytest

from support.engines import Snort, Suricata
from support.paths import SURICATA_YAML
from support.running import Running


def rules(*sids):
    return "".join(
        f'alert tcp any any -> any any (msg:"m"; content:"zq-{sid}-4711"; sid:{sid};)\n'
        for sid in sids
    )


def loaded(count, verb="loaded"):
    return f"triage: {verb} {count} literals from {count} rules"


def write_yaml(engine, directory, names, more=""):
    stock = SURICATA_YAML.read_text().replace("\ndefault-rule-path:", "\nold-path:")
    stock = stock.replace("\nrule-files:", "\nold-files:")
    path = engine.directory / "suricata.yaml"
    path.write_text(f"{stock}\ndefault-rule-path: {directory}\nrule-files: {names}\n{more}")
    return path


def test_suricata_gives_its_list_and_the_extra_file_at_each_reload(bed, tmp_path):
    engine = Suricata(tmp_path, rules(1))
    for name, sids in {"old/a": [2], "old/b": [3], "new/a": [4, 5, 6], "c": [7]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.rules").write_text(rules(*sids))
    config = write_yaml(engine, "old", '["*.rules", gone.rules]')
    command = engine.command(bed.sensor_interface, "-c", config, options=["threads=2"])
    command[command.index("-S")] = "-s"
    with Running(bed.wrap(command), tmp_path, engine.ready) as running:
        assert loaded(3) in running.output()
        write_yaml(engine, tmp_path / "new", f"[a.rules, {tmp_path}/c.rules]")
        running.send(engine.reload_signal)
        running.wait_for_output(loaded(5, "reloaded"))
        running.wait_for_output(engine.reloaded)
        engine.rules.write_text(rules(1, 8))
        running.send(engine.reload_signal)
        running.wait_for_output(loaded(6, "reloaded"))
        assert running.stop().count("triage: reloaded") == 2


def test_suricatas_exclusive_file_replaces_its_list(bed, tmp_path):
    engine = Suricata(tmp_path, rules(1, 2))
    with engine.listen(bed) as running:
        assert loaded(2) in running.stop()


def test_suricata_takes_lists_from_its_yaml(bed, tmp_path):
    engine = Suricata(tmp_path, rules(1))
    (tmp_path / "a.rules").write_text(rules(2))
    (tmp_path / "b, c.rules").write_text(rules(3, 4))
    lists = """
scap:
  - interface: default
    triage-rules:
      - a.rules
      - "b, c.rules"
    never-cut: [22, 198.18.0.0/24, "2001:db8::/32"]
"""
    with engine.listen(bed, "-c", write_yaml(engine, ".", "[]", lists)) as running:
        assert loaded(3) in running.output()
        (tmp_path / "a.rules").write_text(rules(2, 5))
        running.send(engine.reload_signal)
        running.wait_for_output(loaded(4, "reloaded"))
        running.stop()


def test_suricata_gives_its_variables_reputation_and_datasets(bed, tmp_path):
    engine = Suricata(
        tmp_path,
        "alert ip any any -> any any (iprep:any,Bad,>,5; sid:1;)\n"
        "alert ip $DC_SERVERS any -> any any (sid:2;)\n"
        "alert dns any any -> any any (dns.query; dataset:isset,bad; sid:3;)\n",
    )
    (tmp_path / "categories").write_text("1,Bad,Bad hosts\n")
    (tmp_path / "bad.list").write_text("198.19.0.7,1,10\n198.19.0.8,1,10\n")
    (tmp_path / "names.lst").write_text("enE0NzExLmV4YW1wbGU=\n")
    lists = f"""
reputation-categories-file: {tmp_path}/categories
default-reputation-path: {tmp_path}
reputation-files: [bad.list]
"""
    config = write_yaml(engine, ".", "[]", lists)
    dataset = f"\ndatasets:\n  bad: {{type: string, load: {tmp_path}/names.lst}}\n"
    config.write_text(config.read_text().replace("\ndatasets:\n", dataset))
    with engine.listen(bed, "-c", config) as running:
        assert "the rules list 2 networks and 1 names" in running.output()
        (tmp_path / "bad.list").write_text("198.19.0.7,1,10\n")
        servers = 'DC_SERVERS: "[198.18.0.1,198.18.0.3,198.18.0.5]"'
        config.write_text(config.read_text().replace('DC_SERVERS: "$HOME_NET"', servers))
        running.send(engine.reload_signal)
        running.wait_for_output("the rules list 4 networks and 1 names")
        running.stop()


@pytest.fixture
def snort_engine(snort, tmp_path):
    engine = Snort(tmp_path, rules(1))
    for name, sids in {"usual/a": [2], "usual/b": [3, 4], "other/a": [5, 6, 7]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.rules").write_text(rules(*sids))
    with engine.config.open("a") as config:
        config.write("var RULE_PATH usual\ninclude $RULE_PATH/a.rules\n" + rules(8))
    return engine


def test_snort_gives_its_includes_and_later_ones_too(bed, snort_engine):
    with snort_engine.listen(bed) as running:
        assert loaded(3) in running.output()
        with snort_engine.config.open("a") as config:
            config.write("include $RULE_PATH/b.rules\n")
        running.send(snort_engine.reload_signal)
        running.wait_for_output(loaded(5, "reloaded"))
        running.wait_for_output(snort_engine.reloaded)
        running.stop()


def test_snorts_command_line_overrides_a_variable(bed, snort_engine):
    with snort_engine.listen(bed, "-S", "RULE_PATH=other") as running:
        output = running.stop()
    assert "5 Snort rules read" in output
    assert loaded(6) in output  # the file that the configuration alone would name is read too


def test_snort_keeps_each_item_of_a_repeated_variable(bed, snort_engine):
    options = ["triage-rules=usual", "triage-rules=other/a.rules"]
    with snort_engine.listen(bed, options=options) as running:
        assert loaded(6) in running.stop()
    status, output = snort_engine.attempt(
        bed.sensor_interface, options=["never-cut=nonsense", "never-cut=22"], wrap=bed.wrap
    )
    assert status != 0 and 'bad value "nonsense"' in output


def test_a_named_file_that_is_missing_stops_the_engine(bed, tmp_path, engine_class):
    engine = engine_class(tmp_path)
    options = ["triage-rules=gone.rules"]
    status, output = engine.attempt(bed.sensor_interface, options=options, wrap=bed.wrap)
    assert status != 0 and "gone.rules: No such file" in output
