"""The `rocklake-doctor` command. Each subcommand calls a SQL function, prints its rows and sets the exit code."""

import click

from . import changing, checking, inspecting


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rocklake-doctor")
def main() -> None:
    """Checks and repairs RockLake and plain DuckLake catalogs.

    Start with `rocklake-doctor diagnose --catalog CATALOG --data-root DATA`.
    Nothing in a lake is changed unless you add --confirm.
    """


for command in (inspecting.inspect, *checking.COMMANDS, *changing.COMMANDS):
    main.add_command(command)
