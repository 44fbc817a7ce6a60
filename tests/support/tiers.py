"""Chooses between the tests for every change and all of them, and spreads them over workers."""

import zlib

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every test, as make test-all does")


def sampled(cases, one_in):
    return [pytest.param(case, marks=pytest.mark.sampled(one_in)) for case in cases]


def runs_for_every_change(item):
    """A sample goes by the test's name, so adding a test changes the choice of no other."""
    sample = item.get_closest_marker("sampled")
    chosen = not sample or zlib.crc32(item.name.encode()) % sample.args[0] == 0
    return chosen and not item.get_closest_marker("full")


def shared_state(item):
    """Names what a test shares with others and is costly to make again in another worker."""
    if guest := item.get_closest_marker("guest"):
        return f"linux-{guest.args[0]}"
    if program := getattr(item, "program", None):
        return f"{program.parent.name}-{program.name}"
    definitions = item._fixtureinfo.name2fixturedefs.values()
    if any(each[-1].scope == "module" for each in definitions):
        return item.path.stem
    return None


# First, because xdist reads the groups in the same hook.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if not runs_for_every_change(i)])
        items[:] = filter(runs_for_every_change, items)
    for item in items:
        if group := shared_state(item):
            item.add_marker(pytest.mark.xdist_group(group))
