"""Imports point one way: down the layers between folders, and never in a circle inside checks/ and repair/."""

import re
from graphlib import CycleError, TopologicalSorter

import pytest
from support import ROOT

SOURCE = ROOT / "src"

# From the top down, as in docs/architecture.md. A folder may import only those of later lines.
LAYERS = [
    ["functions"],
    ["copy", "read"],
    ["repair", "sweep", "duck"],
    ["verify", "inspect", "analysis", "slap"],
    ["rocklake", "ducklake"],
    ["checks", "catalog", "embedded"],
    ["files"],
    ["lake", "store"],
    ["error", "text"],
]
DEPTH = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}


def module_of(file):
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] == "mod" else parts


FILES = {module_of(file): file for file in SOURCE.rglob("*.rs") if file != SOURCE / "lib.rs"}


def paths_in(code):
    """Every path with a `::`. Those of a `use` tree are spelled out, so that `a::{b, c}` gives `a::b` and `a::c`."""
    code = re.sub(r'"(?:\\.|[^"\\])*"|//.*', "", code.replace("'\"'", ""), flags=re.MULTILINE)
    branch = re.compile(r"([\w:]+)::\{([^{}]*)\}")
    while branch.search(code):
        code = branch.sub(lambda tree: ",".join(f"{tree[1]}::{leaf.strip()}" for leaf in tree[2].split(",")), code)
    return [path.split("::") for path in re.findall(r"(?<![\w:])\w+(?:::[\w*]+)+", code)]


def imports_of(module):
    """The files of this crate that a file names."""
    imported = set()
    for path in paths_in(FILES[module].read_text()):
        start = module
        if path[0] == "crate":
            start, path = (), path[1:]
        while path and path[0] == "super":
            start, path = start[:-1], path[1:]
        target = (*start, *path)
        while target and target not in FILES:
            target = target[:-1]
        if target and target != module:
            imported.add(target)
    return imported


IMPORTS = {module: imports_of(module) for module in FILES}


def test_the_imports_are_read_in_every_spelling():
    code = 'use crate::{a::{b, c}, d}; // crate::no\nfn f() { super::e::g("crate::no") }'
    assert ["::".join(path) for path in paths_in(code)] == ["crate::a::b", "crate::a::c", "crate::d", "super::e::g"]
    assert {("checks", "engine"), ("checks", "rules", "commits", "loss")} <= IMPORTS[
        "checks", "rules", "commits", "inserts"
    ]


def test_a_folder_imports_only_folders_below_it():
    assert {module[0] for module in FILES} == set(DEPTH)
    upward = [
        f"{'/'.join(module)} imports {'/'.join(target)}"
        for module, targets in IMPORTS.items()
        for target in targets
        if target[0] != module[0] and DEPTH[target[0]] <= DEPTH[module[0]]
    ]
    assert upward == []


def test_the_engine_imports_no_rule():
    engine = [module for module in FILES if module[:2] == ("checks", "engine")]
    assert [target for module in engine for target in IMPORTS[module] if target[:2] == ("checks", "rules")] == []


@pytest.mark.parametrize("folder", ["checks", "repair"])
def test_no_files_import_each_other_in_a_circle(folder):
    inside = {module: targets for module, targets in IMPORTS.items() if module[0] == folder}
    try:
        TopologicalSorter(inside).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join("/".join(module) for module in error.args[1]))
