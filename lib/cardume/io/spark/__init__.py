"""All reading and writing that needs Spark: DataFrames, catalogs, and paths that only Hadoop opens."""
