"""The metadata that Spark, pandas and GeoParquet keep in a file, beside its Arrow schema."""
