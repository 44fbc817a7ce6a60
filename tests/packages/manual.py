"""Takes commands from the manual, so that tests run what an operator would."""

import re

from support.paths import ROOT


def manual_steps(name, heading):
    """The blocks of shell commands under a heading of a page."""
    page = (ROOT / f"docs/{name}.md").read_text()
    section = re.split(r"^##+ ", page.partition(f"# {heading}\n")[2], flags=re.MULTILINE)[0]
    blocks = re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks
