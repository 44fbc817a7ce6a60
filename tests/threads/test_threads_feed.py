"""The feed's threads under TSan, through every step of the ladder."""

import signal

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import Accounts
from support.backlog import bulk, paging, pile_up
from support.engines import MARKER_RULE
from support.paths import PROGRAMS
from support.running import Running
from support.sending import pour
from support.traffic import MIB, connect, interleave


def talk(number, word):
    session = connect(number)
    for _ in range(5):
        session.send(TO_SERVER, word)
        session.send(TO_CLIENT, b"." * 30_000 + b"MARKER")
    session.close()
    return session.frames


def traffic(first):
    words = [b"SLOW", *[b"VERDICT", b"MARKER"] * 5]
    talks = interleave(talk(first + number, word) for number, word in enumerate(words))
    return talks + bulk(12 * MIB, flows=16, first=first + 100)


@pytest.mark.parametrize(("spool", "archives"), [("0", False), ("256M", False), ("0", True)])
def test_no_thread_races_with_another(bed, tmp_path, spool, archives):
    accounts, rules = Accounts(tmp_path), tmp_path / "test.rules"
    rules.write_text(MARKER_RULE + "\n")
    options = [*accounts.options, *paging(tmp_path, "8M", spool), f"triage-rules={rules}"]
    options += [f"interface={bed.sensor_interface}", "threads=3", "watchdog=yes"]
    options += [f"archive-dir={tmp_path / 'archive'}", "archive-size=8M"] * archives
    first, second = traffic(1000), traffic(2000)
    command = bed.wrap([PROGRAMS / "threads/feed_workers", ",".join(options)])
    with Running(command, tmp_path, "ready") as running:
        stalled = pile_up(bed, accounts, first, running.process.pid)
        running.send(signal.SIGUSR1)
        pour(bed, second, running.process.pid)
        stats = accounts.wait_for_packets(len(first) + len(second))
        assert "ThreadSanitizer" not in running.stop()
    assert stalled["shed"] if spool == "0" else stalled["paged"]
    assert stats["bypassed"] and stats["flows_deferred"] and stats["delivered_by"]["merged"]
    assert accounts.ledger()
    assert not archives or accounts.stats()["archived"] > 8 * MIB / 1500
