"""The analysis functions on long histories and many tables, against the CPU time of verify."""

import shutil
import tempfile
from pathlib import Path

import generated
from measure import CACHE, literal
from scorecard import Scorecard, verify_query

MACROS = ["growth", "capacity"]


def cpu(card: Scorecard, query: str) -> float:
    """With a second thread, DuckDB would spin on it while a call runs."""
    return card.measured(f"SET threads = 1; {query}").cpu_seconds - card.idle.cpu_seconds


def of_verify(card: Scorecard, catalog: str) -> float:
    return cpu(card, verify_query(f"catalog := {literal(catalog)}, files := 'none'"))


def of_macro(card: Scorecard, macro: str, catalog: str) -> float:
    return cpu(card, f"SELECT max(COLUMNS(*)) FROM rocklake_doctor.{macro}(catalog := {literal(catalog)})")


def judge_against_verify(card: Scorecard, what: str, seconds: float, verify: float) -> None:
    figure = f"{seconds / verify:.1f}x: {seconds:.2f} s of CPU"
    card.judge(f"{what}: within 3x of verify", figure, seconds <= 3 * verify)


def growth(card: Scorecard) -> None:
    usual = {
        "RockLake": generated.usual_rocklake(card.bench),
        "DuckLake": generated.ducklake(2000, 10, 10, 1),
    }
    for kind, catalog in usual.items():
        for macro in MACROS:
            seconds = of_macro(card, macro, catalog)
            judge_against_verify(card, f"{macro}, {kind}, 20,000 snapshots", seconds, of_verify(card, catalog))
    sizes = [10_000, 100_000] if card.is_quick else [100_000, 1_000_000]
    long = {
        "RockLake": [generated.rocklake(card.bench, 100, size, size) for size in sizes],
        "DuckLake": [generated.ducklake(100, size // 100, 1, 1) for size in sizes],
    }
    for kind, catalogs in long.items():
        for macro in MACROS:
            shorter, longer = (of_macro(card, macro, catalog) for catalog in catalogs)
            target = f"{macro}, {kind}, {sizes[1]:,} snapshots: at most 12x a tenth"
            card.judge(target, f"{longer / shorter:.1f}x: {longer:.2f} s of CPU", longer <= 12 * shorter)


def diff(card: Scorecard) -> None:
    tables = 5000 if card.is_quick else 50_000
    catalogs = {
        "RockLake": generated.rocklake(card.bench, tables, tables, tables + tables // 10),
        "DuckLake": generated.ducklake(tables, 1, 1, 20),
    }
    for kind, catalog in catalogs.items():
        verify = of_verify(card, catalog)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            stored = Path(catalog.removeprefix("ducklake:"))
            shutil.copytree(stored.parent, scratch, dirs_exist_ok=True)
            copy = catalog.replace(str(stored.parent), scratch)
            # The arguments of each case, and whether it has differences.
            cases = {"the last commit": ("", True), "a copy": (f", other_catalog := {literal(copy)}", False)}
            for case, (arguments, differs) in cases.items():
                query = f"""SELECT if((count(*) > 0) = {differs}, max(after), error('the differences are wrong'))
                    FROM rocklake_diff(catalog := {literal(catalog)}{arguments})"""
                judge_against_verify(card, f"diff, {kind}, {tables:,} tables, {case}", cpu(card, query), verify)
