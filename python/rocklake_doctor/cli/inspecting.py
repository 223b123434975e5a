"""`inspect`: a catalog's vital signs, or its stored rows."""

from datetime import UTC, datetime

import click

from . import output
from .exits import Exit, Failure
from .lake import Lake, Row, takes_lake


@click.command()
@click.argument("subject", type=click.Choice(["snapshot"]), required=False, metavar="[snapshot]")
@takes_lake
@click.option("--latest", is_flag=True, help="Show the latest snapshot, which is the default.")
@click.option("--at-snapshot", type=click.IntRange(min=0), help="Show an earlier snapshot.")
@click.option("--skip-counts", "--manifest-only", is_flag=True, help="Count no rows, which is quick at any size.")
@click.option("--key", help="Show one stored row, such as t/5/latest.")
@click.option("--prefix", help="Show the stored rows under a prefix, such as c/5/.")
@click.option("--check-freshness", type=click.IntRange(min=0), metavar="SECONDS", help="Fail if no commit is so new.")
@click.option("--verify", is_flag=True, help="Also check the catalog, and fail if it has errors.")
def inspect(
    lake: Lake,
    subject: str | None,
    latest: bool,
    at_snapshot: int | None,
    skip_counts: bool,
    key: str | None,
    prefix: str | None,
    check_freshness: int | None,
    verify: bool,
) -> None:
    """Show a catalog's vital signs, or its stored rows."""
    if latest and at_snapshot is not None:
        raise click.UsageError("--latest and --at-snapshot were both given. Give one.")
    if key is not None or prefix is not None:
        if verify or [key, prefix, at_snapshot, check_freshness].count(None) < 3:
            raise click.UsageError("--key and --prefix go with neither each other nor an option about snapshots.")
        show_rows(lake, key, prefix)
        return
    signs = lake.row("rocklake_inspect", at_snapshot=at_snapshot, skip_counts=skip_counts)
    report = lake.row("rocklake_verify_report", files="none", at_snapshot=at_snapshot) if verify else None
    errors = report["errors"] if report else []
    if lake.wants_json:
        output.print_json(signs | ({"verify": report} if report else {}))
    else:
        output.fields({name: value for name, value in signs.items() if name not in ("advice", "duration_ms")})
        for sentence in signs["advice"] or []:
            click.echo()
            output.paragraph(sentence)
        output.findings(errors)
    if errors:
        raise Failure("the catalog has errors.", Exit.FAILED)
    if check_freshness is not None:
        require_fresh(signs, check_freshness)


def show_rows(lake: Lake, key: str | None, prefix: str | None) -> None:
    found = lake.rows("rocklake_scan", prefix or "") if key is None else lake.rows("rocklake_get", key)
    if lake.wants_json:
        output.print_json(found[0] if key is not None and found else found)
    else:
        output.records([{name: row[name] for name in ("key", "entity", "decoded", "error")} for row in found])
    if key is not None and not found:
        raise Failure(f"there is no row at {output.printable(key)}.", Exit.FAILED)


def require_fresh(signs: Row, most_seconds: int) -> None:
    time = (signs["last_snapshot"] or {}).get("time")
    if time is None:
        raise Failure("the catalog is stale: it has no commit with a time.", Exit.FAILED)
    age = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    if age > most_seconds:
        raise Failure(f"the catalog is stale: its last commit was {age:.0f} seconds ago, at {time}.", Exit.FAILED)
