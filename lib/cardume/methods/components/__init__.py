"""The connected components of an edge list. Start reading at `fit.py`."""
