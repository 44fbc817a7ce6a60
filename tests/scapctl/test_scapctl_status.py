"""scapctl status and top, on a real engine's statistics."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from scap_eval.rig.process import wait_until
from scap_traces import crafted
from support.accounts import PATIENCE
from support.backlog import SMALL_SPOOL, bulk, in_own_mounts, pile_up
from support.paths import ROOT
from support.running import worker_held
from support.scapctl import HOSTILE, UNKNOWN
from support.sending import pour
from support.traffic import KIB, MIB, download

CLEAR, LEAVE = "\x1b[H\x1b[J", "\x1b[?1049l"
ROWS = 24


class Terminal:
    def __init__(self, program, arguments):
        self.outside, self.inside = pty.openpty()
        termios.tcsetwinsize(self.inside, (ROWS, 80))
        self.settings, self.shown = termios.tcgetattr(self.inside), ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.inside)
        self.process = subprocess.Popen([program, "top", *arguments], **streams)

    def read_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < deadline, self.shown
            if select.select([self.outside], [], [], 1)[0]:
                self.shown += os.read(self.outside, 1 << 16).decode()
        return found

    def frame_with(self, pattern):
        """A frame is whole once the next has begun."""
        frames = self.read_until(
            lambda: [text for text in self.shown.split(CLEAR)[1:-1] if re.search(pattern, text)]
        )
        assert frames[0].count("\n") < ROWS
        return frames[0]

    def assert_restored(self):
        self.read_until(lambda: self.shown.endswith(LEAVE))
        assert self.process.wait(PATIENCE) == 0
        assert termios.tcgetattr(self.inside) == self.settings


@contextmanager
def top(scapctl, *arguments):
    terminal = Terminal(scapctl.program, arguments)
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.inside)
        os.close(terminal.outside)


def first_under(heading, text):
    return re.search(rf"costliest {heading}.*\n +([\d.]+)%  ([^\r\n]*)", text).groups()


def test_a_backlog_is_shown_from_its_start_to_the_stop(engine_class, scapctl, bed, tmp_path):
    engine, frames = engine_class(tmp_path), bulk(8 * MIB)
    # A spool would keep this backlog from the last step.
    options = ["threads=1", "memory=4M", "triage=no", SMALL_SPOOL]
    with engine.listen(bed, options=options) as running:
        engine.wait_for(lambda stats: stats["running"])
        calm = scapctl("status", engine.stats_file)
        assert calm.status == 0 and calm.out.startswith("sensor0: step 0, calm\n")
        assert "cutoff     none" in calm.out

        with top(scapctl, engine.stats_file) as terminal:
            with worker_held(running.process.pid):
                terminal.read_until(lambda: "step 0, calm" in terminal.shown)
                pile_up(bed, engine, frames, running.process.pid)
                stats = engine.wait_for(lambda stats: stats["backlog_ms"] > 1000)
                status = scapctl("status", engine.stats_file)
                frame = terminal.frame_with(rf"seen +{len(frames)} .*/s")
            os.write(terminal.outside, b"q")
            terminal.assert_restored()
        assert re.search(r"seen +\d+ +100.00% +[1-9]\d*/s", terminal.shown)
        size = stats["backlog_bytes"]
        backlog = f"{size / MIB:.1f} MiB" if size >= MIB else f"{size / 1024:.1f} KiB"
        for text in (status.out, frame):
            assert "sensor0: step 4, shed" in text
            assert f"backlog    {backlog} of 3.0 MiB" in text
            assert re.search(r"cutoff +[\d.]+ KiB", text)
            assert re.search(rf"shed +{stats['shed']} .* overload \d+", text)
        assert status.status == 0 and float(re.search(r"oldest (\S+) s", status.out)[1]) >= 1
        running.stop()
    stopped = scapctl("status", engine.stats_file)
    assert stopped.status == UNKNOWN and stopped.out.startswith("sensor0: stopped at 20")


@pytest.mark.parametrize(("watchdog", "measure"), [("no", "bytes"), ("yes", "CPU time")])
def test_the_costliest_flow_and_source_are_named(
    engine_class, scapctl, bed, tmp_path, watchdog, measure
):
    engine = engine_class(tmp_path, (ROOT / f"rules/{engine_class.name}-slow.rules").read_text())
    engine.arguments += crafted.SURICATA_ARGUMENTS * (engine.name == "suricata")
    slow = crafted.datagrams(crafted.slow_payload(engine.name, 40), 10)
    frames = download(8, 2 * MIB) + bulk(64 * KIB) + slow.frames
    expected = {
        "bytes": ("tcp 198.18.0.8:20008 > 198.19.0.1:7000", "198.18.0.8"),
        "CPU time": ("udp 198.18.0.0:1024 > 198.19.255.0:7300", "198.18.0.0"),
    }
    with engine.listen(bed, options=[f"watchdog={watchdog}"]) as running:
        engine.wait_for(lambda stats: stats["running"])
        pour(bed, frames, running.process.pid)
        engine.wait_for_packets(len(frames))
        text = scapctl("status", engine.stats_file).out
    (share, flow), (_, source) = first_under("flows", text), first_under("sources", text)
    assert (flow, source) == expected[measure] and f"recent {measure}" in text
    assert 40 < float(share) <= 100


def write_stats(path, **fields):
    row = {"proto": 6, "src_ip": "2001:db8::1", "src_port": 1, "dst_ip": HOSTILE, "permille": 5}
    stats = {"version": 1, "time": time.time(), "source": "eth0", "running": True, "seen": 0}
    costliest = {"costliest_flows": [row] * 10, "costliest_sources": [{"src_ip": HOSTILE}] * 10}
    path.write_text(json.dumps(stats | costliest | fields))
    return path


@pytest.mark.parametrize("terminal_goes_on", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_signal_that_finds_top_writing_ends_it(scapctl, tmp_path, terminal_goes_on):
    with top(scapctl, write_stats(tmp_path / "stats.json")) as terminal:
        terminal.read_until(lambda: CLEAR in terminal.shown)
        termios.tcflow(terminal.inside, termios.TCOOFF)
        process = Path(f"/proc/{terminal.process.pid}")

        def waits_to_write():
            """The first argument of the system call is standard output."""
            pending = "ShdPnd:\t0000000000000000" not in (process / "status").read_text()
            return not pending and (process / "syscall").read_text().split()[1:2] == ["0x1"]

        wait_until(waits_to_write, PATIENCE, "the terminal to hold up the next frame")
        terminal.process.send_signal(signal.SIGTERM)
        wait_until(waits_to_write, PATIENCE, "the signal to be handled")
        if terminal_goes_on:
            termios.tcflow(terminal.inside, termios.TCOON)
            terminal.assert_restored()
        else:
            assert terminal.process.wait(PATIENCE) == -signal.SIGALRM


@pytest.mark.parametrize("count", [1, 3])
def test_top_fits_the_screen_and_restores_it_on_a_signal(scapctl, tmp_path, count):
    files = [write_stats(tmp_path / f"{n}.json", source=HOSTILE) for n in range(count)]
    with top(scapctl, *files) as terminal:
        terminal.read_until(lambda: CLEAR in terminal.shown)
        os.write(terminal.outside, b" ")
        frame = terminal.frame_with("step 0")
        terminal.process.send_signal(signal.SIGTERM)
        terminal.assert_restored()
    assert "\x1b" not in frame and "tcp [2001:db8::1]:1 > " in frame
    assert ("1 of 3 sensors fit" in frame) == (count == 3)


def test_top_is_plain_text_in_a_pipe(scapctl, tmp_path):
    stats = write_stats(tmp_path / "a.json", backend=HOSTILE, shed_by={HOSTILE: 1})
    result = scapctl("top", "-n", "2", stats)
    assert result.status == 0 and result.out.count("eth0: step 0") == 2


def test_a_sensor_that_has_fallen_silent_is_not_shown_as_running(scapctl, tmp_path):
    sound, silent = write_stats(tmp_path / "a.json"), write_stats(tmp_path / "b.json", time=1e9)
    result = scapctl("status", sound, silent)
    assert result.status == UNKNOWN
    assert "killed or stuck; silent since 2001-09-09T01:46:40Z" in result.out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ('{"version":1,"se', "not a statistics file"),
        ('{"version":1,"type":"flow"}', "not a statistics file"),
        ('{"version":2,"seen":0}', "format version 2"),
        (None, "No such file"),
    ],
)
def test_what_is_no_statistics_file_is_named(scapctl, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "a.json").write_text(text)
    result = scapctl("status", tmp_path / "a.json", write_stats(tmp_path / "b.json"))
    assert result.status == 1 and "a.json: " in result.err and cause in result.err
    assert "eth0: step 0" in result.out


def test_by_default_it_reads_the_usual_directory(scapctl, bed, tmp_path, monkeypatch):
    monkeypatch.delenv("SCAP_RUN_DIR")
    stats = write_stats(tmp_path / "eth0.json")
    empty = "mount -t tmpfs none /dev/shm; mount -t tmpfs none /run; mkdir /run/streamcap"
    result = scapctl("status", wrap=lambda command: in_own_mounts(empty) + command)
    assert result.status == 1 and "/run/streamcap/*.json" in result.err
    filled = in_own_mounts(f"{empty}; cp {stats} /run/streamcap")
    assert scapctl("status", wrap=lambda command: filled + command).out.startswith("eth0: step 0")
