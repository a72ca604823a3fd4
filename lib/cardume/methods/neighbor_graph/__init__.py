"""The neighbour graph of points. Start at `fit.py`."""
