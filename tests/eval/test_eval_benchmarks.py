"""python -m bench, as it is typed in the source tree."""

import gzip
import sys

import pytest

from scap_traces.generate import TRACE_NAME, generate
from support.paths import ROOT
from support.running import run

RULES = ROOT / "rules/suricata.rules"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trace")
    generate(directory, seed=1, size=4 << 20, attacks=0)
    return directory / TRACE_NAME


def triage(trace, *rules):
    arguments = ["triage", "--rounds", "1", "--trace", trace, "--rules", *rules]
    return run([sys.executable, "-m", "bench", *arguments], ROOT)


def test_triage_reads_gzipped_rules_as_it_does_plain_ones(trace, tmp_path):
    packed = tmp_path / f"{RULES.name}.gz"
    packed.write_bytes(gzip.compress(RULES.read_bytes()))
    status, output = triage(trace, RULES, packed)
    assert status == 0, output
    plain, unpacked = (line for line in output.splitlines() if line.startswith("Triage with"))
    assert unpacked == plain.replace(RULES.name, packed.name) and " 0 literals" not in plain


def test_triage_names_a_damaged_rule_file(trace, tmp_path):
    packed = tmp_path / "cut.rules.gz"
    packed.write_bytes(gzip.compress(RULES.read_bytes())[:-20])
    status, output = triage(trace, packed)
    assert status == 1 and output.startswith(f"bench: {packed}: Compressed file ended")
