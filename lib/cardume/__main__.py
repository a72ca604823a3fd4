"""Runs the command for `python -m cardume`."""

import sys

from cardume.cli import program

sys.exit(program())
