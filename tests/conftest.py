"""The plugins that every test uses, and the closing count."""

import pytest

pytest.register_assert_rewrite("support", "library_dump", "library_events", "library_module")
pytest_plugins = [
    "support.cmocka",
    "support.fixtures",
    "support.guest.fixtures",
    "support.scapctl",
    "support.skips",
    "support.tiers",
]


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats and not hasattr(config, "workerinput"):

        def count(*kinds):
            return sum(len(reporter.stats.get(kind, [])) for kind in kinds)

        failed = count("failed", "error")
        print(f"{count('passed')} passed, {failed} failed, {count('skipped')} skipped")
