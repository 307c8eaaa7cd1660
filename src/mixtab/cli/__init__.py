"""The `mixtab` command. The engine takes seconds to import, so it loads only once the arguments are known good."""

from collections.abc import Sequence

from mixtab.cli.arguments import build_parser
from mixtab.cli.messages import run


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    return run(lambda: arguments.command(arguments))
