"""scapctl fleet ledger, on the ledgers and archives of real engines that have read files."""

import json
from pathlib import Path

import pytest
from fleet_rig import spread, write_timed

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.archive import START
from support.engines import Suricata
from support.paths import ROOT
from support.scapctl import MISUSE, NO, UNKNOWN, YES
from support.traffic import connect, download, json_lines

LONG, SHORT = download(1, 100_000), download(2, 1000)


@pytest.fixture(scope="module")
def sensors(tmp_path_factory):
    """The statistics file of each. Those with a cutoff skip the long flow's tail."""
    files = {}
    for name, frames, options in [
        ("cuts", LONG, ["cutoff=8K"]),
        ("whole", LONG, []),
        ("half", LONG[:20], []),
        ("elsewhere", [], []),
    ]:
        directory = tmp_path_factory.mktemp(name)
        engine = Suricata(directory)
        packets = spread(frames, START + 1) + spread(SHORT, START, 1)
        options += [f"archive-dir={directory / 'archive'}", "archive-size=64M"]
        engine.read(write_timed(directory / "in.pcap", packets), options=options)
        files[name] = engine.stats_file
    return files


def answer(fleet, *arguments, **settings):
    result = fleet("ledger", "--json", *arguments, **settings)
    assert [each["type"] for each in result.records()].count("answer") == 1
    return result.status, result.records()[-1]


def sensors_of(labels):
    return [label.partition(":")[0] for label in labels]


def test_the_worst_answer_decides_for_a_host(fleet, sensors):
    fleet.run_with(**sensors)
    status, found = answer(fleet, "--host", "198.18.0.1")
    assert (status, found["inspected"], sensors_of(found["no"])) == (NO, "no", ["cuts"])
    assert sensors_of(found["yes"]) == ["whole", "half", "elsewhere"]
    assert answer(fleet, "--host", "198.18.0.2")[0] == YES
    lines = fleet("ledger", "--host", "198.18.0.1").out.splitlines()
    assert lines[0].startswith("cuts:") and "tcp 198.18.0.1:20001 > 198.19.0.1:7000" in lines[0]
    assert lines[-2].startswith("elsewhere:") and lines[-2].endswith("has none of this traffic.")
    assert lines[-1].startswith("No: not all was inspected at cuts:")
    assert "198.18.0.1" in fleet("ledger", "--summary").out


def test_a_flow_is_inspected_if_a_sensor_that_got_all_of_it_has_done_so(fleet, sensors):
    fleet.run_with(**sensors)
    flow = fleet("ledger", "--json", "--scope", "cuts", "--port", "20001").records()[0]
    assert flow["sensor"] == "cuts" and flow["type"] == "flow"
    selection = ["--community-id", flow["community_id"]]
    status, found = answer(fleet, *selection)
    assert (status, sensors_of([found["at"]]), sensors_of(found["no"])) == (
        YES,
        ["whole"],
        ["cuts"],
    )
    # Neither has skipped anything, but only because it never got the tail.
    assert answer(fleet, *selection, "--scope", "cuts,half,elsewhere")[0] == NO
    event = {
        "timestamp": "2023-11-14T22:13:23.0+0000",
        "flow": {"start": "2023-11-14T22:13:21.0+0000"},
    }
    event |= {"proto": "TCP", "src_ip": "198.18.0.1", "src_port": 20001}
    text = json.dumps(event | {"dest_ip": "198.19.0.1", "dest_port": 7000}).encode()
    assert answer(fleet, "--alert", input=text)[0] == YES
    assert answer(fleet, "--alert", "--scope", "cuts,elsewhere", input=text)[0] == NO


@pytest.mark.full
def test_a_sensor_that_sees_one_direction_does_not_vouch_for_the_other(fleet, tmp_path):
    session = connect(1)
    session.send(TO_SERVER, bytes(30_000))
    session.send(TO_CLIENT, bytes(200_000))
    files = {}
    for name, last_byte, options in (("up", 20001 & 255, ["cutoff=8K"]), ("down", 7000 & 255, [])):
        engine = Suricata(tmp_path / name)
        frames = [frame for frame in session.frames if frame[35] == last_byte]
        packets = spread(frames, START + 1) + spread(SHORT, START, 1)
        options += [f"archive-dir={tmp_path / name / 'archive'}", "archive-size=64M"]
        engine.read(write_timed(tmp_path / "in.pcap", packets), options=options)
        files[name] = engine.stats_file
    fleet.run_with(**files)
    flow = fleet("ledger", "--json", "--port", "20001").records()[0]
    assert answer(fleet, "--community-id", flow["community_id"])[0] == NO
    assert "no sensor's archive has any" in fleet("ledger", "--host", "198.18.9.9").out


