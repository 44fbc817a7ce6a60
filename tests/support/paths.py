"""Where the programs under test are."""

import os
from pathlib import Path

from scap_eval.engines.locate import find_program


def _found(name):
    program = find_program(name)
    return program and str(program)


ROOT = Path(__file__).resolve().parents[2]
STAGE = ROOT / "build/stage"
PROGRAMS = ROOT / "build/tests"
SHARED = (ROOT / os.environ.get("SCAP_TEST_DATA", "../shared")).resolve()

SURICATA = STAGE / "bin/suricata"
UNPATCHED_SURICATA = STAGE / "libexec/suricata-unpatched"
SURICATA_YAML = STAGE / "etc/suricata/suricata.yaml"
SURICATA_RULES = STAGE / "share/suricata/rules"
PLUGIN = STAGE / "lib/suricata/scap.so"
STAGED_DAQ_DIR = STAGE / "lib/daq"
# Without a libdaq of the system's, the module is built for the tests alone: see mk/daq.mk.
DAQ_DIR = STAGED_DAQ_DIR if STAGED_DAQ_DIR.exists() else PROGRAMS / "plain/daq"
SNORT = _found("snort")
SNORT3 = _found("snort3")
DAQ3_DIR = STAGE / "lib/daq3"
SPD = STAGE / "lib/snort_dynamicpreprocessor/libsf_spd_preproc.so"

# Of the C clients. TSan is slow, so only make test-threads gives it to every test.
BUILDS = ["plain", "sanitized", *["threads"] * bool(os.environ.get("SCAP_ALL_THREADED"))]
