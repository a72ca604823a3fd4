"""Turns flags and a config file into checked options."""

import argparse
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from cardume import __version__
from cardume.cli.commands import all_commands
from cardume.cli.options import CONFIG, SAVE_MODEL
from cardume.errors import InputError
from cardume.methods.registry import METHODS
from cardume.methods.spec import Method
from cardume.options.edges import EdgeSettings, check_kind_of_input, refuse_with_edges
from cardume.options.inputs import EDGES, FEATURES, GROUP_BY, INITIAL_CENTERS, PREVIOUS, WEIGHT
from cardume.options.option import Option
from cardume.options.shared import K
from cardume.spelling import as_flag, did_you_mean

_OPERANDS = {
    "INPUT": "a file, folder, glob or URI, or table:NAME",
    "OUTPUT": "the result folder",
    "RESULT": "the folder of a finished run",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


@dataclass(frozen=True)
class Arguments:
    """A command line, with every option of its command checked or at its default."""

    command: str
    input: str
    output: str | None
    values: Mapping[str, Any]  # by the options' names

    def __getitem__(self, option: Option) -> Any:
        """Return the option's value, which is its default if the command does not have it."""
        return self.values.get(option.name, option.default)


def parse(argv: Sequence[str]) -> Arguments:
    """Read the flags and any config file. Raise for all that is wrong without a look at the input."""
    flags, unknown = _parser().parse_known_args(argv)
    declared = all_commands()[flags.command].options
    if unknown:
        known = [option.flag for option in declared]
        _refuse_unknown(unknown[0].partition("=")[0], known, flags.command)
    values = _read_config(flags.config, flags.command) if vars(flags).get("config") else {}
    values |= {name: value for name, value in vars(flags).items() if value is not None}
    checked = {option.name: option.check(values.get(option.name)) for option in declared}
    if checked.get(PREVIOUS.name):  # or the chain would end here
        checked[SAVE_MODEL.name] = True
    arguments = Arguments(flags.command, values.get("input", ""), values.get("output"), checked)
    if method := METHODS.get(flags.command):
        _check_method(method, arguments)
    return arguments


def _check_method(method: Method[Any], arguments: Arguments) -> None:
    """Check what the run would, but before Spark starts."""
    settings, has_edges = method.settings_type.from_values(arguments.values), bool(arguments[EDGES])
    check_kind_of_input(has_edges, settings, EdgeSettings.from_values(arguments.values))
    method.for_input(settings, has_edges)
    if has_edges:
        refuse_with_edges(
            {
                option.name: arguments[option]
                for option in (FEATURES, WEIGHT, GROUP_BY, PREVIOUS, SAVE_MODEL)
            }
        )
    has_centres = arguments[INITIAL_CENTERS] or (arguments[PREVIOUS] and not arguments[GROUP_BY])
    if K in settings.options() and arguments[K] is None and not has_centres:
        unless = ", unless --initial-centers is given" if INITIAL_CENTERS in method.inputs else ""
        raise InputError(f"--k is required{unless}; a range such as 2..12 picks one")


def log_format_in(argv: Sequence[str]) -> str:
    """For an error in the arguments themselves."""
    return "json" if "--log-format json" in " ".join(argv).replace("=", " ") else "text"


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cardume", description="Exact, fast clustering on Apache Spark.")
    parser.add_argument("--version", action="version", version=f"cardume {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, declared in all_commands().items():
        _, purpose, groups = declared
        command = commands.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False,
            usage=" ".join(["%(prog)s", *declared.operands, "[options]"]), prog=f"cardume {name}",
        )  # fmt: skip
        for operand, destination in zip(declared.operands, ("input", "output"), strict=False):
            command.add_argument(destination, metavar=operand, help=_OPERANDS[operand])
        for title, members in groups.items():
            group = command.add_argument_group(title)
            for option in members:
                group.add_argument(option.flag, help=option.documentation, **_action(option))
    return parser


def _action(option: Option) -> dict[str, Any]:
    if option.kind.metavar is None:
        return {"action": argparse.BooleanOptionalAction}
    return {
        "action": "append" if option.kind.repeatable else "store",
        "metavar": option.kind.metavar,
    }


def _read_config(path: str, command: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            values = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read --config {path}: {error}") from error
    known = [option.name for option in all_commands()[command].options if option is not CONFIG]
    if command == "suggest-eps":  # a job's file serves as it is
        idle = {option.name for option in all_commands()["dbscan"].options} - set(known)
        if not isinstance(values.get("eps"), list):  # then it is the job's one eps
            idle.add("eps")
        values = {key: value for key, value in values.items() if key.replace("-", "_") not in idle}
    for key in values:
        if key.replace("-", "_") not in known:
            _refuse_unknown(key, [as_flag(name) for name in known], command, f" (in {path})")
    return {key.replace("-", "_"): value for key, value in values.items()}


def _refuse_unknown(word: str, flags: list[str], command: str, where: str = "") -> NoReturn:
    if word.lstrip("-") == EDGES.name:
        method = METHODS.get(command)
        reason = "works on points"
        if method and INITIAL_CENTERS in method.inputs:
            reason = "creates new points, which a graph does not have"
        others = ", ".join(name for name, other in METHODS.items() if other.takes_edges)
        raise InputError(f"{command}{where} {reason}; on an edge list, use one of {others}")
    hint = did_you_mean(as_flag(word.lstrip("-")), flags, as_flag)
    if where:  # a key of a config file has no dashes before it
        hint = hint.replace(" --", " ")
    raise InputError(f"{word} is not an option of {command}{where}{hint}")
