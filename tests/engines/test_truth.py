"""The engines' logs of flows that an overload has cut say nothing that did not happen."""

from collections import Counter
from contextlib import ExitStack
from random import Random
from types import SimpleNamespace

import pytest

from scap_eval.bed import Bed
from scap_eval.errors import EvalError
from scap_traces.protocols import smb, tls
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.backlog import bulk, play_peak
from support.engines import Suricata
from support.evidence import files, logged_frames, witness
from support.traffic import KIB, MIB, connect, exchange, interleave, new_frames

OPTIONS = ["memory=16M", "spool-size=32M"]
BURDEN_FLOWS = 400
SMB_FILES = 100  # in each session
ALLOWED, UNGREETED, LATER, WRITTEN = 1, 2, 3, 4
RULES = f"""
alert tcp any any -> any 80 (msg:"g"; flow:established; content:"/greeting"; http_uri; \
    flowbits:set,greeted; flowbits:noalert; sid:10;)
alert tcp any any -> any 80 (msg:"u"; flow:established; content:"/private"; http_uri; \
    flowbits:isnotset,greeted; sid:{UNGREETED};)
alert tcp any any -> any 80 (msg:"l"; flow:established; content:"/private"; http_uri; sid:{LATER};)
"""
# Snort's pass rules hold for one packet, and it has no keyword for a file's name.
SURICATA_RULES = f"""
pass http any any -> any any (msg:"p"; http.uri; content:"/trusted"; sid:11;)
alert http any any -> any any (msg:"a"; http.uri; content:"/allowed"; sid:{ALLOWED};)
alert smb any any -> any any (msg:"w"; file.name; content:"calm-"; sid:{WRITTEN};)
"""


def ports(sessions):
    return {session.client.port for session in sessions}


class Cast:
    """Each kind of flow begins before the peak, is cut in it, and goes on after it."""

    def __init__(self):
        self.downloads = [connect(number, 80) for number in range(20)]
        self.abandoned = [connect(number, 80) for number in range(20, 40)]
        self.trusted = [connect(number, 80) for number in range(40, 60)]
        self.greeted = [connect(number, 80) for number in range(60, 80)]
        self.secure = [connect(number, tls.PORT) for number in range(80, 100)]
        self.writers = [connect(number, smb.PORT) for number in range(100, 103)]
        self.all = self.downloads + self.abandoned + self.trusted + self.greeted
        self.all += self.secure + self.writers
        self.before, self.peak, self.after = [], [], []
        rng = Random(1)
        for session in self.downloads:
            self.divide(session, exchange, session, download=90_000)
        for number, session in enumerate(self.abandoned):
            begun = self.begin(session)
            exchange(session, download=26_000 + number * 1000)
            session.close()
            self.peak.append(session.frames[begun:])
        for sessions, first, last in (
            (self.trusted, b"/trusted", b"/allowed"),
            (self.greeted, b"/greeting", b"/private"),
        ):
            for session in sessions:
                exchange(session, first, download=100)
                self.begin(session)
                self.peak.append(new_frames([session], lambda s: exchange(s, download=90_000)))
                self.after.append(new_frames([session], lambda s, uri=last: exchange(s, uri)))
        for session in self.secure:
            session.send(TO_SERVER, tls.handshake(session, rng, "a.example"))
            self.divide(session, session.send, TO_CLIENT, tls.records(rng, 200_000))
        for session in self.writers:
            share = smb.Share(session)
            self.divide(session, share.put, "cut", rng.randbytes(300 * KIB))
            begun = len(session.frames)
            for number in range(SMB_FILES):
                share.put(f"calm-{number}", b"inert" * 100)
            self.after[-1] += session.frames[begun:]
        self.before, self.after = interleave(self.before), interleave(self.after)
        self.after += new_frames(set(self.all) - set(self.abandoned), lambda s: s.close())
        self.peak = bulk(52 * MIB, flows=BURDEN_FLOWS) + interleave(self.peak)

    def begin(self, session):
        self.before.append(session.frames[:])
        return len(session.frames)

    def divide(self, session, send, *arguments, **settings):
        """The last third of what is sent comes after the peak."""
        begun = self.begin(session)
        send(*arguments, **settings)
        calm = begun + (len(session.frames) - begun) * 2 // 3
        self.peak.append(session.frames[begun:calm])
        self.after.append(session.frames[calm:])


@pytest.fixture(scope="module")
def overload(tmp_path_factory):
    """Returns a function that plays the peak to an engine, or has done so."""
    cast, runs = Cast(), {}

    def play(engine_class):
        if engine_class in runs:
            return runs[engine_class]
        rules = RULES + SURICATA_RULES * (engine_class is Suricata)
        engine = witness(engine_class, tmp_path_factory.mktemp("truth"), rules)
        with ExitStack() as stack:
            try:
                bed = stack.enter_context(Bed())
            except EvalError as error:
                pytest.skip(str(error))
            play_peak(bed, engine, OPTIONS, cast.before, cast.peak, cast.after)
        cut = {r["src_port"] for r in engine.ledger() if "ranges" in r and payload_ranges(r)}
        assert cut >= ports(cast.all) - ports(cast.abandoned) and cut & ports(cast.abandoned)
        runs[engine_class] = SimpleNamespace(engine=engine, cast=cast, cut=cut)
        return runs[engine_class]

    return play


@pytest.mark.parametrize("kind", ["downloads", "abandoned"])
def test_a_cut_file_is_logged_as_truncated(overload, kind):
    run = overload(Suricata)
    cut = ports(getattr(run.cast, kind)) & run.cut
    logged = [(file["state"], file["gaps"]) for port, file in files(run.engine) if port in cut]
    assert logged == [("TRUNCATED", True)] * len(cut)


def test_smb_goes_on_after_a_cut_write(overload):
    run = overload(Suricata)
    written = [file for _, file in files(run.engine) if file["filename"].startswith("calm-")]
    expected = SMB_FILES * len(run.cast.writers)
    assert Counter(file["state"] for file in written) == {"CLOSED": expected}
    assert sum(alert.sid == WRITTEN for alert in run.engine.alert_list()) == expected


def test_no_alert_is_false_and_the_later_requests_are_inspected(overload, engine_class):
    """This covers TLS's and TCP's event rules, the pass rule and the negated flowbit."""
    run = overload(engine_class)
    raised = Counter(alert.sid for alert in run.engine.alert_list() if alert.sid != WRITTEN)
    assert raised == {LATER: len(run.cast.greeted)}


def test_only_the_wires_packets_are_logged(overload, engine_class):
    run = overload(engine_class)
    logged = set(logged_frames(run.engine))
    assert len(logged) == run.engine.stats()["delivered"]
    assert len(logged - {*run.cast.before, *run.cast.peak, *run.cast.after}) == 0


def test_each_connection_has_one_flow_record(overload):
    run = overload(Suricata)
    flows = run.engine.events("flow")
    assert len(flows) == len(run.cast.all) + BURDEN_FLOWS
    assert {flow["tcp"]["state"] for flow in flows} == {"closed"}
