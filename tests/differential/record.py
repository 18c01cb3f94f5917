#!/usr/bin/env python3
"""Ask Ansible for the result of each row that has none yet, in the tables of crates/templar/tests/tables.

A row is a template, or `when: ` and a condition. The symbol ␤ stands for a newline.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from players import DIALECTS, FAILS, Player


def task(index: int, row: str) -> dict[str, object]:
    text = row.replace("␤", "\n")
    if text.startswith("when: "):
        return {"name": str(index), "debug": {"msg": [True]}, "when": text.removeprefix("when: ")}
    return {"name": str(index), "debug": {"msg": [text]}}


def shown(outcome: object) -> str:
    if outcome == FAILS:
        return FAILS
    return json.dumps(outcome[0] if isinstance(outcome, list) else outcome, ensure_ascii=False)


def record(table: Path, peers: Path) -> None:
    lines = table.read_text(encoding="utf-8").split("\n")
    pairs = enumerate(zip(lines, [*lines[1:], ""], strict=True))
    new = [index for index, (line, below) in pairs if line and not line.startswith("  ") and not below.startswith("  ")]
    if not new:
        return
    tasks = [task(index, lines[index]) for index in new]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda dialect: Player.ansible(peers, dialect).play(tasks), DIALECTS))
    for index in new:
        classic, modern = (shown(result.get(str(index), FAILS)) for result in results)
        lines[index] += f"\n  = {classic}" if classic == modern else f"\n  classic {classic}\n  modern {modern}"
    table.write_text("\n".join(lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--peers", type=Path, required=True, help="a folder holding classic/bin and modern/bin")
    args = parser.parse_args()
    for table in args.tables:
        record(table, args.peers)


if __name__ == "__main__":
    main()
