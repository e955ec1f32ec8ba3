"""The ``cmdjax`` command: arguments in, files out."""

import sys
from collections.abc import Sequence

from cmdjax.cli import commands
from cmdjax.cli.arguments import parse
from cmdjax.errors import InputError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        arguments = parse(argv)
        return getattr(commands, arguments.pop("command"))(**arguments)
    except InputError as error:
        print(f"cmdjax: error: {error}", file=sys.stderr)
        return commands.BAD_INPUT
    except KeyboardInterrupt:
        print("cmdjax: interrupted", file=sys.stderr)
        return _INTERRUPTED
