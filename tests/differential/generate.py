"""Seeded generators of expressions, templates and YAML. Most of what they write is well typed."""

import json
import re
from random import Random

# Each <kind> is replaced by an expression of that kind. The first few of each need no others.
LEAVES = {
    "int": ["0", "1", "2", "3", "7", "-4", "255", "n", "true", "(2 ** 65)"],
    "small": ["0", "1", "2", "3", "5", "-1", "-2"],
    "float": ["0.0", "0.5", "2.5", "-1.25", "1e16", "1e-5", "0.1", "123456.789", "fl"],
    "text": [
        *["''", "'a'", "'b'", "' '", "','", "'-'", "'Ab cD'", "'a,b,,c'", "'  x y  '", "'é1ß'", "'10'", "'1.50'", "s"],
        *[
            '"it\'s"',
            "'[1, 2]'",
            "'True'",
            "'yes'",
            "'/a/b.tar.gz'",
            "'1.10.2'",
            "'k: v'",
            "'one-two three'",
            "js",
            "nl",
        ],
    ],
    "pattern": ["'a'", "'^.'", "'[a-c]+'", "'(.)(.)'", "'x*'", "'$'", "' +'", "'(?i)B|d'", "'[0-9]{2}'", "'(a)|b'"],
    "list": ["[]", "l", "[3, 1, 2, 1]", "['b', 'A', 'a']", "[[1], [2, [3]]]", "[0, '', none, 'x']", "[1.5, 2]"],
    "dict": ["{}", "d", "{'b': 2, 'a': {'x': [1]}}", "{'a': {'y': none, 'x': [2]}, 'C': 'c'}", "users[2]"],
    "bool": ["true", "false"],
    "any": ["none", "nothing", "missing", "d.absent", "broken"],
    "small_list": ["[]", "l", "[8, 1, 16, 3]", "[40, 2, 9, 17, 1, 33]"],
}

FORMS = {
    "int": """
        (<int> + <int>); (<int> - <int>); (<int> * <int>); (<int> // <int>); (<int> % <int>); (-<int>); <int> | abs
        <any> | int; <text> | length; <list> | length; <text>.find(<text>); <text>.count(<text>); <text> | wordcount
        <int> | round(<small>); <list>.count(<any>); <text>.rfind(<text>, <small>); 99 | random(seed=<text> ~ '')
    """,
    "float": """
        (<float> + <int>); (<float> * <float>); (<int> / <int>); (<float> // <float>); (<float> % <float>)
        <any> | float; <float> | round(<small>); <float> | round(1, 'floor'); (<float> ** <small>)
    """,
    "text": """
        (<any> ~ <any>); (<text> + <text>); (<text> * <small>); <text>[<small>:]; <text>[::<small>]; <text>[<small>]
        <any> | string; <any> | upper; <text> | title; <text> | capitalize; <text> | trim; <text> | center(9)
        <text>.title(); <text>.swapcase(); <text>.strip(<text>); <text>.zfill(6); <text>.replace(<text>, <text>)
        <list> | join(<text>); <any> | to_json; <any> | to_nice_json; <any> | to_yaml; <any> | to_nice_yaml
        ('%5s|%r' % (<any>, <text>)); '%05d %x' | format(<int>, <int>); '%.2f %g %e' | format(<float>, <float>, <float>)
        '{:>8.3}|{:+,}|{}'.format(<float>, <int>, <text>); '{:08,d}|{:^5}|{:.0%}'.format(<int>, <text>, <float>)
        <text> | regex_replace(<pattern>, '_'); <text> | regex_search(<pattern>); <text> | regex_escape; <any> | quote
        <text> | b64encode; <text> | hash('md5'); <text> | urlencode; <text> | basename; <text> | dirname
        <text> | indent(2, true); <text> | truncate(5, leeway=0); <text> | wordwrap(4); <text> | comment
        <text> | reverse; <text> | normpath; <int> | human_readable; <int> | filesizeformat; <text> | to_uuid
    """,
    "list": """
        [<any>, <any>]; [<text>, <text>, <text>]; [<int>, <float>]; (<list> + <list>); <list>[<small>:<small>]
        <text>.split(); <text>.split(<text>); <text>.rsplit(none, 1); <text> | list; <text>.splitlines()
        <list> | sort; <list> | sort(reverse=true); <list> | unique; <list> | reverse | list; <list> | flatten
        <list> | select | list; <list> | reject('string') | list; <list> | map('string') | list; <dict> | list
        <list> | batch(2) | list; <list> | slice(2, 0) | list; <list> | zip(<list>) | list; <dict> | dictsort
        <dict> | dict2items; <dict>.values() | list; <text> | regex_findall(<pattern>); range(<small>, <small>) | list
        <small_list> | union(<small_list>); <small_list> | intersect(<small_list>); <list> | shuffle(seed=7)
        <small_list> | difference(<small_list>); <small_list> | symmetric_difference(<small_list>)
        users | selectattr('age', 'gt', <int>) | map(attribute='n') | list; <list> | product(l) | list
    """,
    "dict": """
        {<text>: <any>}; {'a': <any>, 'b': <any>}; <dict> | combine(<dict>); dict(<dict>, z=<any>)
        <dict> | combine(<dict>, recursive=true, list_merge='append'); <dict> | dict2items | items2dict
    """,
    "bool": """
        (<any> == <any>); (<any> < <any>); (<int> <= <float>); (<any> in <list>); (<text> in <text>); (not <any>)
        (<text> in <dict>); (<any> is defined); (<any> is string); (<any> is number); (<any> is sequence)
        (<any> is none); (<any> is truthy); (<text> is match(<pattern>)); (<text> is version(<text>, '<')); <any> | bool
        <text>.isdigit(); <text>.islower(); <text>.istitle(); <text>.startswith(<text>); (<int> is odd); (<list> is any)
    """,
    "any": """
        <int>; <float>; <text>; <text>; <text>; <list>; <list>; <dict>; <bool>; <text>; <list>; <int>; <dict>; <bool>
        (<any> or <any>); (<any> and <any>); (<any> if <bool> else <any>); <any> | default(<any>); <list> | first
        <any> | default(<any>, true); <bool> | ternary(<any>, <any>); <list> | max; <list> | sum; <list>[<small>]
        <dict>.get('a'); <dict>.a; <text> | from_yaml; <any> | to_json | from_json
    """,
}

