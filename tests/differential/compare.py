#!/usr/bin/env python3
"""Compare callsheet with Ansible, in both dialects, on generated expressions, templates and YAML.

To keep a difference as a test, add its template to a table and run record.py.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generate import Generator
from players import DIALECTS, FAILS, Player

QUICK, LONG = 400, 5000
CASES_IN_A_TASK = 100


def task(cases: dict[str, str]) -> dict[str, object]:
    """One loop over many cases, since Ansible forks for each task. A case that fails must not end the loop."""
    guarded = {f"safe_{name}": f"{{{{ json_{name} | default('{FAILS}') }}}}" for name in cases}
    as_json = {f"json_{name}": f"{{{{ [{name}] | to_json }}}}" for name in cases}
    return {
        "debug": {"msg": "{{ query('vars', 'safe_' ~ item, errors='ignore') | first | default('fails') }}"},
        "loop": list(cases),
        "vars": cases | as_json | guarded,
    }


def differences(cases: dict[str, str], ours: Player, theirs: Player) -> list[str]:
    rows = list(cases.items())
    tasks = [task(dict(rows[at : at + CASES_IN_A_TASK])) for at in range(0, len(rows), CASES_IN_A_TASK)]
    found, expected = ours.play(tasks), theirs.play(tasks)
    # A listed difference: for some undefined values, 2.18 gives the template's own text.
    if ours.dialect == "classic":
        expected |= {name: FAILS for name, text in rows if "{{" in text and expected.get(name) == json.dumps([text])}
    gave_values = sum(expected.get(name, FAILS) != FAILS for name in cases)
    print(f"{ours.dialect}: Ansible gave a value for {gave_values} of {len(cases)} cases")
    if gave_values < len(cases) / 2:
        raise SystemExit("too few to compare")
    return [
        f"{template!r}\n  {ours.dialect}: Ansible {expected.get(name)}, callsheet {found.get(name)}"
        for name, template in rows
        if name not in expected or found.get(name) != expected[name]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the callsheet program")
    parser.add_argument("--peers", type=Path, required=True, help="a folder holding classic/bin and modern/bin")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--long", action="store_true", help=f"{LONG} cases instead of {QUICK}")
    args = parser.parse_args()
    generator = Generator(args.seed)
    cases = {f"case{index}": generator.case() for index in range(LONG if args.long else QUICK)}

    def compare(dialect: str) -> list[str]:
        return differences(cases, Player.callsheet(args.bin, dialect), Player.ansible(args.peers, dialect))

    with ThreadPoolExecutor() as pool:
        found = [difference for some in pool.map(compare, DIALECTS) for difference in some]
    print(*found, f"{len(found)} differences", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
