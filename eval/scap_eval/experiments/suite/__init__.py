"""The experiments of the dissertation, run together into one report."""

# Here, because the command line must be parsed without scap-traces.
EXPERIMENT_NAMES = (
    "load",
    "capacity",
    "ladder",
    "position",
    "limit",
    "bursts",
    "delay",
    "pcre",
    "watchdog",
    "locality",
    "cache",
    "library",
)
