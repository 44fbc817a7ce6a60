"""Credentials, rights and bad requests, on the real broker."""

import codecs
import json
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
from fleet_rig import TestFleet, children_of, spread, stats, wait_for_workers
from raw_client import RawClient

from scap_eval.fleet.rig import AGENT_READY, OPERATOR, wait_for_output
from support.accounts import PATIENCE
from support.scapctl import HOSTILE, MISUSE, UNKNOWN
from support.traffic import download

NEEDS = {
    "status": ["status"],
    "top": ["status", "-n", "1"],
    "ledger": ["status"],
    "measure": ["measure", "--from", "1min ago", "--for", "1s"],
    "loss": ["measure", "a", "b", "--from", "1min ago", "--for", "1s"],
    "export": ["packets", "-o", "/dev/null"],
}


def request(op, **fields):
    return {"version": 1, "op": op, "capture": "sensor0", "parts": 16} | fields


@pytest.fixture
def pair(fleet):
    file = fleet.archive("a", spread(download(1, 5000), time.time() - 100))
    fleet.run_with(a=file, b=file)
    return fleet


def test_setup_keeps_its_secrets_and_changes_only_what_it_is_asked_to(fleet, scapctl):
    def setup(*arguments):
        return scapctl("fleet", "setup", fleet.authority, *arguments)

    assert "needs --broker" in setup("--sensor", "a").err and not fleet.authority.exists()
    fleet.set_up("--sensor", "a,b", "--user", "ann", "--user", "bo=packets,measure")
    before = {path.name: path.read_bytes() for path in fleet.authority.iterdir()}
    assert all(not path.stat().st_mode & stat.S_IRWXO for path in fleet.authority.iterdir())
    listed = setup("--json", "--sensor", "a,c", "--user", "bo", "--renew", "b").records()
    assert {each["name"]: (each["rights"], each["new"]) for each in listed} == {
        "a": ([], False),
        "b": ([], True),
        "c": ([], True),
        "ann": (["status"], False),
        "bo": (["measure", "packets"], False),
    }
    changed = {
        name for name, text in before.items() if (fleet.authority / name).read_bytes() != text
    }
    assert changed == {"b.creds", "authority.json", "nats-server.conf"}
    state = (fleet.authority / "authority.json").read_text()
    for arguments, complaint in [
        (["--sensor", "../x"], "bad name"),
        (["--sensor", "a.b"], "bad name"),
        (["--sensor", "d,d"], "named twice"),
        (["--user", "a"], "a is a sensor already"),
        (["--user", "cy=root"], '"root" is no right'),
        (["--sensor", "d", "--remove", "e"], "no member e"),
        (["--expires", "2001-01-01"], "a time to come"),
        (["--broker", "x\n}"], "no broker's address"),
        (["--listen", '"'], "expected an address"),
        (["--broker", "other.example"], "set up a new directory"),
    ]:
        result = setup(*arguments)
        assert result.status and complaint in result.err, arguments
    assert (fleet.authority / "authority.json").read_text() == state


def test_other_rights_do_not_prolong_credentials(fleet):
    def expiry(*arguments):
        return json.loads(fleet.set_up("--json", *arguments))["expires"]

    soon = int(time.time()) + 1000
    assert expiry("--user", "ann=all", "--expires", soon) == expiry("--user", "ann=status") == soon
    assert expiry("--user", "ann", "--expires", soon + 5) == soon + 5 < expiry("--renew", "ann")
    moved = fleet.scapctl("fleet", "setup", fleet.authority, "--listen", "127.0.0.2")
    assert "restart the broker" in moved.err and "reload" not in moved.out


def test_the_broker_takes_nobody_without_tls_and_credentials(pair):
    host, port = pair.address.split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as plain:
        info = json.loads(plain.makefile().readline().removeprefix("INFO"))
    assert info["tls_required"] and info["auth_required"] and info["host"] == host
    result = pair("status", user="nobody")
    assert result.status == MISUSE and "cannot open the credentials" in result.err


def test_an_agent_opens_no_port_and_has_no_capability(pair):
    process = Path(f"/proc/{pair.agents['a'].pid}")
    sockets = [
        link for fd in (process / "fd").iterdir() if "socket" in (link := str(fd.readlink()))
    ]
    rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()]
    established = "01"
    assert [row[3] for row in rows if f"socket:[{row[9]}]" in sockets] == [established]
    assert len(sockets) == 1 and "CapEff:\t0000000000000000" in (process / "status").read_text()


