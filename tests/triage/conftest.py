import subprocess

import pytest

from support.paths import PROGRAMS, STAGE


@pytest.fixture(params=[STAGE / "bin", PROGRAMS / "sanitized"], ids=["plain", "sanitized"])
def scapctl(request, tmp_path):
    """Runs scapctl rules in the test's directory."""

    def run(*arguments, status=0, stdin=""):
        command = [request.param / "scapctl", "rules", *arguments]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, cwd=tmp_path, timeout=120
        )
        assert done.returncode == status and "Sanitizer" not in done.stderr, done.stderr
        return done

    return run
