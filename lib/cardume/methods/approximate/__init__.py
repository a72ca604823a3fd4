"""The approximate neighbour search behind `--recall`. Start at `search.py`."""
