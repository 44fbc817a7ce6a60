"""scapctl fleet status and top, and the scope."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet_rig import TestFleet

from scap_eval.fleet.rig import AGENT_READY, wait_for_output
from support.paths import STAGE
from support.scapctl import HOSTILE, MISUSE, UNKNOWN


def states(result):
    return [(row["sensor"], row["capture"], row["state"]) for row in result.records()]


def test_each_sensor_has_a_row_and_the_worst_come_first(fleet):
    file = fleet.stats_file
    fleet.run_with(
        calm=file("calm"),
        scarred=file("scarred", shed=100),
        paging=file("paging", step=2, spool_bytes=3 << 20, backlog_bytes=1 << 20),
        shedding=file("shedding", step=4, seen=1000, shed=250),
        unplugged=file("unplugged", link_up=False),
        stock=file("stock", fallback="another Suricata"),
        stopped=file("stopped", running=False),
        stuck=file("stuck", time=1_700_000_000),
        empty=[],
        unreadable=fleet.directory / "absent.json",
        away=None,
    )
    result = fleet("status", "--json")
    assert result.status == UNKNOWN
    assert [(name, state) for name, _, state in states(result)] == [
        ("away", "no-answer"),
        ("empty", "no-capture"),
        ("unreadable", "no-capture"),
        ("stuck", "stuck"),
        ("stock", "stopped"),
        ("stopped", "stopped"),
        ("unplugged", "link-down"),
        *((name, "running") for name in ("shedding", "paging", "scarred", "calm")),
    ]
    lines = [" ".join(line.split()) for line in fleet("status").out.splitlines()]
    assert lines[1] == "away no-answer its agent is not connected"
    assert "absent.json: No such file" in lines[3]
    assert lines[8].startswith("shedding:sensor0 4 shed 1000 25.00% 0.00%")
    assert "4.0 MiB" in lines[9] and lines[-1] == "2 calm, 2 behind, 7 not known to capture"
    assert fleet("status", "--scope", "calm,shedding").status == 0


@pytest.mark.full
def test_a_scope_chooses_sensors_and_interfaces(fleet):
    names = ("eth0", "eth0", "eth1:eth2")
    files = [fleet.stats_file(f"c{at}", source=name) for at, name in enumerate(names)]
    fleet.run_with(**{"core": files, "dmz-1": files[0], "dmz-2": files[2]})

    def chosen(scope):
        rows = states(fleet("status", "--json", "--scope", scope))
        return sorted(f"{name} {capture or state}" for name, capture, state in rows)

    assert chosen("core") == ["core eth0", "core eth0+2", "core eth1:eth2"]
    assert chosen(" DMZ-*, core:eth0 ,dmz-1") == ["core eth0", "dmz-1 eth0", "dmz-2 eth1:eth2"]
    assert chosen("*:eth1:eth2") == ["core eth1:eth2", "dmz-1 no-capture", "dmz-2 eth1:eth2"]
    assert chosen("core:eth0,core:eth9") == ["core eth0", "core no-capture"]
    for scope, complaint in (("core,dmz-3", 'no sensor "dmz-3"'), (" , ", "the scope is empty")):
        result = fleet("status", "--scope", scope)
        assert (result.status, result.out) == (MISUSE, "") and complaint in result.err


@pytest.mark.full
def test_an_agent_that_hangs_is_named(fleet):
    fleet.run_with(a=fleet.stats_file("a"))
    fleet.agents["a"].send(signal.SIGSTOP)
    result = fleet("status", "--timeout", "3s")
    assert result.status == UNKNOWN and "its agent has not answered for 3.0 s" in result.out


def test_top_ends_with_the_status_of_its_last_frame(fleet):
    fleet.run_with(a=fleet.stats_file("a"), away=None)
    assert [fleet("top", "-n", "1", "--scope", each).status for each in "a*"] == [0, UNKNOWN]


def test_a_sensors_text_stays_text(fleet):
    fleet.run_with(a=[fleet.stats_file("a", source=HOSTILE), fleet.directory / "caf\udce9.json"])
    assert "title" in fleet("status").out
    assert len(fleet("status", "--json").records()) == 2


def test_top_has_rates_and_outlasts_a_restart_of_the_broker(fleet):
    start = json.loads(fleet.stats_file("a").read_text())["time"]
    fleet.run_with(a=fleet.stats_file("a", time=start, seen=1000))
    top = fleet.start("top", "--json")

    def wait_for(condition):
        return next(record for record in map(json.loads, top.stdout) if condition(record))

    assert "rates" not in wait_for(lambda record: record["type"] == "status")
    fleet.broker.close()
    assert "broker" in wait_for(lambda record: "why" in record)["why"]
    fleet.stats_file("a", time=start + 2, seen=3000, shed=500)
    fleet.start_broker()
    rates = wait_for(lambda record: "rates" in record)["rates"]
    assert rates == {"packets_per_second": 1000, "shed_share": 0.25, "lost_share": 0}
    top.terminate()
    assert top.wait() == 0 and top.stderr.read() == b""
    assert fleet("top", "-n", "1").out.split()[:3] == ["sensor", "state", "packets/s"]


@pytest.mark.full
def test_two_hundred_agents_all_answer(nats_server, tmp_path):
    with TestFleet(nats_server, tmp_path, STAGE / "bin") as fleet:
        file = fleet.stats_file("recorded")
        fleet.run_with(**{f"s{number}": file for number in range(200)})
        assert [row[0] for row in states(fleet("status", "--json"))] == list(fleet.agents)
        fleet.broker.close()
        fleet.start_broker()
        for agent in fleet.agents.values():
            wait_for_output(agent, AGENT_READY, 2)
        assert fleet("status").status == 0


@pytest.mark.full
def test_every_one_of_many_connections_begins_and_ends_well(nats_server, tmp_path):
    """Faults of the client library have struck one in 256 logins, and one in 400 exits."""
    with TestFleet(nats_server, tmp_path, STAGE / "bin") as fleet, ThreadPoolExecutor(3) as pool:
        fleet.run_with(a=fleet.stats_file("a"))
        results = pool.map(lambda _: fleet("status"), range(1200))
        assert {(result.status, result.err) for result in results} == {(0, "")}
