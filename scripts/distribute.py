"""Lays the extension out by DuckDB version and platform, as an extension directory or as a repository."""

import argparse
import gzip
import os
import shutil
from pathlib import Path

RELEASES = [f"v{series}.{patch}" for series, last in [("1.4", 5), ("1.5", 6), ("2.0", 1)] for patch in range(last + 1)]
# In the footer, the platform's 32 bytes come before 32 of magic and 256 of signature.
PLATFORM_FIELD = slice(-320, -288)


def place(content: bytes, paths: list[Path]) -> None:
    """One file serves every version, so it is stored once and linked."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since a running DuckDB may have the old file mapped.
        unfinished = path.with_suffix(".partial")
        unfinished.unlink(missing_ok=True)
        if path == paths[0]:
            unfinished.write_bytes(content)
        else:
            try:
                os.link(paths[0], unfinished)
            except OSError:
                shutil.copyfile(paths[0], unfinished)
        unfinished.replace(path)
        # What an earlier INSTALL recorded about the file that was here.
        path.with_name(f"{path.name}.info").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["install", "repository"])
    parser.add_argument("extension", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("versions", nargs="*", help="DuckDB releases besides the known ones, such as 2.0.2")
    arguments = parser.parse_args()
    content, name = arguments.extension.read_bytes(), arguments.extension.name
    platform = content[PLATFORM_FIELD].rstrip(b"\0").decode()
    versions = list(dict.fromkeys(RELEASES + [f"v{version.removeprefix('v')}" for version in arguments.versions]))
    directory = arguments.directory.expanduser()
    place(content, [directory / version / platform / name for version in versions])
    if arguments.layout == "repository":
        # DuckDB takes the plain file from a directory, and the compressed one from a web server.
        compressed = gzip.compress(content, compresslevel=6, mtime=0)
        place(compressed, [directory / version / platform / f"{name}.gz" for version in versions])
    print(f"Wrote {name} to {directory} for DuckDB {versions[0]} to {versions[-1]} on {platform}.")


if __name__ == "__main__":
    main()
