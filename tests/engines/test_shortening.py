"""When heads shorten, rules without a literal still match, and the logs stay true."""

import hashlib

import pytest

from support.backlog import play_peak
from support.engines import Suricata
from support.evidence import files, witness
from support.traffic import connect, exchange

FLOWS, BODY = 1200, 9000
LISTED = range(50, FLOWS, 100)

ADDRESSES = ",".join(f"198.18.{number >> 8}.{number & 255}" for number in LISTED)
RULES = f"""alert tcp [{ADDRESSES}] any -> any any (msg:"a"; sid:1;)
alert tcp any any -> any any (msg:"s"; flags:S; sid:2;)
alert tcp any any -> any any (msg:"m"; content:"never-sent-marker"; sid:3;)"""


def downloads():
    frames = []
    for number in range(FLOWS):
        session = connect(number, 80)
        exchange(session, target=b"/%d" % number, download=BODY)
        session.close()
        frames += session.frames
    return frames


def clients(engine, sid):
    return {port - 20000 for found, port in engine.alerts() if found == sid}


@pytest.mark.parametrize("spool", ["0", "2M"])
def test_listed_addresses_and_more_flows_than_fit_whole_reach_the_engine(
    engine_class, bed, tmp_path, spool
):
    engine, frames = engine_class(tmp_path, RULES), downloads()
    stats = play_peak(bed, engine, ["memory=8M", f"spool-size={spool}"], [], frames, [])
    assert stats["flows_shortened"] and not stats["shed_by"]["memory"]
    assert clients(engine, 1) == set(LISTED)
    # Stock capture holds the flows that fit its ring, and sees nothing of the others.
    fit_whole = (8 << 20) * FLOWS // sum(map(len, frames))
    assert len(clients(engine, 2)) > fit_whole
    assert len(engine.uninspected()) == stats["flows_shortened"] + stats["flows_passed_over"]


def test_a_shortened_download_is_logged_and_never_as_a_whole_file(bed, tmp_path):
    engine = witness(Suricata, tmp_path, RULES)
    play_peak(bed, engine, ["memory=8M", "spool-size=0"], [], downloads(), [])
    shortened = {record["src_port"] for record in engine.uninspected()}
    logged = {event["src_port"]: event["http"] for event in engine.events("http")}
    assert len(shortened & logged.keys()) > 50
    for port, http in logged.items():
        assert http["url"] == f"/{port - 20000}"
    assert len(files(engine)) == len(logged)
    for port, file in files(engine):
        whole = file.get("sha256") == hashlib.sha256(b"." * BODY).hexdigest()
        assert (file["state"] == "CLOSED") == whole == (port not in shortened)
    assert {sid for sid, _ in engine.alerts()} == {1, 2}
