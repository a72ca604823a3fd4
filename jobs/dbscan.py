"""DBSCAN, for spark-submit or plain python: dbscan.py INPUT OUTPUT [options]."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "lib"))  # for an uninstalled checkout

from cardume.cli import program

if __name__ == "__main__":
    program(["dbscan", *sys.argv[1:]], on_spark=True)
