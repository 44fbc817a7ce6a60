"""What scapctl rules says of each rule's protection, and how it reads the rules' lists."""

import base64
import json
import os
import subprocess

import pytest

from support.paths import ROOT, STAGE, SURICATA_YAML

ANY = "any any -> any any"
KINDS = [
    (f'alert tcp {ANY} (content:"zq-4711";)', "literal", []),
    (f'alert http {ANY} (http.uri; content:"/zq-4711";)', "literal", ["http-header"]),
    (f'alert smb {ANY} (smb.share; content:"zq-4711";)', "literal", []),
    ("pass ip 198.19.0.0/16 any -> any any ()", "addresses", []),
    ('alert tcp 198.19.0.7 any -> any any (pcre:"/a+b/";)', "addresses", []),
    ('alert tcp 198.19.0.0/16 any -> any any (pcre:"/a+b/";)', "heads", []),
    (f'alert tls {ANY} (ja3.hash; content:"{"5e1f" * 7}a9c3";)', "fingerprint", ["tls-hello"]),
    (f"alert tcp {ANY} (flags:S,12; threshold:type both, count 5;)", "first-packet", []),
    (f"alert icmp {ANY} (itype:8; xbits:set,a,track ip_src; noalert;)", "first-packet", []),
    (f'alert tcp {ANY} (tcp.hdr; content:"|02 04|"; flow:not_established;)', "first-packet", []),
    (f"alert tcp {ANY} (flags:R;)", "heads", []),
    (f"alert tcp {ANY} (flow:established;)", "heads", []),
    (f"alert tcp {ANY} (flowbits:isset,a;)", "heads", []),
    (f"alert udp {ANY} (dsize:>1000;)", "heads", []),
    (f'alert quic {ANY} (quic.sni; content:"zq-4711";)', "first-message", ["quic-hello"]),
    ('alert udp any any -> any 53 (pcre:"/a+b/";)', "first-message", ["dns"]),
    (f"alert http {ANY} (urilen:>900;)", "first-message", ["http-header"]),
    (f'alert tcp {ANY} (uricontent:"/a"; isdataat:9,relative;)', "first-message", ["http-header"]),
    (f'alert http {ANY} (urilen:9; http.request_body; pcre:"/a/";)', "heads", ["http-header"]),
    (f"alert http {ANY} (filemd5:bad.md5;)", "heads", []),
    ('alert tcp any any -> any 7100 (pcre:"/a+b/";)', "ports", []),
    (f"alert smb {ANY} (smb.version:1;)", "ports", []),
    ('alert (msg:"decoder"; gid:116;)', "heads", []),
    (f"alert tcp {ANY} (noalert;)", "none", []),
]
NAMES = f"alert dns {ANY} (dns.query; dataset:isset,a,type string,load names.lst;)\n"
IPREP = f"alert ip {ANY} (iprep:any,Bad,>,5;)\n"
REPUTATION = ["--set", "reputation-categories-file=categories", "--set", "reputation-files=list"]


def protections(done):
    records = map(json.loads, done.stdout.splitlines())
    return [(record["protection"], record["messages"]) for record in records]


def encoded(*names):
    return "".join(base64.b64encode(name.encode()).decode() + "\n" for name in names)


@pytest.fixture
def lists(tmp_path):
    files = {
        "a.rules": NAMES + IPREP,
        "names.lst": encoded("zq4711.example", "zq4712.example"),
        "categories": "1,Bad,Bad hosts\n",
        "list": "198.19.0.7,1,10\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return files


def test_each_kind_of_rule_gets_its_protection(scapctl, tmp_path):
    (tmp_path / "a.rules").write_text("\n".join(rule for rule, *_ in KINDS))
    found = protections(scapctl("--json", "a.rules"))
    assert [(rule, *one) for (rule, *_), one in zip(KINDS, found, strict=True)] == KINDS
    summary = scapctl("a.rules").stdout.split("Protected under load by:\n")[1]
    assert [tuple(line.split()[:2]) for line in summary.splitlines()] == [
        ("3", "literal"),
        ("2", "addresses"),
        ("1", "fingerprint"),
        ("3", "first-packet"),
        ("4", "first-message"),
        ("1", "dns"),
        ("1", "quic-hello"),
        ("2", "http-header"),
        ("2", "ports"),
        ("8", "heads"),
        ("1", "none"),
    ]


def test_flags_that_fit_later_packets_need_more_than_the_first(scapctl, tmp_path):
    first, later = ["S", "S+", "+S", "F", "FPU,12", "0"], ["!S", "P+", "+F", "*SF", "F,A", "SA"]
    rules = (f"alert tcp {ANY} (flags:{flags};)\n" for flags in first + later)
    (tmp_path / "a.rules").write_text("".join(rules))
    found = [kind for kind, _ in protections(scapctl("--json", "a.rules"))]
    assert found == ["first-packet"] * len(first) + ["heads"] * len(later)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("# A title\n\n" + text.replace("\n", " \t\n\n").replace(",", " , ")).encode(),
    ],
    ids=["clean", "bom-crlf", "cr", "no-last-newline", "title-and-spaces"],
)
def test_the_way_of_saving_a_list_makes_no_difference(scapctl, tmp_path, lists, save):
    lists["settings"] = "reputation-categories-file = categories\nreputation-files.0 = list\n"
    for name, text in lists.items():
        (tmp_path / name).write_bytes(save(text))
    done = scapctl("--json", "--settings", "settings", "a.rules")
    assert (protections(done), done.stderr) == ([("names", []), ("addresses", [])], "")


