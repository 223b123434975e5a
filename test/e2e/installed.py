"""The extension as users install it, in directories of the test's own."""

import os
import subprocess
import sys

import support


def make(target, **variables):
    """Runs a target on the extension that is already built."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    built = ["-o", "release", "-o", ".venv/package.installed"]
    subprocess.run(["make", "-s", *built, target, *settings], cwd=support.ROOT, check=True)


def environment(home, **variables):
    """For a user whose `duckdb` is the tests' shell."""
    home.mkdir(exist_ok=True)
    path = f"{support.SHELL.parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "HOME": str(home), "PATH": path, **{name: str(value) for name, value in variables.items()}}


def pip_install(requirement, target, **options):
    """Offline: the build backend and DuckDB are those of the tests."""
    flags = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, requirement], check=True, **options)
    return target


def python(code, site, directory):
    """The output of a program that can import what is in `site`."""
    options = {"cwd": directory, "env": {**os.environ, "PYTHONPATH": str(site)}, "text": True}
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, **options).stdout


def command(directory):
    """Installs the wheel, and returns a program that starts its `rocklake-doctor` from anywhere."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    variables = {**os.environ, "ROCKLAKE_DOCTOR_EXTENSION": str(support.EXTENSION)}
    subprocess.run(build, cwd=support.ROOT, env=variables, check=True, capture_output=True)
    (wheel,) = directory.glob("*.whl")
    site = pip_install(wheel, directory / "site")
    program = directory / "rocklake-doctor"
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{site}" exec "{site}/bin/rocklake-doctor" "$@"\n')
    program.chmod(0o755)
    return program
