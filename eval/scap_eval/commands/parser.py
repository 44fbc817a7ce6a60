"""The argument parser. scap-traces has the same, since each package is installed by itself."""

import argparse
import re
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Names an unknown option, where argparse names only the required one that it stood for."""

    _words: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._words = sys.argv[1:] if args is None else args
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        if "are required" in message:
            for word in takewhile(lambda word: word != "--", self._words):
                name = word.partition("=")[0]
                is_known = any(option.startswith(name) for option in self._option_string_actions)
                if re.match(r"--?[A-Za-z]", name) and not is_known:
                    super().error(f"unrecognized arguments: {word}")
        super().error(message)
