"""The options that only the command has."""

from cardume.options.kinds import SWITCH, one_of, text, texts
from cardume.options.option import Option

MODEL = Option(
    "model", text("DIR"), "a saved model, or the result folder that holds one", required=True
)
NAMES = Option("names", text("FILE"), "a table of cluster and name; adds the column cluster_name")
SAVE_MODEL = Option("save_model", SWITCH, "also write model/, for `cardume predict`", False)

FORMAT = Option(
    "format", one_of("parquet", "csv", "json"), "the format of rows/ and clusters/", "parquet"
)
COLUMN_PREFIX = Option(
    "column_prefix", text("TEXT"), "put this before the added columns' names", ""
)
PARTITION_BY = Option(
    "partition_by", texts("A,B"), "write rows/ in key=value folders, by these columns"
)
TABLE = Option("table", text("NAME"), "also save the labelled rows as this catalog table")
REPORT_SWITCH = Option(
    "report", SWITCH, "also write report.html, a page that needs no network", False
)
OVERWRITE = Option(
    "overwrite", SWITCH, "replace an earlier result, once the new one is whole", False
)
JSON = Option("json", SWITCH, "print the figures as one JSON object", False)

CONFIG = Option(
    "config", text("FILE.toml"), "a file of options under their own names; flags win over it"
)
MASTER = Option(
    "master",
    text("URL"),
    "run on Spark with this master; default: no Spark if the input is local and fits in memory",
)
LOG_FORMAT = Option(
    "log_format",
    one_of("text", "json"),
    "the format of standard error; json is one object a line",
    "text",
)
VERBOSE = Option("verbose", SWITCH, "show Spark's log, and the stack trace of an error", False)
LABELS = Option(
    "labels",
    text("TABLE"),
    "the labels of a graph: a table of node and cluster, such as a result's rows/",
)
