"""The options that every subcommand has, and the calls that it makes with them."""

import functools
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
import duckdb

from .. import connect
from .exits import Exit, Failure

Row = dict[str, Any]
Command = Callable[..., None]

TIME_COLUMN = re.compile(r"(.*_)?time|.*_at|last_modified")


@dataclass
class Lake:
    """`source` holds the arguments that say which catalog, and how to reach it."""

    source: dict[str, Any]
    wants_json: bool
    settings: dict[str, str]

    def rows(self, function: str, *positional: str, **named: Any) -> list[Row]:
        """An argument that is None or an empty tuple is left out."""
        given = {name: value for name, value in {**self.source, **named}.items() if value not in (None, ())}
        values = [list(value) if isinstance(value, tuple) else value for value in given.values()]
        arguments = ", ".join(["?"] * len(positional) + [f"{name} := ?" for name in given])
        query = f"SELECT to_json(result) FROM {function}({arguments}) AS result"
        try:
            with connect(config={"autoinstall_known_extensions": False, **self.settings}) as connection:
                # The extension draws its own bar.
                connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                found = connection.execute(query, [*positional, *values]).fetchall()
        except (KeyboardInterrupt, RuntimeError, duckdb.InterruptException) as error:
            raise Failure("it was interrupted.", Exit.INTERRUPTED) from error
        except duckdb.Error as error:
            raise Failure.of(error) from error
        return [json.loads(text, object_hook=with_iso_times) for (text,) in found]

    def row(self, function: str, **named: Any) -> Row:
        (only,) = self.rows(function, **named)
        return only

    def command(self, address: str, *words: str) -> str:
        """Another subcommand on this lake, to paste. `address` is the catalog's without its password."""
        options = {"--catalog": address, "--data-root": self.source["data_root"]}
        options["--metadata-schema"] = self.source["metadata_schema"]
        flags = [word for option, value in options.items() if value for word in (option, value)]
        return shlex.join(["rocklake-doctor", *words, *flags])


def with_iso_times(members: Row) -> Row:
    """RockLake prints 2024-03-15T14:30:22Z, and DuckDB 2024-03-15 14:30:22+00."""
    for name, value in members.items():
        if TIME_COLUMN.fullmatch(name) and isinstance(value, str):
            members[name] = re.sub(r"^([\d-]+) ([\d:.]+)\+00$", r"\1T\2Z", value)
    return members


def several(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def list_option(*names: str, help: str) -> Callable[[Command], Command]:
    """It may be repeated, and each value may list several with commas."""

    def split(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(item for value in values for item in re.findall(r'(?:"[^"]*"|[^,])+', value) or [value])

    return click.option(*names, multiple=True, callback=split, metavar="NAME,…", help=help)


def parse_settings(context: click.Context, option: click.Parameter, settings: tuple[str, ...]) -> dict[str, str]:
    # The value is not quoted, since it may be a secret.
    if not all("=" in setting for setting in settings):
        raise click.BadParameter("it takes NAME=VALUE, such as region=eu-west-1.")
    return dict(setting.split("=", 1) for setting in settings)


LAKE_OPTIONS = several(
    click.option("-c", "--catalog", required=True, envvar="ROCKLAKE_CATALOG", help="A path, a URL or ducklake:…"),
    click.option("--data-root", envvar="ROCKLAKE_DATA_ROOT", help="The DATA_PATH that clients attach with."),
    click.option("--metadata-schema", envvar="ROCKLAKE_METADATA_SCHEMA", help="Of a plain DuckLake's tables."),
    click.option("--encryption-key", help="The server's key. ROCKLAKE_ENCRYPTION_KEY keeps it out of `ps`."),
    click.option("--s3-endpoint", envvar="ROCKLAKE_S3_ENDPOINT", metavar="URL", help="Of an S3-compatible store."),
    click.option("--s3-path-style", is_flag=True, envvar="ROCKLAKE_S3_PATH_STYLE", help="Put the bucket in the path."),
    click.option("--storage-option", multiple=True, callback=parse_settings, metavar="NAME=VALUE", help="Repeatable."),
    click.option("--timeout-ms", type=click.IntRange(min=0), help="A limit for the whole call."),
    click.option("--memory-limit", metavar="SIZE", help="Such as 512MiB. What does not fit goes to --temp-directory."),
    click.option("--temp-directory", metavar="PATH", help="For spills. The default is .tmp."),
    click.option("--format", "output_format", type=click.Choice(["text", "json"], case_sensitive=False)),
    click.option("--json", "wants_json", is_flag=True, help="The same as --format json."),
)


def takes_lake(command: Command) -> Command:
    """Adds the common options, and hands them to the command as its first argument."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        storage = options.pop("storage_option")
        if endpoint := options.pop("s3_endpoint"):
            storage["aws_endpoint"] = endpoint
        if options.pop("s3_path_style"):
            storage["aws_virtual_hosted_style_request"] = "false"
        names = ("catalog", "data_root", "metadata_schema", "encryption_key", "timeout_ms")
        source = {name: options.pop(name) for name in names} | {"storage_options": storage or None}
        asks_for_json = [options.pop("wants_json"), options.pop("output_format") == "json"]
        settings = {name: value for name in ("memory_limit", "temp_directory") if (value := options.pop(name))}
        command(Lake(source, any(asks_for_json), settings), **options)

    return LAKE_OPTIONS(run)