def test_a_bad_list_is_named_and_its_rule_falls_back(scapctl, tmp_path, lists):
    (tmp_path / "names.lst").write_text(lists["names.lst"], encoding="utf-16")
    (tmp_path / "list").write_text("198.19.0.7;1;10\n" * 3)
    done = scapctl("--json", *REPUTATION, "a.rules", status=1)
    assert protections(done) == [("first-message", ["dns"]), ("first-packet", [])]
    assert done.stderr.splitlines() == [
        "scapctl: cannot read the list in ./names.lst: it is not plain text; unpack it, or save "
        "it as UTF-8",
        "scapctl: list:1: this line and any like it are left out: expected an address, a "
        "category's number and a score up to 127",
    ]
    (tmp_path / "names.lst").unlink()
    os.mkfifo(tmp_path / "names.lst")
    assert "names.lst: it is not a regular file" in scapctl("a.rules", status=1).stderr


def test_iprep_without_settings_says_what_is_missing(scapctl, lists):
    assert "reputation-categories-file" in scapctl("a.rules").stderr


def test_addresses_past_the_limit_are_refused(scapctl, tmp_path, lists):
    # Each of these ranges is 64 networks.
    rows = (f"2001:db8:{n:x}::1-2001:db8:{n:x}:0:ffff:ffff:ffff:ffff,1,10\n" for n in range(16385))
    (tmp_path / "list").write_text("".join(rows))
    (tmp_path / "a.rules").write_text(IPREP + "alert ip 198.19.0.7 any -> any any ()\n")
    done = scapctl("--json", *REPUTATION, "a.rules")
    assert protections(done) == [("first-packet", []), ("addresses", [])]
    assert "a.rules:1: the rule's addresses are left out; the limit is 1048576" in done.stderr


def test_suricatas_dump_gives_the_settings(scapctl, tmp_path, lists):
    more = "reputation-categories-file: categories\nreputation-files: [list]\n"
    yaml = SURICATA_YAML.read_text().replace('DC_SERVERS: "$HOME_NET"', "DC_SERVERS: 198.18.0.9")
    (tmp_path / "suricata.yaml").write_text(yaml + more)
    (tmp_path / "a.rules").write_text(
        IPREP + "".join(f"alert ip ${name}_SERVERS any -> any any ()\n" for name in ("DC", "SQL"))
    )
    command = [STAGE / "bin/suricata", "-c", "suricata.yaml", "--dump-config"]
    dump = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60).stdout
    found = protections(scapctl("--json", "--settings", "-", "a.rules", stdin=dump))
    assert [kind for kind, _ in found] == ["addresses", "addresses", "first-packet"]


def test_bad_settings_are_refused(scapctl, tmp_path, lists):
    assert "KEY=VALUE" in scapctl("--set", "a", "a.rules", status=2).stderr
    assert "cannot read gone" in scapctl("--settings", "gone", "a.rules", status=1).stderr
    done = scapctl("--settings", SURICATA_YAML, "a.rules", status=1)
    assert "suricata --dump-config" in done.stderr


@pytest.mark.parametrize("engine", ["snort", "suricata"])
def test_no_class_of_the_projects_rules_depends_on_whole_heads(scapctl, engine):
    found = protections(scapctl("--json", ROOT / f"rules/{engine}-classes.rules"))
    assert {"addresses", "first-packet", "first-message", "ports"} <= {kind for kind, _ in found}
    assert not {"heads", "none"} & {kind for kind, _ in found}
