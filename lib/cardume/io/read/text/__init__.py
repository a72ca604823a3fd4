"""CSV, TSV and JSON as people save them. Start at `csv_files.py`."""
