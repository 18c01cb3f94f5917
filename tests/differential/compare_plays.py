"""Run generated playbooks under callsheet and both Ansibles, and shrink those that differ.

compare_plays.py --bin BIN FIRST COUNT              compare these seeds
compare_plays.py --bin BIN FIRST COUNT --keep DIR   keep the recordings, so that another try needs no Ansible
compare_plays.py --bin BIN SEED 1 --shrink FILE     write the smallest case that still differs
"""

import argparse
import copy
import difflib
import re
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plays import Generator, Project

CONFORM = runpy.run_path(str(Path(__file__).resolve().parents[2] / "tools/conform"), run_name="conform")
DIALECTS = ("classic", "modern")
# Without these a play or a task is no longer one, or gathers facts.
REQUIRED = {"hosts", "gather_facts", "block", "role"}
ACTIONS = {"debug", "fail", "assert", "set_fact", "raw", "add_host", "meta"}
INCLUDES = {f"{verb}_{what}" for verb in ("include", "import") for what in ("tasks", "role")}


def is_listed(expected: str, actual: str) -> bool:
    """Whether docs/reference/differences.md lists it: Ansible crashes, or exits 0 though a host has failed."""
    forgot_failure = expected.replace("exit 0\n", "exit 2\n") == actual and re.search(r" failed=[1-9]", expected)
    return expected.endswith("exit 250\n") or bool(forgot_failure)


def difference(project: Project, dialect: str, binary: Path, keep: Path) -> str:
    """Return how callsheet differs from Ansible, or nothing."""
    path = keep / f"play-{project.seed:05}.case"
    text = project.case()
    if not (path.exists() and path.read_text().startswith(text)):
        path.write_text(text)
    case = CONFORM["Case"].read(path)
    if case.expected(dialect) is None:
        case.sections[f"expect {dialect}"] = CONFORM["run"](case, dialect, None, 0)[0]
        case.write()
    expected, actual = case.expected(dialect), CONFORM["run"](case, dialect, binary, 0)[0]
    if expected == actual or is_listed(expected, actual):
        return ""
    return "".join(difflib.unified_diff(expected.splitlines(True), actual.splitlines(True), dialect, "callsheet"))


def removable(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """The places of the files, entries and keywords, each before those within it."""
    is_entries = isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
    members = enumerate(value) if is_entries else value.items() if isinstance(value, dict) else []
    for key, member in members:
        if key not in ACTIONS | INCLUDES:
            if key not in REQUIRED and key != "site.yml":
                yield (*path, key)
            yield from removable(member, (*path, key))


def shrunk(project: Project, dialect: str, binary: Path, keep: Path) -> Project:
    index = 0
    while index < len(places := list(removable(project.files))):
        smaller = copy.deepcopy(project)
        holder = smaller.files
        for key in places[index][:-1]:
            holder = holder[key]
        del holder[places[index][-1]]
        if smaller.files["site.yml"] and difference(smaller, dialect, binary, keep):
            project = smaller
        else:
            index += 1
    return project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    parser.add_argument("--shrink", type=Path, metavar="FILE")
    args = parser.parse_args()
    differing = 0
    with tempfile.TemporaryDirectory() as scratch:
        keep, binary = args.keep or Path(scratch), args.bin.resolve()
        keep.mkdir(parents=True, exist_ok=True)
        for seed in range(args.first, args.first + args.count):
            project = Generator(seed).project()
            found = {dialect: text for dialect in DIALECTS if (text := difference(project, dialect, binary, keep))}
            if not found:
                continue
            differing += 1
            print(f"seed {seed} differs in {' and '.join(found)}\n{next(iter(found.values()))}", flush=True)
            if args.shrink:
                args.shrink.write_text(shrunk(project, next(iter(found)), binary, Path(scratch)).case())
                CONFORM["record"](CONFORM["Case"].read(args.shrink), 0)
    print(f"{differing} of {args.count} playbooks differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
