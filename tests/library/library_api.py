"""The numbers of <streamcap/scap.h>, and stream_dump's words for its calls.

The numbers are written out, not read from the header, so that a change of the ABI fails.
"""

from enum import IntEnum, IntFlag

CUTOFF_NONE = -1
MAX_PRIORITY = 15

Mode = IntEnum("Mode", "STRICT FAST")
Policy = IntEnum("Policy", "BSD FIRST LAST LINUX WINDOWS SOLARIS", start=0)
Param = IntEnum(
    "Param",
    "INACTIVITY_TIMEOUT CHUNK_SIZE OVERLAP_SIZE FLUSH_TIMEOUT REASSEMBLY_MODE POLICY "
    "BASE_THRESHOLD OVERLOAD_CUTOFF MAX_CONNECTIONS CHECKSUMS MAX_SHARDS",
)
Status = IntEnum("Status", "ACTIVE CUTOFF FIN RST TIMEOUT EVICTED REUSED STOPPED", start=0)
Error = IntFlag("Error", "GAP NO_HANDSHAKE CHECKSUM OVERLAP SEQUENCE DROPPED TRUNCATED")


def call(name, *arguments):
    return [",".join(str(word) for word in (name, *arguments))]


def parameters(**values):
    return [f"parameter,{Param[name.upper()]},{value}" for name, value in values.items()]


def stream_parameters(**values):
    return [f"stream_{word}" for word in parameters(**values)]


def on(event, calls, *, port=0, chunk=0, opposite=False):
    """Makes calls in a callback: for streams from one port, or at one chunk, if given."""
    when = f"@{event[0]},{port},{chunk}" + (",opposite" if opposite else "")
    return [word for made in calls for word in (when, made)]
