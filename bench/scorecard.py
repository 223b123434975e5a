"""Prints each target with its figure, and counts those that are missed."""

from functools import cache

from measure import Bench, Cost, Lake, literal


class Scorecard:
    def __init__(self, bench: Bench, is_quick: bool) -> None:
        self.bench = bench
        self.is_quick = is_quick
        self.idle = bench.sql("SELECT 1")
        self.missed = 0
        self.measured = cache(bench.sql)

    def judge(self, target: str, figure: str, holds: bool) -> None:
        self.missed += not holds
        print(f"  {'ok' if holds else 'MISSED':<7}{target:<70}{figure}", flush=True)

    def show(self, what: str, cost: Cost) -> None:
        print(f"  {'':<7}{what:<70}{cost.seconds:.3f} s, {cost.cpu_seconds:.2f} s CPU", flush=True)

    def local(self, lake: Lake, query: str) -> Cost:
        return self.measured(f"SET VARIABLE place = {literal(self.bench.ready(lake))}; {query}")

    def extra_mib(self, cost: Cost) -> float:
        return cost.peak_mib - self.idle.peak_mib

    def verified(self, lake: Lake) -> Cost:
        return self.local(lake, verify_query("catalog := getvariable('place'), files := 'none'"))


def verify_query(arguments: str) -> str:
    """The generated lakes are sound, so any error in what is stored ends the benchmark."""
    return f"""SELECT if(count(*) = 0, '', error(any_value(message))) FROM rocklake_verify({arguments})
        WHERE severity = 'error' AND category <> 'serving' """
