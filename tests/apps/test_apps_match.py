"""scap-match and its pattern files."""

import pytest
from apps_runner import App, both_builds, datagrams, talk

from scap_traces.pcap import START_TIME
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.paths import ROOT
from support.traffic import connect, interleave, json_lines

pytestmark = both_builds
CHUNK = 16384


class Matcher(App):
    def search(self, patterns, frames, *arguments):
        text = patterns if isinstance(patterns, bytes) else patterns.encode()
        (self.directory / "p.txt").write_bytes(text)
        return self.read(frames, "-p", "p.txt", *arguments)

    def find(self, patterns, *pieces, options=()):
        """What is found in one stream: a name with the match's end, or with the limit hit."""
        frames = talk(*((TO_SERVER, piece) for piece in pieces))
        records = self.search(patterns, frames, *options).records
        return [(record["pattern"], record.get("limit", record["to"])) for record in records]


@pytest.fixture
def match(build, tmp_path):
    return Matcher("scap-match", build, tmp_path)


def test_a_match_names_its_connection_place_and_packet(match):
    frames = talk((TO_CLIENT, b"first "), (TO_CLIENT, b"a needle"), (TO_CLIENT, b" and more"))
    (record,) = match.search('pin "needle"', frames).records
    del record["source"]
    assert record == {
        "version": 1,
        "type": "match",
        "proto": 6,
        "src_ip": "198.18.0.1",
        "src_port": 20001,
        "dst_ip": "198.19.0.1",
        "dst_port": 7000,
        "time": START_TIME + 0.0004,
        "pattern": "pin",
        "direction": "to_client",
        "to": 14,
        "excerpt": "first a needle",
    }


@pytest.mark.parametrize("pattern", ['"abc=abc;"', "/a.c=[a-c]+;/", r"/(abc)=\1;/"])
def test_matches_cross_chunks_at_every_position(match, pattern):
    streams = [b"." * (CHUNK - split) + b"abc=abc;..." for split in range(9)]
    frames = interleave([talk((TO_SERVER, data), number=n) for n, data in enumerate(streams)])
    records = match.search(f"p {pattern}", frames, "--workers", 3).records
    assert sorted(record["to"] for record in records) == list(range(CHUNK, CHUNK + 9))
    assert {record["excerpt"] for record in records} == {"." * 56 + "abc=abc;"}


def test_reordered_segments_are_searched_in_order(match):
    session = connect(1)
    session.send(TO_SERVER, b"a needle", split_at=[5], last_first=True)
    assert [r["to"] for r in match.search('"needle"', session.frames).records] == [8]


def test_nothing_matches_across_a_gap_or_takes_it_for_an_end(match):
    patterns = 'whole "needle"\ntwice /(nee)dle \\1/\nfirst /^dle/\nlast /nee$/\nlater "pin"'
    assert match.find(patterns, b"nee", 10, b"dle nee pin") == [("later", 24)]


def test_anchors_mean_the_ends_of_the_stream(match):
    assert match.find("a /^ab/\nb /^b/\nc /c$/", b"abc") == [("a", 2), ("c", 3)]
    assert match.find("c /c$/", b"abcd", options=["--cutoff", 3]) == []
    assert match.find(r"p /^(a)\1/", b"." * (CHUNK - 4096) + b"a" * 5000) == []


def test_pcre_rejects_what_only_the_prefilter_accepts(match):
    patterns = "same /<(\\w{1,8})>x<\\/\\1>/\nbehind /(?<!no )entry/"
    assert match.find(patterns, b"<b>x</i> no entry") == []
    assert match.find(patterns, b"<b>x</b> an entry") == [("same", 8), ("behind", 17)]


def test_look_ahead_waits_for_the_next_chunk(match):
    patterns, head = "yes /foo(?=bar)/\nno /foo(?!bar)/", b"." * (CHUNK - 3) + b"foo"
    assert match.find(patterns, head + b"bar") == [("yes", CHUNK)]
    assert match.find(patterns, head + b"baz") == [("no", CHUNK)]
    assert match.find(patterns, head) == [("no", CHUNK)]


def test_a_greedy_match_is_not_put_off_for_ever(match):
    assert match.find(r"p /(ab)\1.*/", b"abab" + b"." * 3 * CHUNK) == [("p", CHUNK)]


def test_a_match_longer_than_the_window_is_reported_as_undecided(match):
    pattern, data = r"p /<(\w+)>[^<]*<\/\1>/", b"<b>" + b"." * 20000 + b"</b>"
    assert match.find(pattern, data) == [("p", "window")]
    assert match.find(pattern, data, options=["--window", "32K"]) == [("p", len(data))]


def test_costly_data_is_reported_and_blinds_no_other_pattern(match):
    frames = talk((TO_SERVER, b"a" * 60 + b"-ab; pin"))
    outcome = match.search('slow /^(a|aa)+-\\1\\1b;/\nfast "pin"', frames)
    found = {(r["type"], r["pattern"], r.get("limit")) for r in outcome.records}
    assert found == {("undecided", "slow", "work"), ("match", "fast", None)}
    assert "searches that a limit left undecided: 1" in outcome.said


