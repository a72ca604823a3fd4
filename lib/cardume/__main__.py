"""Runs the command for `python -m cardume`."""

from cardume.cli import program

program()
