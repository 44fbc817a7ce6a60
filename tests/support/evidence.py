"""Has the engines keep what an incident review relies on, and reads it back."""

from scap_traces.pcap import read_pcap

from .engines import Snort, Snort3, Suricata
from .paths import SURICATA_RULES

EVE = """{eve-log: {enabled: yes, filename: eve.json, types:
    [alert, anomaly, flow, http, stats, {files: {force-hash: [sha256]}}]}}"""
PCAP_LOG = "{pcap-log: {enabled: yes, filename: logged.pcap}}"
LOG_RULE = "log ip any any -> any any (sid:999;)"


def event_rules(protocol="*"):
    """Suricata's rules for what its decoders and parsers find amiss."""
    paths = sorted(SURICATA_RULES.glob(f"{protocol}-events.rules"))
    assert paths
    return "".join(path.read_text() for path in paths)


def witness(engine_class, directory, rules):
    """An engine that logs every packet, and alerts on whatever it finds amiss."""
    if engine_class is Suricata:
        engine = Suricata(directory, f"{rules}\n{event_rules()}")
        engine.use_outputs(EVE, PCAP_LOG)
        return engine
    if engine_class is Snort3:
        engine = Snort3(directory, rules)
        engine.configure("ips.enable_builtin_rules = true")
        # The tests encode their URIs on purpose.
        engine.configure("suppress = { { gid = 119, sid = 1 } }")
        # Its own packet log leaves out the packets of a flow that it does not inspect.
        engine.wrapper = ["--daq", "dump", "--daq-var", "dump-rx=logged.pcap"]
        engine.wrapper += ["--daq-var", "output=none"]
        return engine
    engine = Snort(directory, f"{rules}\n{LOG_RULE}")
    strict = engine.config.read_text().replace("timeout 180,", "timeout 180, detect_anomalies,")
    engine.config.write_text("config autogenerate_preprocessor_decoder_rules\n" + strict)
    engine.packet_log = ["-L", "logged.pcap"]
    return engine


def logged_frames(engine):
    return [frame for path in engine.directory.glob("logged.pcap*") for _, frame in read_pcap(path)]


def files(engine):
    """Suricata's records of files, each with its flow's client port."""
    return [
        (max(event["src_port"], event["dest_port"]), event["fileinfo"])
        for event in engine.events("fileinfo")
    ]
