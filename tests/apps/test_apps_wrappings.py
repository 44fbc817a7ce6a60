"""The library opens what either engine does, on the registered ports."""

from apps_runner import App, both_builds

from support.wrappings import FIRST_PORT, ONLY_AS_SNORT_READS, WRAPPINGS, conversations

# These need an engine's settings, or its way of reading a header.
OF_ONE_ENGINE = {"geneve-6082", "gtp-u-2205", "null-esp", *ONLY_AS_SNORT_READS}


@both_builds
def test_a_marker_is_found_in_every_wrapping(build, tmp_path):
    wrappings = [wrapping for wrapping in WRAPPINGS if wrapping.name not in OF_ONE_ENGINE]
    (tmp_path / "p.txt").write_text('marker "MARKER"')
    frames = conversations(wrappings, reply=100)
    records = App("scap-match", build, tmp_path).records(frames, "-p", "p.txt")
    found = [wrappings[record["src_port"] - FIRST_PORT].name for record in records]
    assert sorted(found) == sorted(wrapping.name for wrapping in wrappings)
