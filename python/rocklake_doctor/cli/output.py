"""Text for a person, as wide as the terminal, and JSON for a script."""

import json
import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from .lake import Row

COLOURS = {"P0": "red", "critical": "red", "P1": "yellow", "degraded": "yellow", "manual": "yellow", "ok": "green"}


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """Text from a catalog must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def paragraph(text: str, indent: int = 0) -> None:
    """A path is never broken, so that it can be pasted."""
    margin = " " * indent
    width = min(shutil.get_terminal_size().columns, 120)
    wrapper = textwrap.TextWrapper(width, margin, margin, break_long_words=False, break_on_hyphens=False)
    click.echo(wrapper.fill(printable(text)))


def heading(mark: str, *words: str | None) -> None:
    marked = click.style(mark, fg=COLOURS.get(mark), bold=True)
    click.echo(f"\n{marked} {printable(' '.join(filter(None, words)))}")


def suggest(purpose: str, command: str) -> None:
    click.echo()
    paragraph(purpose)
    click.echo(f"  {printable(command)}")


def fields(row: Row) -> None:
    """One line for each member that has a value."""
    lines = list(flattened(row))
    width = max((len(label) for label, _ in lines), default=0)
    for label, text in lines:
        click.echo(f"{label:<{width}}  {click.style(text, fg=COLOURS.get(text))}" if text else label)


def flattened(row: Row, margin: str = "") -> Iterator[tuple[str, str]]:
    for name, value in row.items():
        label = f"{margin}{printable(name).replace('_', ' ').capitalize()}:"
        if isinstance(value, dict):
            members = list(flattened(value, margin + "  "))
            yield from [(label, ""), *members] if members else []
        elif value not in (None, []):
            yield label, as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return printable(json.dumps(value) if isinstance(value, dict) else str(value))


def records(rows: list[Row]) -> None:
    for position, row in enumerate(rows):
        if position > 0:
            click.echo()
        fields(row)


def table_of(row: Row) -> str:
    return ".".join(filter(None, [row["schema_name"], row["table_name"]]))


def findings(found: list[Row]) -> None:
    for finding in found:
        table = table_of(finding)
        heading(finding["priority"], finding["check_id"], table and f"in {table}", finding["is_known"] and "(known)")
        paragraph(finding["message"], 3)
        if finding["severity"] == "error" and not finding["repairable"] and not finding["is_known"]:
            paragraph(finding["advice"], 3)