WHOLE = spread(LONG, START + 1, 0.1)
HALF = len(WHOLE) // 2
SKIPPED = json_lines(ROOT / "tests/formats/version1/ledger.jsonl")[0]
SKIPPED |= {"start": WHOLE[0][0], "end": WHOLE[-1][0]}
RING_LOSS = {"type": "lost", "start": START, "end": START + 20, "packets": len(WHOLE)}
FULL = [packet for packet in WHOLE if len(packet[1]) > 1400]


def without(packet):
    return [each for each in WHOLE if each != packet]


# What one sensor lists and has archived, and what each capture of another has inspected.
NO_WITNESS = {
    "an archive that begins late": (SKIPPED, WHOLE[HALF:], [WHOLE[HALF:]], NO),
    "an archive that ends early": (SKIPPED, WHOLE[:HALF], [WHOLE[:HALF]], NO),
    "the same packets on two links": (SKIPPED, WHOLE, 2 * [WHOLE[:-10]], NO),
    "a longer connection on the same ports": (
        SKIPPED,
        WHOLE,
        [spread(download(1, 200_000, isn=(77, 88)), START + 1, 0.01)],
        NO,
    ),
    "as many packets, but others": (SKIPPED, without(FULL[5]), [without(FULL[6])], NO),
    "packets that look alike at another time": (SKIPPED, WHOLE, [spread(LONG, START + 30)], NO),
    "packets that nobody has counted": (RING_LOSS, spread(SHORT, START), [WHOLE[:HALF]], UNKNOWN),
}


def written_ledger(path, *records):
    run = {"version": 1, "run": 5, "source": "sensor0"}
    lines = [record | run | {"number": 1, "written": START + 50} for record in records]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    run |= {"live": True, "running": False, "start": START - 10, "end": START + 100}
    run |= {"settled": START + 100, "records": len(records), "last_record": START + 50}
    run |= {"truncated": 0, "rejected": 0, "community_id_seed": 0}
    Path(f"{path}.runs").write_text(json.dumps(run) + "\n")
    return str(path)


def ask_two(fleet, record, archived, inspected):
    ledger = written_ledger(fleet.directory / "a.jsonl", record)
    empty = written_ledger(fleet.directory / "b.jsonl")
    fleet.run_with(
        a=fleet.archive("a", archived, ledger=ledger),
        b=[
            fleet.archive(f"eth{number}", packets, ledger=empty, source=f"eth{number}")
            for number, packets in enumerate(inspected)
        ],
    )
    return answer(fleet, "--community-id", SKIPPED["community_id"])[0]


@pytest.mark.parametrize("case", NO_WITNESS)
@pytest.mark.sampled(2)
def test_no_sensor_vouches_for_packets_that_it_may_not_have_got(fleet, case):
    *facts, status = NO_WITNESS[case]
    assert ask_two(fleet, *facts) == status


def test_a_sensor_further_along_the_path_can_vouch(fleet):
    """The alert comes in mid-flow, while some packets are between the two."""
    later = [(at + 0.25, frame) for at, frame in WHOLE]
    assert ask_two(fleet, SKIPPED, WHOLE, [WHOLE[:HALF], later]) == YES
    event = {"timestamp": "2023-11-14T22:13:25.0+0000", "proto": "TCP", "src_ip": "198.18.0.1"}
    event |= {"src_port": 20001, "dest_ip": "198.19.0.1", "dest_port": 7000}
    event |= {"flow": {"start": "2023-11-14T22:13:21.0+0000"}}
    assert answer(fleet, "--alert", input=json.dumps(event).encode())[0] == YES


def test_a_sensor_that_does_not_answer_makes_it_unknown(fleet, sensors):
    lost = fleet.stats_file("lost", ledger=str(fleet.directory / "absent.jsonl"))
    fleet.run_with(**sensors, away=None, without=fleet.stats_file("without"), lost=lost)
    for other, why in [
        ("away", "not connected"),
        ("without", "no ledger"),
        ("lost", "No such file"),
    ]:
        for scope in (f"whole,{other}", f"cuts,{other}"):
            status, found = answer(fleet, "--host", "198.18.0.1", "--scope", scope)
            assert (status, sensors_of(found["no_answer"])) == (UNKNOWN, [other])
        lines = fleet("ledger", "--scope", f"whole,{other}").out.splitlines()
        assert why in lines[-2] and lines[-1].startswith(
            f"Unknown: there is no answer from {other}"
        )
    assert fleet("ledger", "--source", "eth0").status == MISUSE


@pytest.mark.full
def test_captures_that_share_a_ledger_are_asked_once(fleet, sensors):
    ledger = json.loads(sensors["cuts"].read_text())["ledger"]
    fleet.run_with(a=[sensors["cuts"], fleet.stats_file("other", source="eth1", ledger=ledger)])
    records = fleet("ledger", "--json").records()
    assert [each["type"] for each in records] == ["flow", "sensor_answer", "answer"]
    assert records[-1]["no"] == ["a"]
    assert "flow" not in [
        each["type"] for each in fleet("ledger", "--json", "--scope", "a:eth1").records()
    ]
