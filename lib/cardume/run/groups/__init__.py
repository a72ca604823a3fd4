"""Runs a method on each group of rows apart. Start at `fit.py`."""
