n: 5
fl: 1.5
s: abc
nothing: null
l: [1, 2]
d: {a: 1}
day: 2020-01-02
un: !unsafe u
expr: 1 == 2
js: '{"a": 1}'
users: [{n: bo, age: 30, t: {g: X}}, {n: Al, age: 4, t: {g: y}}, {n: cy, age: 30, t: {g: x}, admin: true}]
broken: "{{ missing }}"
partly: {good: 1, bad: "{{ missing }}"}
selfish: {a: 1, b: "{{ selfish.a }}"}
alias: "{{ partly }}"
err: "{{ 1 / 0 }}"
om: "{{ [1, omit] }}"
tup: "{{ (1, 2) }}"
rng: "{{ range(2) }}"
und: "{{ [1, missing] }}"
nl: "{{ n }}\n"
nn: "{{ none }}\n"
lottery: "{{ (2 ** 62) | random }}"
