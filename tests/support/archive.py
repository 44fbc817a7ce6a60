"""Fills an archive, and reads it back."""

from scap_traces.pcap import PcapWriter, read_pcap

START = 1_700_000_000


def timed(path, frames, start=START, jump=(1, 0)):
    """jump has how many frames come before each silence, and its length in seconds."""
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for number, frame in enumerate(frames):
            writer.write(round((start + number // jump[0] * jump[1]) * 1e6) + 100 * number, frame)
    return path


def imported(scapctl, archive, frames, *options, **pace):
    path = timed(archive.with_suffix(".pcap"), frames, **pace)
    result = scapctl("archive", "import", archive, *(options or ("--size", "1G")), path)
    assert result.status == 0, result.err
    return archive


def export(scapctl, archive, *selection, **settings):
    """Returns the result and the frames."""
    path = archive.with_suffix(".pcapng")
    path.unlink(missing_ok=True)
    result = scapctl("archive", "export", archive, "-o", path, *selection, **settings)
    return result, [frame for _, frame in read_pcap(path)] if path.exists() else []


def exported(scapctl, archive, *selection, **settings):
    result, frames = export(scapctl, archive, *selection, **settings)
    assert result.status == 0, result.err
    return frames


def listed(scapctl, archive, kind="segment"):
    result = scapctl("archive", "list", archive, "--json")
    assert result.status == 0, result.err
    return [record for record in result.records() if record["type"] == kind]


def segments(archive):
    return sorted(archive.glob("*.pcapng"))


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(frame in rest for frame in part)
