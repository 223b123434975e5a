"""`verify`, `diagnose` and `baseline`: the subcommands that run the checks."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from . import output
from .exits import Exit, Failure, code_for_command
from .lake import Lake, Row, list_option, several, takes_lake

THRESHOLDS = {"P0": "P0", "P1": "P1", "P2": "P2", "critical": "P0", "degraded": "P1", "error": "P1", "warning": "P2"}

SELECTION = several(
    click.option("--files", type=click.Choice(["none", "list", "footers", "data"], False), help="How deep to read."),
    list_option("--checks", help="Run only these checks or categories."),
    list_option("--skip-checks", help="Leave these out."),
    list_option("--tables", help="Check only these tables."),
)
GATE = several(
    click.option("--since-snapshot", type=click.IntRange(min=0), help="Read only the files added after it."),
    click.option("--part", metavar="3/8", help="Read only one share of the files."),
    click.option("--baseline", metavar="FILE", help="Accept its findings, and find a rollback."),
    click.option("--fail-on", type=click.Choice(list(THRESHOLDS), False), help="The mildest finding that exits 1."),
    click.option("--fail-on-unchecked", is_flag=True, help="Also exit 1 if files went unchecked."),
)


@click.command()
@click.argument("subject", type=click.Choice(["catalog", "data-files"]), required=False)
@takes_lake
@SELECTION
@GATE
@click.option("--at-snapshot", type=click.IntRange(min=0), help="Keep only the findings of this snapshot.")
@click.option("--verbose", "-v", is_flag=True, help="List every check, with what it looked at.")
@click.option("--sample", type=int, expose_value=False, help="Ignored: one listing checks every file.")
def verify(
    lake: Lake, subject: str | None, fail_on: str | None, fail_on_unchecked: bool, verbose: bool, **options: Any
) -> None:
    """List what is wrong with a lake, and exit 1 on any error.

    A RockLake catalog's files are checked only with --data-root, --files or data-files.
    """
    if subject == "data-files":
        options["checks"] = options["checks"] or ("files",)
        fail_on_unchecked = True
    elif subject == "catalog" or not (fail_on_unchecked or asks_for_files(lake, options)):
        options["files"] = options["files"] or "none"
    require_file_checks(fail_on_unchecked, options)
    report = lake.row("rocklake_verify_report", **options)
    findings = report["errors"] + report["warnings"]
    if lake.wants_json:
        output.print_json(report)
    else:
        output.fields({"storage": report["storage"], "snapshot": report["snapshot"], **report["summary"]})
        if verbose:
            print_checks(report["checks"])
        print_findings(lake, report["storage"], findings, report["left_out"])
    if any(finding["check_id"] == "format_version_unsupported" for finding in findings):
        sys.exit(code_for_command(Exit.OTHER_FORMAT))
    judge(findings, fail_on or "error", fail_on_unchecked)


@click.command()
@takes_lake
@SELECTION
@GATE
def diagnose(lake: Lake, fail_on: str | None, fail_on_unchecked: bool, **options: Any) -> None:
    """Give the status and the next step, and exit 1 on a P0."""
    require_file_checks(fail_on_unchecked, options)
    verdict = lake.row("rocklake_diagnose", **options)
    if lake.wants_json:
        output.print_json(verdict)
    else:
        figures = {name: value for name, value in verdict.items() if name not in ("findings", "left_out", "storage")}
        counted = {name: len(value) if isinstance(value, list) else value for name, value in figures.items()}
        output.fields({"overall_status": verdict["overall_status"], **counted})
        print_findings(lake, verdict["storage"], verdict["findings"], verdict["left_out"])
    judge(verdict["findings"], fail_on or "P0", fail_on_unchecked)


@click.command()
@takes_lake
@SELECTION
@click.option("-o", "--output", "path", type=click.Path(dir_okay=False, path_type=Path), help="A file to replace.")
def baseline(lake: Lake, path: Path | None, **options: Any) -> None:
    """Record today's findings and last commit, for --baseline."""
    taken = lake.row("rocklake_baseline", **options)["baseline"]
    if path is None:
        output.print_json(taken)
        return
    try:
        with click.open_file(path.expanduser(), "w", atomic=True) as file:
            file.write(json.dumps(taken, indent=2) + "\n")
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}.", Exit.FAILED) from error
    click.echo(f"Wrote {path}. Snapshot: {taken['latest_snapshot']}. Findings: {len(taken['findings'])}.", err=True)


def asks_for_files(lake: Lake, options: Row) -> bool:
    """RockLake's own verify reads no files. A plain DuckLake always knows where they are."""
    catalog = lake.source["catalog"]
    is_plain = catalog.lower().startswith("ducklake:") or Path(catalog).expanduser().is_file()
    reads_files = options["checks"] or options["part"] or options["since_snapshot"] is not None
    return bool(is_plain or reads_files or lake.source["data_root"])


def require_file_checks(fail_on_unchecked: bool, options: Row) -> None:
    skips_files = {"files", "files_unchecked"} & {name.lower() for name in options["skip_checks"]}
    if fail_on_unchecked and (options["files"] == "none" or skips_files):
        raise click.UsageError("the files must be checked, and another option turns that off. Leave one out.")


def print_checks(checks: list[Row]) -> None:
    click.echo()
    for check in checks:
        detail = check["skipped"] or f"{check['checked']} checked, {check['failed']} failed"
        click.echo(f"{check['status']:<8}{check['check_id']:<32} {detail}")


def print_findings(lake: Lake, address: str, findings: list[Row], left_out: list[str]) -> None:
    output.findings(findings)
    if not findings:
        click.echo("\nNo findings.")
    for sentence in left_out:
        if all(sentence != finding["message"] for finding in findings):
            click.echo()
            output.paragraph(sentence)
    errors = [finding for finding in findings if finding["severity"] == "error" and not finding["is_known"]]
    if any(error["repairable"] for error in errors):
        output.suggest("To see the repairs:", lake.command(address, "repair", "--only", "all"))
    unservable = [error for error in errors if error["category"] == "serving" and not error["repairable"]]
    if any(error["check_id"] != "filters_skip_files" for error in unservable):
        copy = lake.command(address, "copy", "ducklake:copy.ducklake")
        output.suggest("To read what RockLake cannot serve, copy the catalog to plain DuckLake:", copy)


def judge(findings: list[Row], fail_on: str, fail_on_unchecked: bool) -> None:
    """As the SQL functions' gate does, which would raise before the findings were printed."""
    if any(finding["priority"] <= THRESHOLDS[fail_on] and not finding["is_known"] for finding in findings):
        sys.exit(Exit.FAILED)
    if fail_on_unchecked and any(finding["check_id"] == "files_unchecked" for finding in findings):
        raise Failure("some files went unchecked. Is --data-root right?", Exit.FAILED)


COMMANDS = [verify, diagnose, baseline]
