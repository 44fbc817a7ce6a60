"""Where the spool goes, who may have it, and what one run leaves to the next."""

import os
import signal

import pytest

from support.backlog import bulk, by_flow, in_own_mounts, paging, pile_up
from support.paths import STAGE
from support.running import run
from support.sending import play
from support.traffic import MIB, download, json_lines

NOBODY = 65534


def refusal(bed, client, *settings, prefix=()):
    command = client.command("passive", bed.sensor_interface, *settings)
    status, output = run(bed.wrap([*prefix, *command]), client.directory)
    assert status == 1, output
    return output


def by_default(client):
    client.options.remove(f"spool-dir={client.spool_dir}")
    return client


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_what_a_run_leaves_is_reported_and_exported(bed, client, second_client, tmp_path, ending):
    frames, settings = download(1, 8 * MIB), paging(tmp_path, size="32M")
    with client.listen(bed, "+stall=1", *settings) as engine:
        on_disk = pile_up(bed, client, frames, engine.process.pid)["spool_packets"]
        engine.send(ending)
        engine.process.wait()
    if ending == signal.SIGTERM:
        assert client.stats()["shed_by"]["stopped"] == len(frames) - 1
        assert len(client.ledger()) == 1

    with second_client.listen(bed, *settings) as engine:
        output = engine.stop()
    (left,) = (tmp_path / "spool").glob("sensor0.*.left.spool")
    assert f"left {on_disk} uninspected packets in {left}" in output
    assert f"up to {(32 * MIB - left.stat().st_blocks * 512) // MIB} MiB" in output
    assert (tmp_path / "spool/sensor0.spool").stat().st_size == 0
    (record,) = json_lines(second_client.ledger_file)
    assert (record["type"], record["packets"]) == ("left", on_disk)

    export = tmp_path / "left.pcapng"
    status, output = run([STAGE / "bin/scapctl", "spool", "export", left, "-o", export], tmp_path)
    assert status == 0, output
    second_client.read(export)
    exported = second_client.delivered()
    first = frames.index(exported[0])
    assert on_disk > len(frames) / 2 and exported == frames[first : first + on_disk]


def test_two_sensors_cannot_name_one_spool(bed, client, second_client, tmp_path):
    with second_client.listen(bed, *paging(tmp_path)):
        assert "is in use by another sensor" in refusal(bed, client, *paging(tmp_path))


def test_by_default_two_sensors_get_a_file_each(bed, client, second_client, tmp_path):
    (tmp_path / "var").mkdir()
    prefix = in_own_mounts(f"mount --bind {tmp_path / 'var'} /var/spool")
    frames, settings = bulk(6 * MIB), ["+stall=1", "deliver=packets", "memory=4M"]
    with (
        by_default(client).listen(bed, *settings, prefix=prefix) as first,
        by_default(second_client).listen(bed, *settings, prefix=prefix) as second,
    ):
        pile_up(bed, client, frames, first.process.pid, second.process.pid)
        sizes = {path.name: path.stat().st_size for path in tmp_path.glob("var/streamcap/*")}
        assert set(sizes) == {"sensor0.spool", "sensor0+2.spool"} and min(sizes.values()) > MIB
        for sensor, engine in [(client, first), (second_client, second)]:
            engine.send(signal.SIGUSR1)
            sensor.wait_for_packets(len(frames))
            engine.stop()
            assert by_flow(sensor.delivered()) == by_flow(frames)


def give_away(spool, target):
    target.rename(spool)
    os.chown(spool, NOBODY, NOBODY)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda spool, target: spool.symlink_to(target), "cannot open spool"),
        (lambda spool, target: spool.hardlink_to(target), "is not a plain file of this user's"),
        (give_away, "is not a plain file of this user's"),
    ],
    ids=["symlink", "hard-link", "foreign"],
)
def test_a_file_that_others_could_read_is_refused(bed, client, tmp_path, prepare, message):
    spool, target = tmp_path / "spool/sensor0.spool", tmp_path / "target"
    spool.parent.mkdir()
    target.write_text("untouched")
    mode = target.stat().st_mode
    prepare(spool, target)
    output = refusal(bed, client, *paging(tmp_path))
    assert message in output and str(spool) in output
    assert (spool.read_text(), spool.stat().st_mode) == ("untouched", mode)


def test_an_unusable_default_directory_only_warns(bed, client):
    frames = download(1, 5000)
    read_only = in_own_mounts("mount -t tmpfs -o ro none /var/spool")
    with by_default(client).listen(bed, prefix=read_only) as engine:
        play(bed, frames)
        client.wait_for_packets(len(frames))
        output = engine.stop()
    assert output.count("no paging: cannot create spool-dir /var/spool/streamcap") == 1
    assert client.delivered() == frames


def test_an_unusable_named_directory_is_an_error(bed, client, tmp_path):
    output = refusal(bed, by_default(client), f"spool-dir={tmp_path}/mistyped/spool")
    assert f"cannot create spool-dir {tmp_path}/mistyped/spool: No such file" in output
