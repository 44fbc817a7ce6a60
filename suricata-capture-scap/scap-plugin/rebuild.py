# SPDX-License-Identifier: GPL-2.0-only
"""Builds the plugin against the source package of the installed Suricata."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from messages import Failure, say, warn
from trial import Misfit, require_fit

HERE = Path(__file__).resolve().parent
REBUILT = Path("/var/lib/scap-plugin/scap.so")
APT = Path("/etc/apt")
SERVICE = "suricata.service"


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        ending = "\n".join((done.stdout + done.stderr).splitlines()[-30:])
        raise Failure(f"{shlex.join(map(str, command[:2]))} failed:\n{ending}")
    return done.stdout


def as_source_entries(text: str) -> str:
    """Turns apt's sources, in either format, into the same archives' source packages."""
    text = re.sub(r"^\s*deb-src\s.*", "", text, flags=re.MULTILINE)
    text = re.sub(r"^[ \t]*deb(?=\s)", "deb-src", text, flags=re.MULTILINE)
    return re.sub(r"^Types:.*", "Types: deb-src", text, flags=re.MULTILINE | re.IGNORECASE)


def _fetch(version: str, work: Path) -> Path:
    """apt keeps its state apart, so the host needs no deb-src entries. It trusts the same keys."""
    parts, lists = work / "sources", work / "lists"
    parts.mkdir()
    (lists / "partial").mkdir(parents=True)
    for number, path in enumerate([*APT.glob("sources.list"), *APT.glob("sources.list.d/*")]):
        if path.suffix in (".list", ".sources"):
            (parts / f"{number}{path.suffix}").write_text(as_source_entries(path.read_text()))
    private = ["-qq", "-oDir::Etc::SourceList=/dev/null", f"-oDir::Etc::SourceParts={parts}"]
    private += [f"-oDir::State::Lists={lists}", f"-oDir::Cache={work}", "-oAcquire::Retries=3"]
    # An archive that has no source packages, or cannot be reached, need not be Suricata's.
    update = subprocess.run(["apt-get", "update", *private], capture_output=True, text=True)
    try:
        _run("apt-get", "source", "--download-only", f"suricata={version}", *private, cwd=work)
    except Failure as error:
        raise Failure(
            f"{error}\n{update.stderr}The source of Suricata {version} is not to be had from apt's "
            "archives. Upgrade Suricata to the version that they have, or give --dsc FILE"
        ) from None
    return next(work.glob("*.dsc"))


def _features(build_info: str) -> set[str]:
    pattern = r"^ +(\S.* support|Profiling .*|Unit tests .*|Debug .*): +yes\b"
    return set(re.findall(pattern, build_info, re.MULTILINE))


def _compile(headers: Path, plugin: Path) -> None:
    sources = sorted((HERE / "src/suricata-capture-scap").glob("*.c"))
    flags = ["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-fstack-protector-strong"]
    flags += ["-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-DHAVE_CONFIG_H"]
    flags += ['-D__SCFILENAME__="capture"', f"-I{HERE}/src", f"-I{HERE}/src/lib/include"]
    flags += ["-isystem", str(headers)]
    if "define HAVE_DPDK " in (headers / "autoconf.h").read_text():
        flags += _run("pkg-config", "--cflags", "libdpdk").split()
    linking = ["-shared", "-Wl,-z,relro,-z,now", "-l:libstreamcap.so.1", "-pthread"]
    _run("cc", *flags, *sources, *linking, "-o", plugin)


def build(suricata: str, dsc: Path | None, ask: bool) -> None:
    """The plugin that is in place stays until the new one has passed its trial."""
    if os.geteuid() != 0:
        raise Failure("rebuild installs packages and the plugin; run it as root")
    os.umask(0o022)
    version = _run("dpkg-query", "--show", "--showformat=${source:Version}", "suricata")
    if not re.match(r"(\d+:)?8\.", version):
        raise Failure(f"the plugin is for Suricata 8, and this is {version}")
    REBUILT.parent.mkdir(parents=True, exist_ok=True)
    # /tmp is often in memory, or closed to programs.
    with tempfile.TemporaryDirectory(prefix="build-", dir=REBUILT.parent) as directory:
        work = Path(directory)
        if not dsc:
            say(f"fetching the source of Suricata {version}")
        dsc = dsc.absolute() if dsc else _fetch(version, work)
        if f"\nVersion: {version}\n" not in dsc.read_text(errors="replace"):
            raise Failure(f"{dsc} is not the source package of Suricata {version}")
        script = [HERE / "configure-suricata.sh", dsc, work / "headers"]
        if subprocess.run([*script, *([] if ask else ["--yes"])]).returncode != 0:
            raise Failure("Suricata's source could not be configured")
        summary = (work / "headers/build-info.h").read_text().replace('"', "")
        if differing := _features(summary) ^ _features(_run(suricata, "--build-info")):
            warn(f"the source is configured otherwise here: {', '.join(sorted(differing))}")
        say("compiling the plugin")
        _compile(work / "headers", work / "scap.so")
        try:
            require_fit(suricata, work / "scap.so")
        except Misfit as misfit:
            raise Failure(f"the new plugin does not fit, and is not installed: {misfit}") from None
        (work / "scap.so").chmod(0o644)
        (work / "scap.so").replace(REBUILT)
    say(f"{REBUILT} fits {suricata}")


def _service_has_fallen_back() -> bool:
    if not Path("/run/systemd/system").exists() or not shutil.which("systemctl"):
        return False
    command, pid = (
        _run("systemctl", "show", "--value", f"--property={name}", SERVICE).strip()
        for name in ("ExecStart", "MainPID")
    )
    if "scap-plugin" not in command or pid == "0":
        return False
    return b"--capture-plugin=scap" not in Path(f"/proc/{pid}/cmdline").read_bytes()


def resume(restart: bool) -> None:
    if restart and _service_has_fallen_back():
        say(f"restarting {SERVICE}")
        _run("systemctl", "try-restart", SERVICE)
    else:
        say("Suricata takes it at its next start")
