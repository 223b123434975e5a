"""Turns the compiled library into a DuckDB extension by appending DuckDB's metadata footer."""

import argparse
import platform
from pathlib import Path

C_API_VERSION = "v1.2.0"


def duckdb_platform() -> str:
    system = {"Darwin": "osx"}.get(platform.system(), platform.system().lower())
    machine = platform.machine().lower()
    return f"{system}_{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }"


def footer(version: str, target: str) -> bytes:
    fields = ["", "", "", "C_STRUCT", version, C_API_VERSION, target, "4"]
    metadata = b"".join(field.encode().ljust(32, b"\0") for field in fields)
    empty_signature = bytes(256)
    return b"\x00\x93\x04\x10duckdb_signature\x80\x04" + metadata + empty_signature


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("extension", type=Path)
    parser.add_argument("--version", required=True)
    parser.add_argument("--platform", default=duckdb_platform())
    arguments = parser.parse_args()
    # Renamed into place, since a running DuckDB may have the old file mapped.
    unfinished = arguments.extension.with_suffix(".partial")
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    unfinished.write_bytes(arguments.library.read_bytes() + footer(arguments.version, arguments.platform))
    unfinished.replace(arguments.extension)


if __name__ == "__main__":
    main()
