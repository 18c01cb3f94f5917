"""Print seeded YAML texts, each with what PyYAML reads from it and writes back, as JSON lines."""

import json
import random
import sys

import yaml

PIECES = [*"0123456789", *"0011..::__--+eExb", *" \n\t'\"#,[]{}&*!|>%@`?=~\\", "a", "é", "😀", "\x85", "\x07", "\xa0"]
PIECES += [
    "yes",
    "No",
    "null",
    ".inf",
    ".NaN",
    "<<",
    "2024-03-01",
    " 10:20:30",
    "T1:02:03.5",
    "Z",
    "+01:30",
    "word " * 9,
]
rng = random.Random(int(sys.argv[1]))


def text():
    pieces = rng.choice([PIECES, PIECES[:27], PIECES[-12:]])
    return "".join(rng.choices(pieces, k=rng.randrange(6)))


def value(depth):
    kind = rng.randrange(8 if depth else 6)
    if kind == 6:
        return [value(depth - 1) for _ in range(rng.randrange(4))]
    if kind == 7:
        return {text(): value(depth - 1) for _ in range(rng.randrange(4))}
    scalars = [None, True, rng.randrange(-99, 10**22), rng.randrange(99) * 10.0 ** rng.randrange(-20, 20)]
    return rng.choice(scalars) if kind == 0 else text()


for _ in range(int(sys.argv[2])):
    options = {
        "default_flow_style": rng.choice([None, True, False]),
        "indent": rng.choice([2, 4]),
        "width": rng.choice([20, 80]),
        "allow_unicode": rng.random() < 0.8,
        "sort_keys": rng.random() < 0.5,
    }
    source = rng.choice([f"k: {text()}\n", yaml.dump([value(3)], Dumper=yaml.CSafeDumper, **options)])
    try:
        read = yaml.load(source, Loader=yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        continue
    written = yaml.dump(read, Dumper=yaml.CSafeDumper, **options)
    print(json.dumps({"source": source, "read": repr(read), "written": written, **options}))
