"""Puts the extension into the wheel: the file that ROCKLAKE_DOCTOR_EXTENSION names, or else a new build."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FILE_NAME = "rocklake_doctor.duckdb_extension"


def compile_library(root: str) -> str:
    if shutil.which("cargo") is None:
        sys.exit("Building rocklake_doctor needs Rust, and cargo is not on PATH. Install Rust, or install a wheel.")
    command = ["cargo", "build", "--release", "--locked", "--lib", "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout
    artifacts = [message for message in map(json.loads, output.splitlines()) if "filenames" in message]
    # Cargo reports the crate itself last, wherever its configuration puts the target directory.
    return next(str(name) for name in artifacts[-1]["filenames"] if name.endswith((".so", ".dylib")))


class ExtensionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        extension = os.environ.get("ROCKLAKE_DOCTOR_EXTENSION")
        if not extension:
            extension = str(Path(self.scratch.name, FILE_NAME))
            footer = [sys.executable, "scripts/append_footer.py", "--version", f"v{self.metadata.version}"]
            subprocess.run([*footer, compile_library(self.root), extension], cwd=self.root, check=True)
        build_data["force_include"][extension] = f"rocklake_doctor/{FILE_NAME}"
        # DuckDB loads the file, not Python, so one wheel serves every Python on this platform.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
