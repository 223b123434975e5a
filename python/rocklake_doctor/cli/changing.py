"""The subcommands that can write. Each shows its plan unless it is given --confirm."""

import functools
from collections import Counter
from itertools import groupby
from typing import Any

import click

from . import output
from .exits import Exit, Failure
from .lake import Command, Lake, Row, list_option, several, takes_lake

HOW_TO_APPLY = "\nNothing was changed. To apply this plan, run the command again with --confirm."
PLAN_ID = click.option("--plan-id", help="Refuse unless the plan is still the one with this id.")


def takes_consent(command: Command) -> Command:
    @functools.wraps(command)
    def run(lake: Lake, dry_run: bool, **options: Any) -> None:
        if dry_run and options["confirm"]:
            raise click.UsageError("--dry-run and --confirm or --apply were both given. Give one.")
        command(lake, **options)

    return several(
        click.option("--confirm", "--apply", "confirm", is_flag=True, help="Write. Without it, only a plan is shown."),
        click.option("--dry-run", is_flag=True, help="Only show the plan, which is the default."),
    )(run)


@click.command()
@takes_lake
@takes_consent
@PLAN_ID
@list_option("--only", "--repairs", "repairs", help="Repair groups, check ids or all. The default is the safe ones.")
@list_option("--tables", help="Repair only these tables.")
@click.option("--files", type=click.Choice(["none", "list", "footers", "data"], False), help="How deep to read.")
@click.option("--register-file", "register_files", multiple=True, metavar="PATH", help="Add a lost file to its table.")
@click.option("--retire-file", "retire_files", multiple=True, metavar="PATH", help="Take a file out of its table.")
def repair(lake: Lake, **options: Any) -> None:
    """Plan repairs, and with --confirm apply them."""
    print_steps(lake, lake.rows("rocklake_repair", **options))


@click.command()
@click.argument("repair_id")
@takes_lake
@takes_consent
def undo(lake: Lake, repair_id: str, **options: Any) -> None:
    """Take back a repair or a restore."""
    print_steps(lake, lake.rows("rocklake_undo_repair", repair_id, **options))


@click.command()
@click.argument("table")
@takes_lake
@takes_consent
@PLAN_ID
@click.option("--at-snapshot", type=click.IntRange(min=0), help="The snapshot to go back to.")
@click.option("--at-time", help="Or the time, in UTC unless it names a zone.")
@click.option("--as-name", "--as", "as_name", help="Restore it beside the table of today, under this name.")
def restore(lake: Lake, table: str, **options: Any) -> None:
    """Bring back TABLE as it was, dropped or not."""
    print_steps(lake, lake.rows("rocklake_restore", table, **options))


@click.command()
@click.argument("target")
@takes_lake
@takes_consent
@PLAN_ID
@list_option("--repairs", "--only", "repairs", help="Apply these repairs, or all, to the copy.")
@click.option("--target-encryption-key", envvar="ROCKLAKE_TARGET_ENCRYPTION_KEY", help="Of a RockLake target.")
@click.option("--target-metadata-schema", help="Of a plain DuckLake target.")
@click.option("--salvage", is_flag=True, default=None, help="Read damaged storage as far as it goes.")
def copy(lake: Lake, target: str, **options: Any) -> None:
    """Write a new catalog over the same data files.

    TARGET is an empty RockLake location, or a string such as ducklake:lake.ducklake.
    """
    lines = lake.rows("rocklake_copy", target, **options)
    if lake.wants_json:
        output.print_json(lines)
        return
    for line in lines:
        output.heading(line["verdict"], output.table_of(line) or "the catalog", line["is_dropped"] and "(dropped)")
        counts = [name for name in ("data_files", "delete_files", "inlined_rows") if line[name]]
        if counts:
            output.paragraph(", ".join(f"{name.replace('_', ' ')}: {line[name]}" for name in counts), 3)
        for kind in ("repaired", "lost", "uncertain", "notes"):
            for sentence in line[kind] or []:
                output.paragraph(f"{kind.capitalize()}: {sentence}", 3)
    click.echo()
    output.fields({name: lines[0][name] for name in ("status", "plan_id")})
    if not options["confirm"]:
        click.echo(HOW_TO_APPLY)


@click.command("sweep-orphans")
@takes_lake
@takes_consent
@click.option("--grace-period-hours", type=float, help="Keep younger files. The default is 24.")
@click.option("--quarantine", metavar="LOCATION", help="Move the files there, and delete none.")
@click.option("--include-suspects", is_flag=True, help="Also take files that may belong to a lost commit.")
def sweep_orphans(lake: Lake, **options: Any) -> None:
    """List orphan files, and with --apply remove them."""
    files = lake.rows("rocklake_sweep_orphans", **options)
    statuses = Counter(file["status"] for file in files)
    if lake.wants_json:
        output.print_json(files)
    else:
        for file in files:
            click.echo(f"{file['status']} {output.printable(file['path'])}")
            output.paragraph(file["reason"] or f"{file['size']} bytes", 3)
        click.echo(", ".join(f"{count} {status}" for status, count in statuses.items()) or "No orphan files.")
    if statuses["failed"]:
        raise Failure("some files could not be removed.", Exit.FAILED)


def print_steps(lake: Lake, steps: list[Row]) -> None:
    if lake.wants_json:
        output.print_json(steps)
        return
    if not steps:
        click.echo("There is nothing to do.")
        return
    shown: set[str] = set()
    for (status, action, reason), group in groupby(
        steps, lambda step: (step["status"], step["action"], step["reason"])
    ):
        first = next(group)
        # One snapshot serves the whole plan, and repeats the reason of another step.
        if action == "append_snapshot" and reason in shown:
            continue
        shown.add(reason)
        output.heading(status, action or first["check_id"])
        output.paragraph(reason, 3)
        if first["risk"]:
            output.paragraph(f"Risk: {first['risk']}", 3)
        if first["advice"]:
            output.paragraph(first["advice"], 3)
    click.echo()
    output.fields({name: steps[0][name] for name in ("errors_before", "errors_after", "plan_id", "repair_id")})
    statuses = {step["status"] for step in steps}
    if "proposed" in statuses:
        click.echo(HOW_TO_APPLY)
    elif "applied" in statuses and click.get_current_context().command is not undo:
        click.echo(f"\nrocklake-doctor undo {steps[0]['repair_id']} takes it back.")


COMMANDS = [repair, undo, restore, copy, sweep_orphans]
