"""The client with which `python -m bench floods` measures the feed."""

import json
import subprocess

from scap_traces.floods import KINDS, flood
from scap_traces.pcap import write_pcap
from support.accounts import PATIENCE
from support.paths import STAGE


def test_the_client_ends_with_its_file(tmp_path):
    path = tmp_path / "flood.pcap"
    frames = list(flood(next(iter(KINDS)), 1000))
    write_pcap(path, frames)
    command = [STAGE.parent / "bench/feed_client", "feed", f"interface=file:{path}"]
    done = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE)
    assert json.loads(done.stdout.splitlines()[-1])["delivered"] == len(frames)