@pytest.mark.parametrize("right", ["status", "measure", "packets"])
def test_each_command_takes_its_own_right_and_no_other(pair, right):
    pair.set_up("--user", f"ann={right}")
    pair.reload_broker()
    for action, (needed, *arguments) in NEEDS.items():
        result = pair(action, *arguments, user="ann")
        if needed == right:
            assert result.status != MISUSE and "lack the right" not in result.err
        else:
            assert (result.status, result.out) == (MISUSE, "")
            assert f'the credentials of ann lack the right "{needed}"' in result.err
    with RawClient(pair, "ann") as ann:
        for op, needed in (("export", "packets"), ("count-flows", "measure"), ("ledger", "status")):
            if needed != right:
                assert f'takes the right "{needed}"' in ann.ask("a", right, request(op))["error"]
        about = ann.ask("a", right, request("captures"))["result"]["captures"]["sensor0"]
        assert ("stats" in about) == (right == "status")


def test_a_hosts_owner_can_withhold_a_right(fleet):
    fleet.run_with(a=["--allow", "status,measure", fleet.stats_file("a")])
    result = fleet("export", "-o", fleet.directory / "out")
    assert result.status == UNKNOWN and 'started without the right "packets"' in result.err
    assert fleet("status").status == 0


def test_an_agent_can_neither_ask_nor_pose_as_another(pair):
    assert "may not ask anything" in pair("status", user="a").err
    with RawClient(pair, "a") as rogue:
        asks = ["scap.ask.b.status.a", f"scap.ask.b.packets.{OPERATOR}", "scap.roster"]
        for subject in [*asks, f"scap.answer.{OPERATOR}.x.0.b", f"scap.answer.{OPERATOR}.x.roster"]:
            rogue.publish(subject, request("captures"))
            assert f'permissions violation for publish to "{subject}"' in rogue.next_error()
        for subject in ["scap.ask.b.*.*", "scap.ask.>", "scap.answer.>", ">"]:
            rogue.subscribe(subject)
            assert "permissions violation for subscription" in rogue.next_error()


def test_a_user_can_neither_overhear_nor_pose_as_another(pair):
    pair.set_up("--user", "ann=all")
    pair.reload_broker()
    with RawClient(pair, "ann") as ann, RawClient(pair, OPERATOR) as other:
        ann.subscribe(f"scap.answer.{OPERATOR}.>")
        ann.subscribe("scap.ask.a.*.*")
        ann.publish(f"scap.ask.a.status.{OPERATOR}", request("captures"))
        ann.publish(f"scap.answer.{OPERATOR}.x.0.a")
        assert all("permissions violation" in ann.next_error() for _ in range(4))
        other.ask("a", "status", request("captures"))
        ann.publish("scap.ask.a.status.ann", request("captures"), f"scap.answer.{OPERATOR}.x.0.a")
        ann.ask("a", "status", request("captures"))
        reply = other.send("a", "status", request("captures"))
        assert other.next_message().subject == reply


def test_credentials_of_another_fleet_are_refused(pair, nats_server, tmp_path):
    with TestFleet(nats_server, tmp_path / "other") as other:
        other.address = pair.address
        other.set_up("--user", f"{OPERATOR}=all")
        result = other("status")
        assert result.status == MISUSE and "cannot verify that" in result.err
        marker, path = "-----BEGIN CERT", other.credentials(OPERATOR)
        trusted = pair.credentials(OPERATOR).read_text().partition(marker)[2]
        path.write_text(path.read_text().partition(marker)[0] + marker + trusted)
        result = other("status")
        assert result.status == MISUSE and "refuses the credentials of operator" in result.err


def test_credentials_expire_also_on_a_connection_that_is_open(fleet):
    fleet.run_with(a=None)
    fleet.set_up("--renew", "a", "--user", "ann", "--expires", int(time.time()) + 5)
    fleet.reload_broker()
    agent = fleet.spawn_agent("a", fleet.stats_file("a"))
    wait_for_output(agent, "the credentials of a expired at")
    time.sleep(1)
    result = fleet("status", user="ann")
    assert result.status == MISUSE and "the credentials of ann expired at" in result.err
    assert fleet("status").status == UNKNOWN
    earlier = agent.output().count(AGENT_READY)
    fleet.set_up("--renew", "a", "--expires", int(time.time()) + 86400)
    fleet.reload_broker()
    wait_for_output(agent, AGENT_READY, earlier + 1)
    result = fleet("status")
    assert result.status == 0 and "its credentials expire at" in result.out


