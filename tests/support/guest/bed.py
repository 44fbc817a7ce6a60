"""The sealed test bed, inside a guest."""

import tempfile
from unittest.mock import patch

from scap_eval.bed import Bed
from scap_eval.rig.process import replayer_core, require_tool
from scap_eval.trace import DEFAULT_MTU

from ..accounts import PATIENCE


class GuestBed(Bed):
    tool_timeout = PATIENCE

    def __init__(self, guest, mtu=DEFAULT_MTU):
        super().__init__(mtu)
        self.guest = guest

    def wrap(self, command):
        return self.guest.wrap(super().wrap(command))

    def spawn(self, command, log, core, cwd=None):
        """The replayer gets the guest's first processor, and anything else its second."""
        pinned = [require_tool("taskset"), "--cpu-list", "0" if core == replayer_core() else "1"]
        # An emulated replayer may fall far behind its pace, and must still send everything.
        unhurried = [word for word in command if not str(word).startswith("--duration=")]
        return super().spawn([*pinned, *unhurried], log, core, cwd)

    def _add_namespace(self):
        # Traces that are written for a replay must be where the guest can read them.
        self._cleanup.enter_context(patch.object(tempfile, "tempdir", str(self.guest.shared)))
        self.guest.run(require_tool("ip"), "netns", "add", self.namespace)
        self._cleanup.callback(self._delete_namespace)

    def _delete_namespace(self):
        if self.guest.is_running():
            self.guest.run(require_tool("ip"), "netns", "delete", self.namespace)
