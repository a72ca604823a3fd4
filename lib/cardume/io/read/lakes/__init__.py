"""The current snapshot of a Delta or Iceberg table, as splits. Start at `delta.py` or `iceberg.py`."""
