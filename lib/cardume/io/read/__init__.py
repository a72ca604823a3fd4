"""Finds and reads tables, and turns their rows into validated blocks. Nothing here needs Spark."""
