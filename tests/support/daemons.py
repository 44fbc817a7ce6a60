"""What either Snort must still do once it has forked and given up root."""

from pathlib import Path

from .running import daemon
from .sending import play
from .traffic import MIB, download


def check_daemon_of_nobody(bed, engine, arguments, pid_file):
    status, output = engine.attempt("sensor0", *arguments, options=["cutoff=8K"], wrap=bed.wrap)
    assert status == 0, output
    frames = download(1, MIB, b"MARKER")
    with daemon(pid_file) as pid:
        engine.wait_for(lambda stats: stats["running"])
        play(bed, frames[:40])
        engine.wait_for_packets(40)
        for task in Path(f"/proc/{pid}/task").iterdir():
            assert "Uid:\t65534" in (task / "status").read_text()
        play(bed, frames[40:])
        assert engine.wait_for_packets(len(frames))["kernel_dropped"] > 1000
    assert set(engine.alerts()) == {(1, 20001)}
    assert len(engine.ledger()) == 1
