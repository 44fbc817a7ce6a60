"""What the harness needs to know about an engine, and what all engines share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from ..bed import Bed
from ..formats.alerts import Alert
from ..formats.logs import Logs
from .rule_files import copy_rules

MIB = 1 << 20
CAPTURES = ("stock", "tuned", "scap")
STATS_FILE = "scap-stats.json"
LEDGER_FILE = "scap-ledger.jsonl"
SPOOL_DIRECTORY = "scap-spool"
RULES_DIRECTORY = "scap-eval-rules"
PROPER_NAMES = {"suricata": "Suricata", "snort": "Snort", "snort3": "Snort 3"}
ENGINES = tuple(PROPER_NAMES)

Source = Bed | Path


def default_work_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamcap", "eval")


@dataclass(frozen=True)
class Counts:
    """The engine's own view of a run."""

    decoded: int
    dropped: int
    rules_failed: int = 0


@dataclass(frozen=True)
class Engine(ABC):
    name: ClassVar[str]
    ready_text: ClassVar[str]  # in its output once it captures
    alert_file: ClassVar[str]
    reload_signal: ClassVar[int]
    reloaded_text: ClassVar[str]

    binary: Path
    rules: Sequence[Path]
    capture: str = "stock"
    memory: int = 32 * MIB
    config: Path | None = None
    scap_options: Sequence[str] = ()  # key=value; these replace the defaults
    extra_arguments: Sequence[str] = ()
    wrapper: Sequence[str] = ()  # a command that runs the engine, such as a profiler
    work_dir: Path = field(default_factory=default_work_dir)
    variant: str | None = None  # tells apart the set-ups of one capture
    tunes_scap: bool = False
    slow: float = 1  # how many times slower its core is during a replay

    def __str__(self) -> str:
        return f"{self.name} {self.title}"

    @property
    def proper_name(self) -> str:
        return PROPER_NAMES[self.name]

    @property
    def title(self) -> str:
        return self.variant or self.capture

    @property
    def is_tuned(self) -> bool:
        return self.capture == "tuned" or self.tunes_scap

    def tuned_alike(self) -> Self:
        """With the engine's settings of the tuned capture, whatever the capture."""
        return replace(self, tunes_scap=True)

    def using(self, capture: str) -> Self:
        return replace(self, capture=capture)

    def with_defaults(self, *options: str) -> Self:
        """Adds the scap options whose keys the user has not set."""
        given = {option.partition("=")[0] for option in self.scap_options}
        more = [option for option in options if option.partition("=")[0] not in given]
        return replace(self, scap_options=[*self.scap_options, *more])

    def as_variant(self, variant: str, *options: str) -> Self:
        """scap with options that define the variant, and so replace the user's."""
        fixed = {option.partition("=")[0] for option in options}
        kept = [option for option in self.scap_options if option.partition("=")[0] not in fixed]
        return replace(self, capture="scap", variant=variant, scap_options=[*kept, *options])

    def without_spool(self) -> Self:
        """For experiments on discarding: any spool would outlast their traces."""
        return self.with_defaults("spool-size=0")

    @abstractmethod
    def prepare(self, source: Source, directory: Path) -> list[str]:
        """Writes what a run needs into its directory and returns the command line."""

    @abstractmethod
    def results(self, directory: Path, output: str) -> tuple[list[Alert], Counts, Logs | None]:
        """Reads what a finished run left in its directory and printed."""

    @abstractmethod
    def check(self) -> None:
        """Fails with the remedy if this capture cannot run, before any time is spent."""

    def is_ready(self, source: Source, output: str) -> bool:
        return self.ready_text in output

    def first_error(self, output: str) -> str | None:
        """The cause of a failure, for an engine whose last lines do not have it."""
        return None

    def working_directory(self, directory: Path) -> Path:
        return directory

    def scap_settings(self, directory: Path, **more_defaults: str) -> list[tuple[str, str]]:
        """As shipped, but for the memory and for where the files go."""
        defaults = {
            "memory": f"{self.memory // MIB}M",
            "spool-dir": str(directory / SPOOL_DIRECTORY),
            "stats-file": str(directory / STATS_FILE),
            "ledger": str(directory / LEDGER_FILE),
            **more_defaults,
        }
        given = [option.partition("=")[::2] for option in self.scap_options]
        return [item for item in defaults.items() if item[0] not in dict(given)] + given

    def copy_rules(self, directory: Path) -> list[Path]:
        return copy_rules(self.rules, directory / RULES_DIRECTORY)