STATEMENTS = [
    "{{<-> <any> <->}}",
    "{{ x | default('-') }}",
    "{%<-> if <any> <->%}<body>{%<-> endif <->%}",
    "{% if <bool> %}<body>{% elif <any> %}<body>{% else <->%}<body>{% endif %}",
    "{%<-> for x in <list> <->%}<body>{{ loop.index }}{%<-> endfor <->%}",
    "{% for x in <list> if x %}<body>{{ loop.last }}{% else %}<body>{% endfor %}",
    "{%<-> set x = <any> <->%}",
    "{% set x %}<body>{% endset %}",
    "{% with x = <any> %}<body>{% endwith %}",
    "{% macro m(x=<int>) <->%}<body>{%<-> endmacro %}{{ m() }}",
    "{% set o = <list> + [] %}{% set p = o %}{{ p.append(<int>) }}{{ o }}",
    "{% set o = {'k': []} %}{% set x = o.k %}{{ x.extend(<list>) }}{{ o }}",
    "{#<-> note <->#}",
    "{%<-> raw <->%} {{ a }} {%<-> endraw <->%}",
]
BETWEEN = ["", "", "", " ", "\n", "\n\n", "a", " b\n  ", "[", "]", ", "]

SCALARS = """
    yes No ON off y n ~ null Null 0 -0 010 0o10 0x1F 0b11 1_000 +1 09 1:30 1:60 1.5 1. .5 1e3 1.0e+3 1_0.5 -.inf
    2020-01-02 2020-1-2 2020-01-02T03:04:05Z a a:b a#b -a 1.2.3 'yes' "1" '' 'it''s' "a\\tb" é []
""".split()


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)

    def expression(self, kind: str, depth: int) -> str:
        if kind == "any" and self.random.random() < 0.95:
            depth = max(depth, 1)
        if kind not in FORMS or depth <= 0 or (kind != "any" and self.random.random() < 0.25):
            return self.random.choice(LEAVES[kind])
        forms = [form.strip() for form in re.split("[;\n]", FORMS[kind]) if form.strip()]
        form = self.random.choice(forms[:14] if kind == "any" and depth == 1 else forms)
        filled = re.sub(r"<(\w+)>", lambda hole: self.expression(hole[1], depth - 1), form)
        return f"({filled})"

    def body(self, depth: int) -> str:
        def fill(hole: re.Match[str]) -> str:
            if hole[1] == "-":
                return self.random.choice(["", "", "-"])
            return self.body(depth - 1) if hole[1] == "body" else self.expression(hole[1], 1)

        count = self.random.randint(1, 2) if depth > 0 else 0
        statements = [re.sub(r"<(\w+|-)>", fill, self.random.choice(STATEMENTS)) for _ in range(count)]
        return "".join(self.random.choice(BETWEEN) + statement for statement in [*statements, ""])

    def yaml(self, depth: int, indent: str = "") -> str:
        """A node, as it follows a colon or a dash."""
        shape = self.random.choice(["scalar", "scalar", "flow", "block", "list", "dict"][: 6 if depth else 4])
        scalars = self.random.sample(SCALARS, self.random.randint(1, 3))
        if shape == "flow":
            return f" [{', '.join(scalars)}]"
        if shape == "block":
            lines = (f"\n{indent}  {scalar}" + self.random.choice(["", "", "\n"]) for scalar in scalars)
            return f" {self.random.choice(['|', '>', '|-', '>+', ''])}{''.join(lines)}"
        if shape == "scalar":
            return f" {scalars[0]}{self.random.choice(['', '', ' # note'])}"
        labels = ("-" if shape == "list" else f"k{index}:" for index in range(len(scalars)))
        return "".join(f"\n{indent}{label}{self.yaml(depth - 1, indent + '  ')}" for label in labels)

    def case(self) -> str:
        """A template."""
        kind = self.random.random()
        if kind < 0.65:
            return f"{{{{ {self.expression('any', self.random.randint(2, 4))} }}}}"
        if kind < 0.88:
            return self.body(2)
        document = json.dumps(f"top:{self.yaml(2, '  ')}\n", ensure_ascii=False)
        written = self.random.choice(["to_json", "to_yaml", "to_nice_yaml"])
        return f"{{% set document = {document} %}}{{{{ document | from_yaml | {written} }}}}"
