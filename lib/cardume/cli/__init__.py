"""The command line: it parses arguments, calls the run layer, and writes what comes back."""

from cardume.cli.entry import main, program

__all__ = ["main", "program"]
