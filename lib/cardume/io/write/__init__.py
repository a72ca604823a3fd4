"""Writes tables, and publishes result folders safely. Nothing here needs Spark."""
