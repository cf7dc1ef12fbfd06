"""Command-line argument parsing."""

import argparse
import contextlib
import functools
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import attrs

from lem_framework.cli import validators
from lem_framework.cli.settings import Settings
from lem_framework.errors import LemError, format_suggestion
from lem_framework.examples import list_example_names

_OPTIONS_WITH_DASH_VALUES = ("--plugins", "--target")
_MAX_ASK_COUNT = 10_000


def parse_arguments(argv: Sequence[str]) -> tuple[argparse.Namespace, Settings]:
    """Return the parsed `argv`, and the settings that it specifies."""
    parser = _create_parser()
    tokens = iter(argv)
    joined_tokens = [f"{token}={next(tokens, '')}" if token in _OPTIONS_WITH_DASH_VALUES else token for token in tokens]
    arguments, unknown = parser.parse_known_args(joined_tokens)
    if unknown:
        flag, known_flags = unknown[0].partition("=")[0], re.findall(r"(?:\n  |, )(--[\w-]+)", parser.format_help())
        hint = f". {format_suggestion(flag, known_flags)}" if flag.startswith("-") else ""
        parser.error(f"unknown argument {unknown[0]}{hint}")
    if arguments.file and arguments.example:
        parser.error("give a problem file or --example, not both")
    if (arguments.fix or arguments.shared) and not arguments.ask:
        parser.error("--fix and --shared go with --ask N, where N is at least 1")
    if arguments.output and arguments.ask is None:
        parser.error("--output goes with --ask. --export writes the results")
    if arguments.resume and not (arguments.file or arguments.example):
        parser.error("a run is resumed with its problem file: lem-run FILE --resume JOURNAL")
    if not (arguments.file or arguments.example or arguments.explain or arguments.list_plugins):
        parser.error(f"name a problem file, or try --example {' or '.join(list_example_names())}")
    return arguments, Settings(**{name: getattr(arguments, name) for name in attrs.fields_dict(Settings)})


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lem-run",
        usage="%(prog)s (FILE | --example NAME) [options]",
        description="Optimize the problem that a TOML file describes.",
        epilog="The result goes to standard output, and all else to standard error.",
        allow_abbrev=False,
    )
    path_type, examples = _create_argument_type(validators.parse_path), list_example_names()
    parser.add_argument("file", nargs="?", metavar="FILE", type=path_type, help="the problem file")
    parser.add_argument("--example", choices=examples, metavar="NAME", help=f"one of: {', '.join(examples)}")
    parser.add_argument("--verbose", "-v", action="store_true", help="log each step of the search")
    parser.add_argument(
        "--version", action="version", version=f"lem-run {version('lem-framework')}", help="show the version"
    )

    settings = parser.add_argument_group("settings, which are also the keys of the file's [run] table")
    for field in attrs.fields(Settings):
        flag, metadata = f"--{field.name.replace('_', '-')}", field.metadata
        options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if metadata["metavar"]:
            options = {"type": _create_argument_type(metadata["validator"]), "metavar": metadata["metavar"]}
            options |= {"nargs": "?", "const": metadata["const"]} if metadata["const"] else {}
        settings.add_argument(flag, help=metadata["help"], **options)
    settings.add_argument("--no-journal", dest="journal", action="store_const", const=False, help="keep no journal")

    tasks = parser.add_argument_group("in place of a run").add_mutually_exclusive_group()
    count_type = _create_argument_type(validators.create_integer_validator(0, _MAX_ASK_COUNT))
    tasks.add_argument("--check", action="store_true", help="evaluate one design, and show everything about it")
    tasks.add_argument(
        "--explain", type=path_type, metavar="FILE", help="show the result and rules of a journal or a table"
    )
    tasks.add_argument(
        "--ask", type=count_type, metavar="N", help="print N new designs as CSV; with 0, those that await a value"
    )
    tasks.add_argument("--tell", type=path_type, metavar="FILE", help="record the results in a CSV or .xlsx file")
    tasks.add_argument(
        "--copy", type=path_type, metavar="DIRECTORY", help="copy the files of --example, to start from them"
    )
    tasks.add_argument("--list-plugins", action="store_true", help="show the installed plugins and their options")

    batch = parser.add_argument_group("with --ask")
    batch.add_argument("--fix", action="append", default=[], metavar="NAME=VALUE", help="hold a variable at this value")
    batch.add_argument(
        "--shared", action="append", default=[], metavar="NAME", help="give the batch one value of a variable"
    )
    batch.add_argument("--output", type=path_type, metavar="FILE", help="write the sheet to a new .xlsx or CSV file")
    return parser


def _create_argument_type(validator: validators.Validator) -> validators.Validator:
    return functools.partial(_parse_token, validator)


def _parse_token(validator: validators.Validator, token: str) -> object:
    """Return the first of `token` as an int, a float and a string that `validator` accepts."""
    candidates: list[object] = [token]
    for number_type in (float, int):
        with contextlib.suppress(ValueError):
            candidates.append(number_type(token))
    for candidate in reversed(candidates):
        try:
            return validator(candidate)
        except LemError as error:
            error_message = str(error)
    raise argparse.ArgumentTypeError(error_message)
