"""scap-http. Each order of delivery must give the same transactions."""

from random import Random

import pytest
from apps_runner import App, both_builds, datagrams, talk

from scap_traces.packets import ACK, FIN
from scap_traces.pcap import START_TIME
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import connect

pytestmark = both_builds


@pytest.fixture
def http(build, tmp_path):
    return App("scap-http", build, tmp_path)


def ask(target, *headers, method="GET", body=b""):
    lines = [f"{method} {target} HTTP/1.1", "Host: a.test", *headers, "", ""]
    return TO_SERVER, "\r\n".join(lines).encode() + body


def answer(status, *headers, body=b""):
    return TO_CLIENT, "\r\n".join([f"HTTP/1.1 {status} Fine", *headers, "", ""]).encode() + body


def sized(status, size):
    return answer(status, f"Content-Length: {size}", body=b"." * size)


def brief(record):
    request, response = record["request"] or {}, record["response"] or {}
    return request.get("target"), response.get("status"), response.get("body_bytes")


def transactions(http, *turns):
    """Logs the turns with each direction delivered first, and cut into bytes if they are few."""
    tiny = sum(len(data) for _, data in turns if isinstance(data, bytes)) < 1000
    frames = []
    for number, closer in enumerate([TO_SERVER, TO_CLIENT] * (1 + tiny)):
        session = connect(number)
        for direction, data in turns:
            if isinstance(data, int):
                session.sent[direction] += data
            else:
                session.send(direction, data, split_at=range(1, len(data)) if number > 1 else ())
        session.close(closer)
        frames += session.frames
    runs = {}
    for record in http.records(frames):
        runs.setdefault(record["src_port"], []).append(record)
    first, *others = runs.values()
    assert [list(map(brief, run)) for run in others] == [list(map(brief, first))] * (1 + 2 * tiny)
    return first


def briefs(http, *turns):
    return list(map(brief, transactions(http, *turns)))


def test_a_transaction_is_one_record(http):
    request = ask("/a?b", "user-agent: probe", "Content-Length: 2", method="POST", body=b"hi")
    response = answer(201, "Content-Type: text/plain", "Content-Length: 3", body=b"yes")
    (record,) = http.records(talk(request, response))
    assert (record["type"], record["src_ip"], record["dst_port"]) == ("http", "198.18.0.1", 7000)
    assert (record["start"], record["end"]) == (START_TIME + 0.0003, START_TIME + 0.0004)
    assert record["request"] == {
        "time": START_TIME + 0.0003,
        "method": "POST",
        "http_version": "1.1",
        "target": "/a?b",
        "host": "a.test",
        "user_agent": "probe",
        "body_bytes": 2,
    }
    assert record["response"] == {
        "time": START_TIME + 0.0004,
        "status": 201,
        "http_version": "1.1",
        "reason": "Fine",
        "content_type": "text/plain",
        "body_bytes": 3,
    }


def test_keep_alive_and_pipelining(http):
    turns = ask("/1"), sized(200, 50_000), ask("/2"), ask("/3"), sized(404, 0), sized(200, 7)
    assert briefs(http, *turns) == [("/1", 200, 50_000), ("/2", 404, 0), ("/3", 200, 7)]


def test_times_stay_exact_across_chunks(http):
    frames = talk(*(turn for n in range(40) for turn in (ask(f"/{n}"), sized(200, 1000 + 37 * n))))
    sent = [index for index, frame in enumerate(frames) if b"HTTP/1.1 200" in frame]
    times = [record["response"]["time"] for record in http.records(frames)]
    assert [round((time - START_TIME) * 10_000) for time in times] == sent


def test_every_way_that_a_body_ends(http):
    chunks = b"3;x=y\r\nabc\r\n2\r\nde\r\n0\r\nServer: trailer\r\n\r\n"
    records = transactions(
        http,
        *(ask("/1"), answer(200, "Transfer-Encoding: chunked", body=chunks)),
        *(ask("/2"), answer(304, "Content-Length: 99")),
        *(ask("/3", method="FROBNICATE"), answer(204)),
        *(ask("/4"), answer(200, body=b"to the close")),
    )
    expected = [("/1", 200, 5), ("/2", 304, 0), ("/3", 204, 0), ("/4", 200, 12)]
    assert list(map(brief, records)) == expected
    assert records[2]["request"]["method"] == "FROBNICATE"
    assert not any({"server", "error"} & set(record["response"]) for record in records)


