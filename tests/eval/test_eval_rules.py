"""What a rule's text says that it needs, and how rule files reach an engine."""

import gzip

import pytest
from eval_samples import LABEL, MARKER, need_engine, udp_frame, write_pcap

from scap_eval.engines.rule_files import copy_rules, loaded_lists
from scap_eval.engines.runs import run_file
from scap_eval.formats.rules import Rules, parse_rule
from scap_eval.suricata import Suricata
from scap_eval.trace import Trace

ANY = "any any -> any any"


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        (f"tcp {ANY}", 'content:"a"; metadata: x y, scap_class encoded-uri;', "encoded-uri"),
        ("ip [198.18.0.1, 198.18.0.2] any -> any any", "", "address-list"),
        ("ip any any -> 2001:db8::1 any", "", "address-list"),
        (f"ip {ANY}", "iprep:src,bad,>,0;", "address-list"),
        (f"ip {ANY}", "ip.dst; dataset:isset,bad,type ip,load a;", "address-list"),
        (f"dns {ANY}", "dns.query; dataset:isset,bad,type string,load a;", "dns-dataset"),
        (f"tls {ANY}", "tls.sni; dataset:isset,bad,type string,load a;", "sni-dataset"),
        (f"http {ANY}", "http.host; dataset:isset,bad,type string,load a;", "dataset"),
        (f"tls {ANY}", 'ja3s.hash; content:"00";', "ja3"),
        (f"quic {ANY}", 'ja4.hash; content:"00";', "ja4"),
        (f"tcp {ANY}", "flags:S; threshold: type both, track by_src, count 5, seconds 9;", "scan"),
        (f"tcp {ANY}", 'content:"a"; detection_filter:track by_dst,count 5;', "threshold"),
        (f"http {ANY}", 'content:"a"; threshold:type limit,track by_src,count 5;', "http"),
        (f"http {ANY}", 'content:"a"; flowbits:isset,seen;', "flowbits"),
        (f"http {ANY}", 'content:"a"; flowbits:set,seen;', "http"),
        (f"tcp {ANY}", r'content:!"a"; pcre:"/b\;c/";', "pattern-only"),
        (f"udp {ANY}", 'dns_query; content:"a";', "dns"),
        (f"tcp {ANY}", 'content:"a"; http_uri;', "http"),
        (f"tcp {ANY}", 'tls.sni; content:"a";', "tls"),
        (f"smb {ANY}", 'content:"a";', "smb"),
        (f"tcp {ANY}", "dce_iface:12345678;", "dcerpc"),
        ("tcp 198.18.0.1 any -> any any", 'content:"a";', "literal"),
        ("tcp $HOME_NET 1024: -> any [1:2, 3:4]", "flags:S;", "header-only"),
        (f"tcp {ANY}", r'reference:url,x\; dataset:y; content:"ja3.hash\; iprep:";', "literal"),
    ],
)
def test_a_rule_is_classed_by_what_it_needs(header, options, expected):
    assert parse_rule(f'alert {header} (msg:"(dns)"; {options} sid:1;)').rule_class == expected


@pytest.mark.parametrize(
    ("track", "match"),
    [("by_src", "source"), ("by_dst", "destination"), ("by_both", "hosts"), ("by_flow", None)],
)
def test_a_threshold_is_matched_by_what_it_tracks(track, match):
    rule = f"alert tcp {ANY} (threshold: type limit, count 1, track {track}; sid:1;)"
    assert parse_rule(rule).match == match


def test_rules_are_found_in_a_file_as_users_save_it(tmp_path):
    text = (
        f'alert dns {ANY} (content:"a"; \\\n  sid: 1;)\n\n'
        f'  # alert tls {ANY} (content:"a"; sid:2;)\n'
        f'alert smb {ANY} (msg:"é"; content:"a"; sid:3)'
    )
    path = tmp_path / "a.rules.gz"
    path.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    rules = Rules([path])
    assert [rules[sid].rule_class for sid in (1, 2, 3)] == ["dns", "unknown", "smb"]


def write_listing_rule(directory, sid, address):
    (directory / "lists").mkdir(parents=True)
    (directory / "lists/bad.lst").write_text(f"{address}\n")
    options = f"ip.src; dataset:isset,bad{sid},type ipv4,load lists/bad.lst; sid:{sid};"
    (directory / "a.rules").write_text(f"alert udp {ANY} ({options})\n")
    return directory / "a.rules"


def test_suricata_loads_the_list_beside_each_rule_file(tmp_path):
    sources = {1: "198.18.0.1", 2: "198.18.0.2"}
    rules = [write_listing_rule(tmp_path / str(sid), sid, ip) for sid, ip in sources.items()]
    frames = [udp_frame(LABEL | {"src_ip": ip}, MARKER) for ip in sources.values()]
    trace = Trace(write_pcap(tmp_path / "trace.pcap", frames))
    run = run_file(Suricata(need_engine("suricata"), rules, work_dir=tmp_path), trace)
    assert {alert.sid: alert.flow.src_ip for alert in run.outcome.alerts} == sources
    assert loaded_lists(rules[0]) == [tmp_path / "1/lists/bad.lst"]


def test_a_list_that_is_not_beside_its_rule_is_left_to_the_engine(tmp_path):
    path = write_listing_rule(tmp_path, 1, "198.18.0.1")
    (tmp_path / "lists/bad.lst").unlink()
    (copy,) = copy_rules([path], tmp_path / "run")
    assert copy.read_text().strip() == path.read_text().strip()
