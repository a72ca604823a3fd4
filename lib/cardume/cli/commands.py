"""The commands: one for each method in the registry, and those that work on results and models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cardume.cli.options import (
    COLUMN_PREFIX,
    CONFIG,
    FORMAT,
    JSON,
    LABELS,
    LOG_FORMAT,
    MASTER,
    MODEL,
    NAMES,
    OVERWRITE,
    PARTITION_BY,
    REPORT_SWITCH,
    SAVE_MODEL,
    TABLE,
    VERBOSE,
)
from cardume.methods.dbscan.settings import SuggestSettings
from cardume.methods.hierarchical.settings import CutSettings
from cardume.methods.registry import METHODS
from cardume.methods.spec import Method
from cardume.options.clusters import AGGREGATE, OUTLINES, REPRESENTATIVES
from cardume.options.edges import EdgeSettings
from cardume.options.inputs import (
    CLUSTER,
    DATE_ORDER,
    EDGES,
    FEATURES,
    GROUP_BY,
    MIN_ROWS,
    ON_INVALID,
    PREVIOUS,
    READ_OPTIONS,
    TIME,
    TRUTH,
    WEIGHT,
)
from cardume.options.option import Option
from cardume.options.settings import Settings
from cardume.options.shared import AXIS_ORDER, PARTITIONS, RESOLUTION, SCRATCH
from cardume.quality.settings import ScoreSettings

_INPUT = (FEATURES, ON_INVALID, MIN_ROWS, PARTITIONS, *READ_OPTIONS, DATE_ORDER)
_RESULT = (
    FORMAT,
    PARTITION_BY,
    COLUMN_PREFIX,
    AGGREGATE,
    OUTLINES,
    TABLE,
    REPORT_SWITCH,
    OVERWRITE,
)
_RESULT_WITHOUT_PREFIX = tuple(option for option in _RESULT if option is not COLUMN_PREFIX)
_RUN = (CONFIG, MASTER, SCRATCH, LOG_FORMAT, VERBOSE)


class Command(NamedTuple):
    """What `--help` shows of a command, and which module runs it."""

    module: str  # in this package, with its function `run`
    purpose: str
    groups: dict[str, Sequence[Option]]  # by their titles in the help

    @property
    def options(self) -> list[Option]:
        """Return the options of all the groups."""
        return [option for group in self.groups.values() for option in group]

    @property
    def operands(self) -> list[str]:
        """Return the names of the paths that it takes."""
        if "run" not in self.groups:
            return []
        source = "INPUT" if "input" in self.groups else "RESULT"
        return [source, "OUTPUT"] if "result" in self.groups else [source]


def all_commands() -> dict[str, Command]:
    """Return every command by its name."""
    time_and_keys = (GROUP_BY, TIME)
    return {name: _command_of(method) for name, method in METHODS.items()} | {
        "cut": Command(
            "cut",
            "cut the tree of a hierarchical result again",
            {"method": CutSettings.options(), "result": _RESULT_WITHOUT_PREFIX, "run": _RUN},
        ),
        "predict": Command(
            "predict",
            "label new rows with a saved model",
            {
                "model": (MODEL, NAMES, AXIS_ORDER, *time_and_keys),
                "input": _INPUT,
                "result": _RESULT,
                "run": _RUN,
            },
        ),
        "suggest-eps": Command(
            "suggest_eps",
            "propose an eps for dbscan, and show what it and others would give",
            {
                "method": (*_own(SuggestSettings), *time_and_keys, WEIGHT),
                "input": _INPUT,
                "run": (JSON, *_RUN),
            },
        ),
        "evaluate": Command(
            "evaluate",
            "score the clusters of any labelled table, or of a graph",
            {
                "method": (CLUSTER, TRUTH, *_own(ScoreSettings)),
                "graph": (EDGES, LABELS, RESOLUTION, *EdgeSettings.options()),
                "input": _INPUT,
                "run": (JSON, *_RUN),
            },
        ),
        "report": Command("report", "write report.html into a finished result", {"run": _RUN}),
        "warm-up": Command(
            "warm_up",
            "compile every kernel now, for an image or an archive",
            {"log": (LOG_FORMAT, VERBOSE)},
        ),
    }


def _command_of(method: Method[Any]) -> Command:
    saving = [SAVE_MODEL, PREVIOUS] if method.has_model else []
    inputs = [option for option in method.inputs if option not in _INPUT]
    groups: dict[str, Sequence[Option]] = {
        "method": (*_own(method.settings_type), *inputs, *saving)
    }
    if method.takes_edges:
        groups["graph"] = (EDGES, *method.edge_options)
    result: Sequence[Option] = _RESULT
    reading: Sequence[Option] = _INPUT
    if not method.added:  # and so there are no clusters
        result = _RESULT_WITHOUT_PREFIX
    if not (method.added and method.takes_points):
        result = [option for option in result if option not in (AGGREGATE, OUTLINES)]
    else:
        result = (*result, REPRESENTATIVES)
    if not method.takes_points:
        reading = [option for option in _INPUT if option not in (FEATURES, DATE_ORDER)]
    return Command(
        "fit", method.purpose, groups | {"input": reading, "result": result, "run": _RUN}
    )


def _own(settings: type[Settings]) -> list[Option]:
    """Return the options of the settings, without the one that the help shows with the input."""
    return [option for option in settings.options() if option is not PARTITIONS]
