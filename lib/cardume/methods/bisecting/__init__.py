"""Bisecting k-means, whose model labels new rows. Start reading at `fit.py`."""