@pytest.mark.parametrize("pattern", ['"abab"', r"/(ab)\1/"])
def test_repeats_are_reported_on_request(match, pattern):
    data = b"abab abab".ljust(CHUNK, b".") + b"abab"
    assert match.find(f"p {pattern}", data, 5, b"abab") == [("p", 4)]
    ends = [end for _, end in match.find(f"p {pattern}", data, 5, b"abab", options=["--all"])]
    assert ends == [4, 9, CHUNK + 4, CHUNK + 13]


def test_scope_words_select_streams(match):
    turns = (TO_SERVER, b"pin"), (TO_CLIENT, b"pin")
    patterns = 'a "pin" tcp to_server\nb "pin" UDP, to_client'
    records = match.search(patterns, talk(*turns) + datagrams(*turns)).records
    found = sorted((r["pattern"], r["proto"], r["direction"]) for r in records)
    assert found == [("a", 6, "to_server"), ("b", 17, "to_client")]


def test_wire_bytes_stay_data(match):
    hostile = b'"}\n{"x":\x00\x1b[2J\\\xff\xe2\x80\xa8pin'
    (record,) = match.search('"pin"', talk((TO_SERVER, hostile))).records
    assert record["excerpt"] == '"}\n{"x":\x00\x1b[2J\\\xff\u2028pin'


def test_state_is_bounded_and_the_shortage_is_reported(match):
    frames = interleave([talk((TO_SERVER, b"abab"), number=n) for n in range(100)])
    outcome = match.search(r"/(ab)\1/", frames, "--state-memory", "64K")
    assert 0 < len(outcome.records) < 100
    assert f"lack of --state-memory: {100 - len(outcome.records)}" in outcome.said


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_pattern_files_as_editors_save_them(match, newline):
    lines = [
        "\ufeff# a comment",
        "",
        '  hex\t"|00 ff|a|7C7c|"  # why  ',
        r'escapes "\x00\xFFa\|"',
        'case "MiXed"i',
        'word "MIXED" nocase',
        r"slash /d\/#.x/s",
        '"café"',
    ]
    found = match.find(newline.join(lines), b"\x00\xffa|| mixed/#\nx caf\xc3\xa9")
    expected = {"hex": 5, "escapes": 4, "case": 11, "word": 11, "slash": 15, '"café"': 21}
    assert dict(found) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("just words", "expected a one-word name"),
        ("p “curly”", "straight quotes"),
        ('p "open', 'closing " is missing'),
        ("p /open\\", "closing / is missing"),
        ('p ""', "empty"),
        ('p "|0d 0|"', "pairs of hex digits"),
        ('p "a|b"', "write \\| for a bar"),
        (r'p "C:\windows"', "unknown escape"),
        ("p /etc/passwd/", "write \\/ for a slash"),
        ('p "a" sctp', "can follow the pattern"),
        ("p /a(b/", "missing closing parenthesis"),
        ("p /a*/", "at least one byte"),
        ("p /(?<=a{3000})b/", "larger --window"),
        pytest.param('p "' + "a" * 9000 + '"', "longer than 8192", id="long"),
    ],
)
def test_a_bad_pattern_names_file_line_and_cause(match, line, cause):
    (match.directory / "p.txt").write_text(f'# fine\r\nok "a"\r\n{line}\r\n')
    outcome = match.run("-p", "p.txt", "unread.pcap")
    assert outcome.status == 1
    assert outcome.said.startswith("scap-match: p.txt:3: ") and cause in outcome.said


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"# nothing\n", "no pattern"), ('p "a"'.encode("utf-16"), "UTF-16"), (None, "cannot read")],
)
def test_an_unusable_pattern_file_is_refused(match, content, cause):
    if content:
        (match.directory / "p.txt").write_bytes(content)
    outcome = match.run("-p", "p.txt", "unread.pcap")
    assert outcome.status == 1 and cause in outcome.said


def test_the_example_patterns_work(match):
    examples = (ROOT / "rules/example.patterns").read_text()
    assert match.find(examples, b"USER anonymous\r\nPASS x\r\n") == []
    found = match.find(examples, b"USER bob\r\nPASS bob\r\n")
    assert found == [("user-as-password", 20), ("named-ftp-login", 5)]


def test_every_marker_of_the_generated_trace_is_found(match, labelled_trace):
    outcome = match.run("-p", ROOT / "rules/example.patterns", labelled_trace / "trace.pcap")
    found = {
        (record["src_ip"], record["src_port"])
        for record in outcome.records
        if record["pattern"] == "trace-marker"
    }
    labels = json_lines(labelled_trace / "labels.jsonl")
    assert labels and found == {(label["src_ip"], label["src_port"]) for label in labels}