@pytest.mark.parametrize("size", [5, 40_000, 400_000])
def test_head_has_no_body_however_late_the_request_is_delivered(http, size):
    head = ask("/h", method="HEAD"), answer(200, "Content-Length: 500")
    records = transactions(http, *head, ask("/g"), sized(200, size), *head)
    assert list(map(brief, records)) == [("/h", 200, 0), ("/g", 200, size), ("/h", 200, 0)]
    assert not any("uncertain" in record or "error" in record["response"] for record in records)


def test_a_body_that_looks_like_a_response_is_a_body(http):
    fake = sized(500, 0)[1]
    real = answer(200, f"Content-Length: {len(fake)}", body=fake)
    found = briefs(http, ask("/1"), real, ask("/2"), sized(404, 1))
    assert found == [("/1", 200, len(fake)), ("/2", 404, 1)]


def test_an_interim_response_does_not_use_up_the_request(http):
    request = ask("/up", "Expect: 100-continue", "Content-Length: 4", method="PUT")
    (record,) = transactions(http, request, answer(100), (TO_SERVER, b"data"), sized(201, 0))
    assert (record["response"]["interim_status"], record["response"]["status"]) == (100, 201)
    assert record["request"]["body_bytes"] == 4


@pytest.mark.parametrize(
    "opening",
    [
        (ask("/ws", "Connection: Upgrade", "Upgrade: websocket"), answer(101)),
        (ask("b.test:80", method="CONNECT"), answer(200)),
    ],
    ids=["upgrade", "connect"],
)
@pytest.mark.parametrize("size", [5, 50_000])
def test_a_tunnel_ends_the_log(http, opening, size):
    (record,) = transactions(http, *opening, ask("/inside"), sized(200, size))
    assert record["tunnel"] and record["response"]["body_bytes"] == 0


def test_a_refused_tunnel_does_not(http):
    upgrade = ask("/ws", "Connection: Upgrade", "Upgrade: h2c"), sized(200, 1)
    proxy = ask("b.test:443", method="CONNECT"), sized(407, 2)
    found = briefs(http, *upgrade, *proxy, ask("/next"), sized(200, 3))
    assert found == [("/ws", 200, 1), ("b.test:443", 407, 2), ("/next", 200, 3)]


@pytest.mark.parametrize(
    ("head", "missing", "tail"),
    [
        (answer(200, "Content-Length: 16", body=b"abc"), 10, b"xyz"),
        (answer(200, "Content-Length: 16", body=b"abc"), 13, b""),
        (answer(200, "Transfer-Encoding: chunked", body=b"10\r\nabc"), 13, b"\r\n0\r\n\r\n"),
    ],
)
def test_a_gap_inside_a_body_costs_nothing_else(http, head, missing, tail):
    rest = TO_CLIENT, tail + sized(404, 1)[1]
    first, second = transactions(http, ask("/1"), ask("/2"), head, (TO_CLIENT, missing), rest)
    assert (brief(first), brief(second)) == (("/1", 200, 16), ("/2", 404, 1))
    assert first["response"]["missing_bytes"] == missing and "uncertain" not in second


def test_a_lost_message_does_not_shift_the_pairs(http):
    before, after = (ask("/1"), sized(201, 1)), (ask("/3"), sized(203, 3), ask("/4"), sized(200, 4))
    first, last = [("/1", 201, 1)], [("/3", 203, 3), ("/4", 200, 4)]
    records = transactions(http, *before, ask("/2"), (TO_CLIENT, 40), *after)
    assert list(map(brief, records)) == [*first, ("/2", None, None), *last]
    assert ["uncertain" in record for record in records] == [False, False, True, False]
    found = briefs(http, *before, (TO_SERVER, 40), sized(202, 2), *after)
    assert found == [*first, (None, 202, 2), *last]


