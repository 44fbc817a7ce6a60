"""Skips the tests that need the user's Snort 3, or its libdaq."""

import pytest

from .paths import DAQ3_DIR, SNORT3
from .skips import NO_SNORT


def need_snort3():
    """Returns Snort 3's path."""
    if not SNORT3:
        pytest.skip(NO_SNORT)
    return SNORT3


def need_daq3():
    """Returns the directory of the DAQ 3 module. With a Snort 3, a missing one is a failure."""
    if not DAQ3_DIR.exists():
        need_snort3()
    return DAQ3_DIR
