"""The spd preprocessor on a live link, with the stock afpacket DAQ."""

import re

import pytest

from scap_eval.rig.process import wait_until
from scap_traces.sessions import TO_CLIENT
from support.accounts import PATIENCE
from support.running import worker_held
from support.sending import play
from support.spd import SpdSnort, marker_rules, needs_spd, printed_counts
from support.traffic import KIB, MIB, connect, download, interleave, is_tapped

pytestmark = needs_spd

END, LATE = 1, 2
RULES = marker_rules("END", "LATE")


def wait_for_capture(bed, running):
    """Snort announces itself before the afpacket DAQ has made its ring."""
    maps = f"/proc/{running.process.pid}/maps"
    wait_until(lambda: "socket:" in bed.run("cat", maps) and is_tapped(bed), PATIENCE, "the ring")


def finds_late(engine, bed, frames):
    """Plays the frames, and then a flow whose alert shows that Snort is through them."""

    def count(sid):
        return sum(alert.sid == sid for alert in engine.alert_list())

    ends, lates = count(END), count(LATE)
    play(bed, frames + download(1000 + ends, 0, b"END"))
    wait_until(lambda: count(END) > ends, PATIENCE, "the last flow's alert")
    return count(LATE) > lates


def late_download(number):
    session = connect(number)
    session.send(TO_CLIENT, b"." * (200 * KIB) + b"LATE")
    session.close()
    return session.frames


@pytest.mark.parametrize(
    "steps",
    [["limit 100", "limit 1000", "limit 100", None, "limit 100"], [None, "limit 100", ""]],
    ids=["present-at-the-start", "added-later"],
)
def test_a_reload_changes_removes_and_adds_it(bed, tmp_path, steps):
    engine = SpdSnort(tmp_path, steps[0], RULES)
    with engine.listen(bed) as running:
        wait_for_capture(bed, running)
        for number, spd in enumerate(steps):
            if number:
                engine.reload(running, spd)
            assert finds_late(engine, bed, late_download(number)) == (spd != "limit 100"), number
        running.stop()


def test_a_cut_flow_is_reassembled_again_once_the_limit_is_raised(bed, open_dir):
    engine = SpdSnort(open_dir, "limit 20, stats_file spd.jsonl", RULES)
    session = connect(1)
    session.send(TO_CLIENT, b"." * (2 * MIB))
    before = len(session.frames)
    session.send(TO_CLIENT, b"." * (8 * KIB) + b"LATE" + b"." * KIB, split_at=[8 * KIB + 2])
    session.close()
    with engine.listen(bed, "-u", "nobody", "-g", "nogroup") as running:
        wait_for_capture(bed, running)
        assert not finds_late(engine, bed, session.frames[:before])
        engine.reload(running, "stats_file spd.jsonl")
        assert finds_late(engine, bed, session.frames[before:])
        running.stop()
    assert (engine.records()[-1]["running"], engine.records()[-1]["limit"]) == (False, None)


def test_drops_bring_a_limit_and_silence_ends_it(bed, tmp_path):
    engine = SpdSnort(tmp_path, "interval 500, stats_file spd.jsonl", RULES)
    flood = interleave(download(number, MIB) for number in range(12))
    with engine.listen(bed) as running:
        wait_for_capture(bed, running)
        assert finds_late(engine, bed, late_download(100))
        with worker_held(running.process.pid):
            play(bed, flood)

        def has_passed():
            records = engine.records()
            return records and records[-1]["skipped"] and records[-1]["limit"] is None

        wait_until(has_passed, PATIENCE, "a limit to come and go")
        assert finds_late(engine, bed, late_download(101))
        output = running.stop()
    dropped = int(re.search(r"Dropped: +(\d+)", output)[1])
    assert engine.records()[-1]["dropped"] == pytest.approx(dropped, rel=0.01)
    assert dropped and printed_counts(output)["Lowest limit"] < len(flood) // 12
