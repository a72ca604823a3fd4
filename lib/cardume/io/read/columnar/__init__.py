"""Parquet and ORC files, as splits. Start at `parquet.py`."""
