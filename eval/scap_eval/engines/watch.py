"""Follows a running engine from a thread: when each alert appears, and how the spool grows."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ..formats.alerts import Alert, parse_eve, parse_fast
from ..formats.files import RULE_BYTES
from ..formats.jsonl import Record
from ..rig.process import POLL_SECONDS
from ..sensor import Sensor


class AlertLog:
    """Reads the whole lines that an alert log has gained."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def new_alerts(self) -> Iterator[Alert]:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._position)
            text = file.read()
        text = text[: text.rfind(b"\n") + 1]
        self._position += len(text)
        for line in text.splitlines():
            if not line.startswith(b"{"):
                yield parse_fast(line.decode(errors=RULE_BYTES))
            elif b'"event_type":"alert"' in line and (alert := parse_eve(line.decode())):
                yield alert


class Watch:
    """A context manager. Alerts carry their capture time, so only watching shows their delay."""

    def __init__(self, sensor: Sensor) -> None:
        self.alerts: list[tuple[float, Alert]] = []  # with the time when each appeared
        self.stats: list[Record] = []  # scap's, about one for each second
        self._sensor = sensor
        self._log = AlertLog(sensor.directory / sensor.engine.alert_file)
        self._stop = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure and kind is None:
            raise self._failure

    def peak(self, name: str) -> int:
        return max((int(stats[name]) for stats in self.stats), default=0)

    def timeline(self, start: float) -> list[Record]:
        """What waited in memory and on disk, in seconds from the start."""
        return [
            {"seconds": stats["time"] - start}
            | {name: stats[name] for name in ("backlog_bytes", "spool_bytes")}
            for stats in self.stats
        ]

    def _follow(self) -> None:
        try:
            while not self._stop.wait(POLL_SECONDS):
                self._look()
            self._look()
        except Exception as error:
            self._failure = error

    def _look(self) -> None:
        self.alerts += [(time.time(), alert) for alert in self._log.new_alerts()]
        stats = self._sensor.stats() if self._sensor.engine.capture == "scap" else None
        if stats and (not self.stats or stats["time"] != self.stats[-1]["time"]):
            self.stats.append(stats)
