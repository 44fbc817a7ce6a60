"""The bundled engine has the features of Debian's build, and Suricata's tools."""

import re

from installed import succeed

# Those that --build-info of Debian's Suricata 8 affirms. slow_plugin.py compares with the real one.
DEBIANS_FEATURES = {
    *(f"{name} support" for name in ("AF_PACKET", "AF_XDP", "DPDK", "eBPF", "XDP", "NFQueue")),
    *(f"{name} support" for name in ("NFLOG", "Libmagic", "hiredis", "GeoIP2", "JA3", "JA4")),
    *(f"{name} support" for name in ("Hyperscan", "Hwloc", "Libnet", "liblz4", "Landlock")),
    *("hiredis async with libevent", "PCRE jit", "DPDK Bond PMD", "GCC Protect enabled"),
}


def features(build_info):
    return set(re.findall(r"^ +(\S.*?): +yes *$", build_info, re.MULTILINE))


def test_the_engine_has_the_features_of_debians(prefix):
    assert features(succeed(prefix / "bin/suricata-scap", "--build-info")) >= DEBIANS_FEATURES
    assert (prefix / "lib/suricata-scap/ebpf/xdp_filter.bpf").exists()


def test_the_tools_are_installed_under_names_of_their_own(prefix):
    names = {path.name for path in (prefix / "bin").glob("suricata*")}
    assert names == {"suricata-scap", "suricatasc-scap", "suricatactl-scap"}
    assert "filestore" in succeed(prefix / "bin/suricatactl-scap", "help")
    assert b"/var/run/suricata" in (prefix / "bin/suricatasc-scap").read_bytes()
