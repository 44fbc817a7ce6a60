"""scapctl rules on Snort 3's rules and configurations, against what Snort itself makes of them."""

import gzip
import json
import re
import subprocess

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.paths import SHARED
from support.skips import NO_OUTSIDE_DATA, need_snort3
from support.traffic import connect, saved


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def rule(sid, options='content:"zq-4711",nocase;'):
    return f"alert tcp any any -> any any ({options} sid:{sid};)\n"


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def run_snort3(directory, *arguments):
    done = subprocess.run(
        [need_snort3(), *arguments], cwd=directory, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def loaded_sids(directory, *arguments):
    dump = run_snort3(directory, *arguments, "--dump-rule-state")
    return {int(sid) for sid in re.findall(r'^{ "gid": 1, "sid": (\d+)', dump, re.M)}


EITHER = rule(1, 'content:"/a"; http_uri; content:"zq-4711-xkcd";')


@pytest.mark.parametrize(
    ("beside", "arguments", "reason"),
    [
        ("", [], "on-wire"),
        ("", ["--engine", "snort3"], "uri"),
        (rule(2), [], "uri"),
        (rule(2, 'http_uri; content:"/b";'), [], "uri"),
        ("alert http (sid:2;)\n", [], "uri"),
        ("alert http\n(\n  sid:2;\n)\n", [], "uri"),
        (rule(2, "service:http;"), ["--engine", "snort"], "on-wire"),
        (rule(2, 'content:"a"; nocase; metadata:service http;'), [], "on-wire"),
    ],
)
def test_the_other_rules_of_a_file_tell_its_syntax(scapctl, tmp_path, beside, arguments, reason):
    write(tmp_path, {"a.rules": EITHER + beside})
    assert records(scapctl("--json", *arguments, "a.rules"))[0]["reason"] == reason


def test_the_community_rules_are_all_parsed(scapctl, tmp_path):
    if not (packed := SHARED / "rules/snort3-community.rules.gz").exists():
        pytest.skip(NO_OUTSIDE_DATA)
    (tmp_path / "a.rules").write_bytes(text := gzip.decompress(packed.read_bytes()))
    found = records(scapctl("--json", "a.rules"))
    sids = re.findall(rb"^alert .* sid:(\d+);", text, re.M)
    assert [record["sid"] for record in found] == [int(sid) for sid in sids]
    assert sum(bool(record["literal"]) for record in found) > 0.85 * len(found)


# A rule of sid 100 or more lies where a wrong search, or a wrong reading of the Lua, would find it.
CONFIGURATION = {
    "etc/snort.lua": """
        print('a line of the configuration')
        MARK = 'top'
        include 'parts/ips.lua'
        stream = {}
        binder = {
            { when = { vlans = '1' }, use = { ips_policy = 'policies/one.lua' } },
            { when = { vlans = '2' }, use = { file = 'policies/two.lua' } },
        }
        snort = { ['-R'] = 'option.rules' }
        -- ips.include = 'never.rules'
    """,
    "etc/parts/ips.lua": f"""
        ips = {{
            variables = {{ paths = {{ RULES = '../rules' }}, nets = {{ BAD = '198.18.0.7' }} }},
            include = 'beside.rules',
            rules = [[
                # include never.rules
                include $RULES/a.rules
                {rule(1, 'content:"zq  4711";')}
                alert ip $BAD any -> any any (sid:2;)
            ]],
            states = 'block (gid:1; sid:1; enable:yes;) include top.rules ',
        }}
    """,
    "etc/policies/one.lua": """
        ips = {
            variables = { paths = { RULES = 'more' }, nets = { BAD = 'any' } },
            rules = 'alert ip $BAD any -> any any (sid:3;) include $RULES/'
                .. (MARK or 'a') .. '.rules ',
        }
    """,
    "etc/policies/two.lua": """
        binder = { { when = { vlans = '2' }, use = { ips_policy = 'three.lua' } } }
    """,
    "etc/policies/three.lua": "ips = { include = 'three.rules' }",
    "etc/parts/beside.rules": rule(4),
    "etc/beside.rules": rule(100),
    "etc/rules/a.rules": rule(5) + "include b.rules\n",
    "etc/rules/b.rules": rule(6),
    "b.rules": rule(101),
    "etc/top.rules": rule(7),
    "top.rules": rule(102),
    "option.rules": rule(8),
    "etc/option.rules": rule(103),
    "more/a.rules": rule(9),
    "more/top.rules": rule(104),
    "etc/three.rules": rule(10),
    "etc/never.rules": rule(105),
}


def test_a_configuration_has_the_rules_that_snort_loads(scapctl, tmp_path):
    write(tmp_path, CONFIGURATION)
    assert loaded_sids(tmp_path, "-c", "etc/snort.lua") == set(range(1, 11))
    before = set(tmp_path.rglob("*"))
    found = {record["sid"]: record for record in records(scapctl("--json", "etc/snort.lua"))}
    assert sorted(found) == list(range(1, 11)) and set(tmp_path.rglob("*")) == before
    assert (found[1]["file"], found[1]["line"], found[1]["literal"]) == ("ips.rules", 3, "zq  4711")
    assert [found[sid]["protection"] for sid in (2, 3)] == ["addresses", "first-packet"]


def test_files_beside_a_configuration_take_its_syntax_and_variables(scapctl, tmp_path):
    need_snort3()
    lua = "ips = { variables = { nets = { BAD = '198.18.0.7' } } }"
    rules = EITHER + "alert ip $BAD any -> any any (sid:2;)"
    write(tmp_path, {"snort.lua": lua, "a.rules": rules})
    first, second = records(scapctl("--json", "snort.lua", "a.rules"))
    assert (first["reason"], second["protection"]) == ("uri", "addresses")


@pytest.mark.parametrize(
    ("lua", "words"),
    [
        ("ips = {", "snort.lua:1:"),
        ("error('it is broken')", "it is broken"),
        ("os.exit(0)", "without an answer"),
        ("binder = { { use = { file = 'none.lua' } } }", "none.lua"),
        ("ips = { include = 'none.rules' }", "cannot read the rules in none.rules"),
        ("while true do io.write(('x'):rep(65536)) end", "more than 64 MiB"),
    ],
)
def test_a_broken_configuration_is_named(scapctl, tmp_path, lua, words):
    need_snort3()
    write(tmp_path, {"snort.lua": lua})
    assert words in scapctl("snort.lua", status=1).stderr


def test_a_configuration_needs_a_snort(scapctl, tmp_path, monkeypatch):
    write(tmp_path, {"snort.lua": ""})
    monkeypatch.setenv("SNORT3", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "SNORT3 names a Snort 3" in scapctl("snort.lua", status=1).stderr


SCRIPT = b"<script>var zq4711xkcd = 1;</script>"
REQUEST = (
    b"POST /zq-uri/4711?name=zq-param-4711 HTTP/1.1\r\nHost: a\r\nReferer: zq-header-4711\r\n"
    b"Cookie: zq-cookie-4711\r\nContent-Length: 40\r\n\r\n"
    + b'zq\t47;11"\\A\x01'
    + "zq47xk".encode("utf-16-le")
    + "zq48".encode("utf-32-be")
)
PACKED = gzip.compress(SCRIPT + b"zq-packed-4711" * 9, mtime=0)
RESPONSE = (
    b"HTTP/1.1 200 zq-status-4711\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(PACKED), PACKED)
)
MATCHING = [
    ('http_uri:path; content:"/ZQ-uri/4711",nocase;', "uri"),
    ('http_param:"name"; content:"zq-param-4711";', "uri"),
    ('http_raw_request; content:"zq-uri/4711?name";', "on-wire"),
    ('http_header:field referer; content:"zq-header-4711";', "normalized"),
    ('flow:to_client; http_raw_header:request; content:"zq-header-4711";', "on-wire"),
    ('http_raw_cookie; content:"zq-cookie-4711";', "on-wire"),
    (r'http_raw_body; content:"zq\t47;11\"\\\x41|1|";', "body"),
    ('http_raw_body; content:"zq47xk",width 16,endian little;', "body"),
    ('http_raw_body; content:"zq48",width 32;', "body"),
    ('http_stat_msg; content:"zq-status-4711";', "on-wire"),
    ('js_data; content:"var var_0000=1";', "decoded"),
]
BODIES = ["file_data;", "http_raw_body;", "service:http;"]
BODIES += [f'file_data; content:"<s",fast_pattern; {name};' for name in ("pkt_data", "raw_data")]
HIDDEN = [f'{before} content:"zq-packed-4711";' for before in BODIES]


def unescaped(literal):
    parts = literal.split("|")
    return b"".join(bytes.fromhex(p) if i % 2 else p.encode() for i, p in enumerate(parts))


def test_a_literal_is_on_the_wire_where_snort_matches(scapctl, tmp_path):
    """The flow is not on the rules' port. Only what is reported as a body may be hidden."""
    options = [text for text, _ in MATCHING] + HIDDEN
    rules = [f"alert tcp any any -> any 81 ({o} sid:{i + 1};)\n" for i, o in enumerate(options)]
    lua = """
        stream, stream_tcp, http_inspect, js_norm = {}, {}, {}, {}
        binder = { { when = { proto = 'tcp' }, use = { type = 'http_inspect' } } }
        event_queue, search_engine = { max_queue = 99, log = 99 }, { max_queue_events = 99 }
        ips = { include = 'a.rules' }
    """
    write(tmp_path, {"a.rules": "".join(rules), "snort.lua": lua})
    session = connect(1)
    session.send(TO_SERVER, REQUEST)
    session.send(TO_CLIENT, RESPONSE)
    session.close()
    wire = saved(tmp_path / "wire.pcap", session.frames)
    alerts = run_snort3(tmp_path, "-c", "snort.lua", "-r", wire, "-A", "fast", "-q")
    found = records(scapctl("--json", "snort.lua"))
    assert {int(sid) for sid in re.findall(r"\[1:(\d+):", alerts)} == {r["sid"] for r in found}
    assert [r["reason"] for r in found] == [reason for _, reason in MATCHING] + ["body"] * len(
        HIDDEN
    )
    for record in found[: len(MATCHING) - 1]:
        assert unescaped(record["literal"]) in REQUEST + RESPONSE, record
