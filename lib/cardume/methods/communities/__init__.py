"""Communities by the Leiden algorithm. Start reading at `fit.py`."""
