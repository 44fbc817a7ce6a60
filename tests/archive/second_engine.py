"""Runs scapctl reinspect with the command line of a test's engine."""

from collections import Counter

from scap_eval.formats.alerts import read_alerts
from support.engines import Snort3, Suricata
from support.paths import SURICATA
from support.skips import need_snort, need_snort3


def offline(engine, rules=None):
    if isinstance(engine, Suricata):
        return [
            SURICATA,
            "-S",
            rules or engine.rules,
            *engine.arguments,
            "--set",
            "stream.reassembly.randomize-chunk-size=no",
        ]
    program = need_snort3() if isinstance(engine, Snort3) else need_snort()
    return [program, "-c", engine.config, "-y", "-U", "-H"]


def late_log(engine):
    return engine.directory / (
        "scap-late-eve.json" if isinstance(engine, Suricata) else "scap-late-alert"
    )


def reinspect(scapctl, engine, *options):
    """At idle priority it would starve beside the other tests."""
    result = scapctl("reinspect", engine.ledger_file, "--urgent", *options, "--", *offline(engine))
    assert result.status == 0, result.err
    return result


def late_alerts(engine):
    return read_alerts(late_log(engine)) if late_log(engine).exists() else []


def by_client_port(alerts):
    return Counter(max(alert.flow.src_port, alert.flow.dst_port) for alert in alerts)
