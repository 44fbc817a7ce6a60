"""With --strict-skips, a test fails if it lacks something that the project's own files provide."""

import pytest

from .paths import DAQ3_DIR, DAQ_DIR, SNORT, SNORT3, STAGED_DAQ_DIR

# The project may not ship or build these two, so no machine can be required to have them.
NO_SNORT = "Snort is not installed"
NO_OUTSIDE_DATA = "SCAP_TEST_DATA does not have the outside data"
ALLOWED = (NO_SNORT, NO_OUTSIDE_DATA)

NO_DAQ = "the DAQ 2 module was left out, for lack of libdaq 2"

# Stands for the cases that outside data would give.
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=NO_OUTSIDE_DATA))


def need_snort():
    """Returns Snort's path, or skips the test."""
    if not SNORT:
        pytest.skip(NO_SNORT)
    if not STAGED_DAQ_DIR.exists():
        pytest.skip(NO_DAQ)
    return SNORT


def need_daq():
    """Returns the directory of the DAQ 2 module, or skips the test."""
    if not DAQ_DIR.exists():
        pytest.skip(NO_DAQ)
    return DAQ_DIR


def need_snort3():
    """Returns Snort 3's path, or skips the test."""
    if not SNORT3:
        pytest.skip(NO_SNORT)
    return SNORT3


def need_daq3():
    """Returns the directory of the DAQ 3 module. With a Snort 3, a missing one is a failure."""
    if not DAQ3_DIR.exists():
        need_snort3()
    return DAQ3_DIR


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail on a skip for any reason but a named few"
    )


def judged(report, config):
    if report.skipped and config.getoption("strict_skips"):
        expected = vars(report).pop("wasxfail", None) is not None
        reason = "xfail" if expected else report.longrepr[2].removeprefix("Skipped: ")
        if reason not in ALLOWED:
            report.outcome = "failed"
            report.longrepr = f"--strict-skips does not allow this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return judged((yield), collector.config)