@pytest.mark.parametrize("first_sender", [TO_SERVER, TO_CLIENT])
def test_a_connection_is_picked_up_in_mid_stream(http, first_sender):
    frames = talk((first_sender, b"the rest of a BODY"), ask("/1"), sized(200, 1), port=80)
    (record,) = http.records(frames[3:])
    assert brief(record) == ("/1", 200, 1) and record["dst_port"] == 80


def test_broken_messages_are_logged_with_the_cause(http):
    bad = ask("/1", "Content-Length: many"), sized(400, 0)
    first, second = transactions(http, *bad, ask("/2"), answer(200, "Content-Length: 9", body=b"a"))
    assert brief(first) == ("/1", 400, 0) and "Content-Length" in first["request"]["error"]
    assert brief(second) == ("/2", 200, 1) and second["response"]["error"] == "incomplete"


def test_other_protocols_give_no_records(http):
    frames = datagrams(ask("/udp"))
    openings = [
        b"EHLO a.test\r\n" + ask("/quoted")[1],
        b"RETR /file\r\n\r\n",
        b"OPTIONS rtsp://a.test/ RTSP/1.0\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"\x16\x03\x01",
    ]
    for number, opening in enumerate(openings):
        frames += talk((TO_SERVER, opening), (TO_CLIENT, b"220 hello\r\n"), number=number)
    assert http.records(frames) == []


def test_fields_are_bounded_and_stay_data(http):
    agent = b'"}\x1b[2J\\\xff'
    request = b"GET /%b HTTP/1.1\r\nUser-Agent: %b\r\n" % (b"a" * 50_000, agent)
    request += b"Referer: " + b"\x01" * 5000 + b"\r\nHost: a\r\nHost: b\r\n\r\n"
    (record,) = http.records(talk((TO_SERVER, request)))
    logged = record["request"]
    assert (len(logged["target"]), len(logged["referer"])) == (8192, 1024)
    assert logged["user_agent"] == agent.decode("latin-1") and logged["host"] == "a, b"
    assert logged["truncated"] and record["response"] is None


def test_a_full_queue_logs_messages_alone_and_keeps_the_rest_in_step(http):
    session = connect(1)
    session.send(TO_SERVER, b"".join(ask(f"/{n}")[1] for n in range(1500)))
    session.segment(TO_SERVER, FIN | ACK)
    session.send(TO_CLIENT, b"".join(sized(200, n % 7)[1] for n in range(1500)))
    found = list(map(brief, http.records(session.frames)))
    pairs = [entry for entry in found if None not in entry]
    assert pairs == [(f"/{n}", 200, n % 7) for n in range(1500 - 1024, 1500)]
    assert len(found) == 2 * 1500 - 1024


@pytest.mark.parametrize("memory", ["64K", "256M"])
def test_damaged_conversations_do_not_disturb_a_sound_one(http, memory):
    rng = Random(3)
    parts = [
        *(ask("/a"), ask("/h", method="HEAD"), ask("b:1", method="CONNECT")),
        *(ask("/u", "Upgrade: x", "Content-Length: 5", body=b"12345"), answer(100), answer(101)),
        *(sized(200, 30), answer(200), answer(200, "Content-Length: 50")),
        answer(200, "Transfer-Encoding: chunked", body=b"5\r\nabcde\r\n0\r\n\r\n"),
    ]
    frames = talk(ask("/sound"), sized(200, 1), number=999)
    for number in range(400):
        turns = []
        for direction, data in rng.choices(parts, k=12):
            cut = rng.randrange(1, len(data))
            damage = rng.choice([b"", b"", b"", rng.randbytes(2), rng.randint(1, 40)])
            turns += [(direction, part) for part in (data[:cut], damage, data[cut:]) if part]
        frames += talk(*turns, number=number)[rng.choice([0, 0, 3]) :]
    records = http.records(frames, "--state-memory", memory)
    assert [brief(r) for r in records if r["src_port"] == 20999] == [("/sound", 200, 1)]