def test_the_broker_alone_says_who_belongs(pair):
    """So a sensor cannot be in service and yet be missing from an answer."""
    kept = pair.credentials("b").read_bytes()
    pair.set_up("--remove", "b", "--sensor", "c")
    pair.credentials("b").touch(0o600)
    pair.credentials("b").write_bytes(kept)
    newcomer = pair.spawn_agent("c", pair.stats_file("c"))
    wait_for_output(newcomer, "refuses the credentials of c")
    pair.reload_broker()
    wait_for_output(pair.agents["b"], "refuses the credentials of b")
    wait_for_output(newcomer, AGENT_READY)
    assert [row["sensor"] for row in pair("status", "--json").records()] == ["a", "c"]


@pytest.mark.full
def test_credentials_as_editors_save_them(pair):
    path = pair.credentials(OPERATOR)
    text = path.read_text()
    for data, complaint in [
        (codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), ""),
        (("My fleet\n\n" + text.replace("\n", " \n").rstrip()).encode(), ""),
        (text.encode("utf-16"), "not text in UTF-8"),
        (text[: text.index("Broker")].encode(), "lacks the broker's address"),
        (text.replace(".", "!", 1).encode(), "its token is damaged"),
        (b"", "no NATS token"),
    ]:
        path.write_bytes(data)
        result = pair("status")
        assert result.status == (MISUSE if complaint else 0) and complaint in result.err
    path.chmod(0o644)
    assert "chmod 600" in pair("status").err


BAD_REQUESTS = [
    (b"", "not JSON"),
    (b"\xff\x00{", "not JSON"),
    (b"[" * 10000, "not JSON"),
    (b'{"version":1,"op":"captures","op":"export"}', "not JSON"),
    ([], "only those of version 1"),
    (request("captures", version=2), "only those of version 1"),
    (request(HOSTILE), "there is no op"),
    (request(7), "there is no op"),
    (request("more"), "no longer has the job"),
    (request("export", capture="../../etc/passwd"), "it has no capture"),
    (request("export", lease_ms=10**12), "lease_ms must be"),
    (request("export"), "selection is not understood"),
    (request("export", selection={"archive": "/"}), "selection is not understood"),
    (request("export", selection={"hosts": "all"}), "hosts and ports are arrays"),
    (request("export", selection={"hosts": [7]}), "is no string"),
    (request("export", selection={"hosts": ["$(id)"]}), "bad value"),
    (request("export", selection={"alert": {}}), "alert has no addresses"),
    (request("export", selection={"from": "now", "until": "1h ago"}), "later than"),
    (request("export", selection={}, filter=["tcp"]), "filter must be a string"),
    (request("export", selection={}, filter="-w /tmp/x; id"), "BPF expression"),
    (request("measure", ago_ns=10**10, filter="port ("), "BPF expression"),
    (request("measure", for_ms=10**15), "for_ms must be"),
    (request("measure", budget_ms=-1), "budget_ms must be"),
    (request("measure", interval_ms=0), "interval_ms must be"),
    (request("measure", sample="all"), "sample must be"),
    (request("measure", search_hex="41" * 257), "search_hex must be"),
    (request("count-flows", ago_ns=2**62), "ago_ns must be"),
]


def test_a_malformed_request_gets_an_error_and_harms_nothing(pair):
    with RawClient(pair, OPERATOR) as client:
        for body, complaint in BAD_REQUESTS:
            is_watch = isinstance(body, dict) and body["op"] in ("measure", "count-flows")
            ending = client.ask("a", "measure" if is_watch else "packets", body)
            assert "result" not in ending and complaint in ending["error"], body
    assert pair("status").status == 0 and children_of(pair.agents["a"]) == []
    assert "\x1b" not in pair.agents["a"].output()


def test_an_oversized_request_is_refused_at_once(pair):
    with RawClient(pair, OPERATOR) as client:
        client.connection._max_payload = 1 << 20  # or the library would refuse it first
        client.send("a", "status", request("captures", padding="x" * (16 << 10)))
        wait_for_output(pair.broker, "maximum payload exceeded")
    result = pair("export", "-o", "/dev/null", "tcp or " * 600 + "udp")
    assert result.status == MISUSE and "longer than 4095 bytes" in result.err
    assert "asks" not in pair.agents["a"].output() and pair("status").status == 0


