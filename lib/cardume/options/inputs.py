"""The options that say what to read: which columns, and how a text file was saved."""

from cardume.options.kinds import (
    one_of,
    text,
    texts,
    to_encoding,
    to_markers,
    to_separator,
    whole_number,
)
from cardume.options.option import Kind, Option

FEATURES = Option(
    "features",
    texts("A,B,C"),
    "numeric columns or struct fields by name or glob, or one array or vector column",
)
WEIGHT = Option("weight", text("COL"), "a column of weights; a row of weight w counts as w rows")
GROUP_BY = Option("group_by", texts("A,B"), "cluster the rows of each key in these columns apart")
TIME = Option("time", text("COL"), "a column of timestamps, dates or numbers, for a limit in time")
DATE_ORDER = Option(
    "date_order",
    one_of("dmy", "mdy", "ymd"),
    "how to read a date such as 01/02/2024; default: as the column itself proves",
)
ID = Option("id", text("COL"), "the column that names each row's node", "id")
CLUSTER = Option("cluster", text("COL"), "the column of labels, in which -1 is noise", "cluster")
TRUTH = Option("truth", text("COL"), "a column of known classes, for ARI and NMI")
EDGES = Option(
    "edges", texts("SOURCE,TARGET[,WEIGHT]"), "the columns of an edge list, in place of features"
)
INITIAL_CENTERS = Option(
    "initial_centers",
    text("FILE"),
    "a table of centres to start from, such as a result's clusters/",
)
PREVIOUS = Option(
    "previous",
    text("RESULT"),
    "an earlier result with a model, whose clusters keep their numbers",
)
ON_INVALID = Option(
    "on_invalid",
    one_of("error", "keep"),
    "stop at a null, NaN, infinite or unreadable feature, or keep its row with a null cluster",
    "error",
)
MIN_ROWS = Option("min_rows", whole_number(0), "stop if the input has fewer rows than this", 0)

WHERE = Option(
    "where", text("SQL"), "a condition that picks the rows, such as \"day = '2026-12-31'\""
)
MISSING = Option(
    "missing",
    Kind("a marker, or a list of them", to_markers, "TEXT", "Sequence[str]", repeatable=True),
    "a marker of a missing feature, such as -200 or ***; repeatable",
)
INPUT_FORMAT = Option(
    "input_format",
    one_of("parquet", "csv", "json", "orc", "delta", "iceberg"),
    "the format of the input; default: from the files' names or first bytes",
)
ENCODING = Option(
    "encoding",
    Kind("an encoding, such as cp1252", to_encoding, "NAME", "str"),
    "the encoding of a CSV file; default: detected",
)
SEPARATOR = Option(
    "separator",
    Kind("one ASCII character, tab or space", to_separator, "CHAR", "str"),
    "the separator of a CSV file, where space means any run of spaces and tabs; default: detected",
)
QUOTE_ESCAPE = Option(
    "quote_escape",
    one_of("double", "backslash"),
    "how a CSV file writes a quote within quotes; default: detected",
)
HEADER_LINE = Option(
    "header_line",
    whole_number(0),
    "the line of CSV that names the columns, or 0 to name them _c0, _c1, ...; default: detected",
)
LAST_ROW = Option(
    "last_row",
    one_of("data", "total"),
    "keep or leave out a last row of CSV that says Total; default: stop",
)
DECIMAL = Option(
    "decimal",
    one_of("point", "comma"),
    "the decimal mark in numbers that are text; default: detected by column",
)
READ_OPTIONS = (
    WHERE,
    MISSING,
    INPUT_FORMAT,
    ENCODING,
    SEPARATOR,
    QUOTE_ESCAPE,
    HEADER_LINE,
    LAST_ROW,
    DECIMAL,
)
