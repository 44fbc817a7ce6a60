"""Installing, and the main job that every kind of install must do."""

import json
import os
import re
import subprocess

from scap_eval.formats.alerts import read_alerts
from scap_eval.formats.labels import read_labels
from scap_eval.scoring.matching import score
from support.paths import ROOT, SURICATA_YAML

LONG_ENOUGH = 3600
# NET_ADMIN, NET_RAW, SYS_NICE and BPF
CAPABILITIES = sum(1 << number for number in (12, 13, 23, 39))
TRACE_NETWORKS = ["--set", "vars.address-groups.HOME_NET=[198.18.0.0/15,2001:db8::/32]"]
TRACE_NETWORKS += ["--set", "vars.address-groups.EXTERNAL_NET=any"]
REPEATABLE = ["--set", "stream.reassembly.randomize-chunk-size=no"]
REPEATABLE += ["--set", "detect.sgh-mpm-caching=no"]


def attempt(*command, cwd=ROOT, **environment):
    """Without the variables of the make that may be running these tests."""
    inherited = {k: v for k, v in os.environ.items() if not re.match("MAKE|MFLAGS", k)}
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=LONG_ENOUGH,
    )


def succeed(*command, **settings):
    done = attempt(*command, **settings)
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


def everything_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")}


def example_program():
    """The one in the man page."""
    page = (ROOT / "man/libstreamcap.3").read_text()
    source = page.rpartition(".EX\n")[2].partition(".EE")[0]
    return source.replace("\\&", "").replace("\\-", "-").replace("\\e", "\\")


def found_by_stock_capture(trace, directory):
    """Indexes of the labels that Suricata's own reader finds: the mark for an install to meet."""
    command = [ROOT / "build/stage/bin/suricata", "-c", SURICATA_YAML, "--runmode", "single"]
    command += ["-r", trace / "trace.pcap", "-S", ROOT / "rules/suricata.rules"]
    succeed(*command, *TRACE_NETWORKS, *REPEATABLE, cwd=directory)
    labels = read_labels(trace / "labels.jsonl")
    found = score(labels, read_alerts(directory / "eve.json")).found
    assert len(found) > 0.8 * len(labels)
    return found


def check_main_job(run, prefix, directory, expected):
    """run() starts a command in the directory, which has the labelled trace."""
    options = "--capture-plugin-args=stats-file=stats.json,ledger=ledger.jsonl"
    rules = ["-S", f"{prefix}/share/streamcap/rules/suricata.rules"]
    engine = [f"{prefix}/bin/suricata-scap", "--scap=file:trace.pcap"]
    output = run(*engine, options, *rules, *TRACE_NETWORKS, *REPEATABLE)
    assert not re.search(r"^(E|W|Error|Warning):", output, re.MULTILINE), output
    labels = read_labels(directory / "labels.jsonl")
    assert score(labels, read_alerts(directory / "eve.json")).found == expected

    seen = json.loads((directory / "stats.json").read_text())["seen"]
    assert f" {seen}\n" in run(f"{prefix}/bin/scapctl", "metrics", "stats.json")
    assert '"type":"http"' in run(f"{prefix}/bin/scap-http", "trace.pcap")

    (directory / "example.c").write_text(example_program())
    flags = f"$(PKG_CONFIG_PATH='{prefix}/lib/pkgconfig' pkg-config --cflags --libs streamcap)"
    run("sh", "-c", f'eval "cc -Wall -Werror example.c {flags}"')
    assert "bytes to port 80\n" in run("./a.out", "file:trace.pcap")