@pytest.mark.full
def test_one_user_cannot_take_all_of_an_agent(pair):
    with RawClient(pair, OPERATOR) as client:
        watch = request("measure", parts=0, lease_ms=600_000, for_ms=600_000)
        replies = [client.send("a", "measure", watch) for _ in range(16)]
        assert "its agent is busy" in client.ask("a", "measure", watch)["error"]
        commands = {
            Path(f"/proc/{pid}/cmdline").read_text() for pid in children_of(pair.agents["a"])
        }
        assert commands == {"scap-agent\0--worker\0"}
        for reply in replies:
            client.publish(f"scap.ask.a.measure.{OPERATOR}", request("cancel"), reply)
        wait_for_workers(pair.agents["a"], 0)


FAKE_ANSWERS = {
    "a lost part": ([(0, b"\n"), (2, b"\n")], "a part of its answer was lost"),
    "a lost last part": ([(1, {"version": 1, "result": {"packets": 0}})], "was lost"),
    "damage": ([(0, b"\x06\0\0\0\xff\xff\xff\xff")], "its packets are damaged"),
    "missing packets": ([(0, {"version": 1, "result": {"packets": 5}})], "not as many packets"),
    "a later version": ([(0, {"version": 2, "result": {}})], "not one of version 1"),
    "an escape": ([(0, {"version": 1, "error": HOSTILE})], "title"),
}


@pytest.mark.parametrize("case", FAKE_ANSWERS)
@pytest.mark.sampled(3)
def test_a_broken_answer_does_not_pass_for_whole(fleet, case):
    messages, complaint = FAKE_ANSWERS[case]
    fleet.run_with(a=None)
    with RawClient(fleet, "a") as agent:
        agent.subscribe("scap.ask.a.*.*")
        export = fleet.start("export", "-o", fleet.directory / "out")
        captures = {"eth0": {"archive": 1, "stats": stats()}}
        agent.answer(
            agent.next_message(), 0, {"version": 1, "result": {"captures": captures}}, True
        )
        asked = agent.next_message()
        for parts, data in messages:
            agent.answer(asked, parts, data, isinstance(data, dict))
        complaints = export.communicate(timeout=PATIENCE)[1].decode()
    assert export.returncode == UNKNOWN and complaint in complaints and "\x1b" not in complaints
    assert "Sanitizer" not in complaints and not (fleet.directory / "out").exists()


def one_capture(name):
    return {"version": 1, "result": {"captures": {name: {"stats": stats()}}}}


ODD_AGENTS = {
    "a sign of life and no answer": (["status", "--timeout", "3s"], [[b""]], b"has not answered"),
    "a capture without a name": (["ledger", "--scope", "a:*"], [[one_capture("")]], b"no capture"),
    "a control byte": (
        ["ledger"],
        [[one_capture("eth0")], [b"x\x9b2J\n", {"version": 1, "result": {}}]],
        b"x?2J",
    ),
}


@pytest.mark.parametrize("case", ODD_AGENTS)
def test_an_odd_agent_is_named_and_holds_nobody_up(fleet, case):
    words, answers, expected = ODD_AGENTS[case]
    fleet.run_with(a=None)
    with RawClient(fleet, "a") as agent:
        agent.subscribe("scap.ask.a.*.*")
        command = fleet.start(*words)
        for messages in answers:
            asked = agent.next_message()
            for parts, data in enumerate(messages):
                agent.answer(asked, parts, data, isinstance(data, dict))
        output = b"".join(command.communicate(timeout=PATIENCE))
    assert command.returncode == UNKNOWN and expected in output and b"Sanitizer" not in output


@pytest.mark.full
def test_a_broker_that_hangs_in_the_handshake_is_given_up(fleet):
    fleet.set_up("--user", OPERATOR)
    host, port = fleet.address.split(":")
    with socket.create_server((host, int(port))) as server:
        status = fleet.start("status", "--timeout", "1s")
        server.settimeout(PATIENCE)
        with server.accept()[0] as link:
            link.sendall(b'INFO {"tls_required":true,"max_payload":1024}\r\n')
            assert status.wait(PATIENCE) == MISUSE
    assert fleet.address.encode() in status.stderr.read()


def test_an_agent_without_a_sensors_credentials_stops_at_once(fleet):
    fleet.set_up("--user", "ann")
    for name, complaint in (("ann", "not of a sensor"), ("absent", "No such file")):
        command = [fleet.programs / "scap-agent", "--credentials", fleet.credentials(name)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 1 and complaint in done.stderr
