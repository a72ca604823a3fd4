"""k-means on sparse rows, whose centres are sparse too. Start at `fit.py`."""
