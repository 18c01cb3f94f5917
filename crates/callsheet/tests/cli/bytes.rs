//! Any bytes, from any source, through any steps, reach any sink unchanged.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::{peers, printed};

const TRIALS: usize = 60;

/// What trips a careless conversion. The last is the UTF-8 form of one of our own escapes.
const PIECES: &[&[u8]] = &[
    b"\xff",
    b"\x80",
    b"\xc3",
    b"\xc3\xa9",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"\xed\xa0\x80",
    b"\xef\xbf\xbd",
    b"\\",
    b"'",
    b"\"",
    b"\\udcff",
    b" ",
    b"\t",
    b"$x",
    b"\xf0\x9f\x98\x80",
    b"\xf4\x8f\xbf\xbf",
];

/// Each is given the name of a file that holds the bytes. A task, if there is one, registers `got`.
fn source(chance: &mut Rng, file: &str) -> (Option<Json>, String) {
    match chance.u8(..7) {
        0 => (None, format!("lookup('file', '{file}')")),
        1 => (None, format!("lookup('unvault', '{file}.vault')")),
        2 => (None, format!("lookup('pipe', 'cat {file}')")),
        3 => (None, format!("(lookup('file', '{file}.base64') | b64decode)")),
        4 => (None, format!("inline_{file}")),
        5 => (Some(json!({"slurp": {"src": file}, "register": "got"})), "(got.content | b64decode)".into()),
        _ => (Some(json!({"command": format!("cat {file}"), "register": "got"})), "got.stdout".into()),
    }
}

fn step(chance: &mut Rng, value: &str) -> String {
    let steps = [
        "(@ | b64encode | b64decode)",
        "(@ | to_json | from_json)",
        "([@] | first)",
        "(('x' ~ @)[1:])",
        "(@ | regex_replace('^<', '<'))",
        "('%s' % @)",
        "(@ | vault('key') | unvault('key'))",
        "(@.encode('utf-8', 'surrogateescape').decode('utf-8', 'surrogateescape'))",
        "(@ | same)",
    ];
    steps[chance.usize(..steps.len())].replace('@', value)
}

fn sink(chance: &mut Rng, out: &str, value: &str) -> Json {
    match chance.u8(..7) {
        0 => json!({"copy": {"dest": out, "content": value}}),
        1 => json!({"template": {"dest": out, "src": "value.j2"}, "vars": {"value": value}}),
        2 => json!({"command": {"argv": ["sh", "-c", format!("printf %s \"$0\" >{out}"), value]}}),
        3 => json!({"shell": format!("printf %s \"$VALUE\" >{out}"), "environment": {"VALUE": value}}),
        4 => json!({"shell": {"cmd": format!("cat >{out}"), "stdin": value, "stdin_add_newline": false}}),
        5 => json!({"raw": format!("printf %s {{{{ value | quote }}}} >{out}"), "vars": {"value": value}}),
        _ => json!({"copy": {"dest": out, "content": "{{ item }}"}, "loop": [value]}),
    }
}

#[test]
fn bytes_survive_every_path() {
    for (seed, dialect) in [(1, "classic"), (2, "modern")] {
        let mut chance = Rng::with_seed(seed);
        let (mut files, mut first, mut second) = (String::new(), Vec::new(), Vec::new());
        for trial in 0..TRIALS {
            let mut bytes = b"<".to_vec();
            (0..chance.usize(1..8)).for_each(|_| bytes.extend(PIECES[chance.usize(..PIECES.len())]));
            bytes.extend([chance.u8(128..), b'>']);
            let octal: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
            files += &format!("printf '{octal}' >in{trial}\n");

            let (task, mut value) = source(&mut chance, &format!("in{trial}"));
            if value.contains("unvault") {
                files += &format!("cs vault encrypt --output in{trial}.vault in{trial}\n");
            } else if value.starts_with("inline") {
                files += &format!(
                    "cs vault encrypt_string --stdin-name {value} <in{trial} >>inline.yml; echo >>inline.yml\n"
                );
            }
            files += &format!("base64 <in{trial} >in{trial}.base64\n");
            first.extend(task);
            for _ in 0..chance.usize(..3) {
                value = step(&mut chance, &value);
            }
            let (out, value) = (format!("./out{trial}"), format!("{{{{ {value} }}}}"));
            if chance.u8(..3) == 0 {
                // To another run, by way of the fact cache.
                first.push(json!({"set_fact": {format!("kept{trial}"): value, "cacheable": true}}));
                second.push(sink(&mut chance, &out, &format!("{{{{ ansible_facts.kept{trial} }}}}")));
            } else {
                first.push(sink(&mut chance, &out, &value));
            }
        }
        let play =
            |tasks| json!([{"hosts": "all", "gather_facts": false, "vars_files": ["inline.yml"], "tasks": tasks}]);
        let (first, second, peers) = (play(first), play(second), peers());
        let script = format!(
            r#"export ANSIBLE_VAULT_PASSWORD_FILE=one ANSIBLE_CACHE_PLUGIN=jsonfile ANSIBLE_CACHE_PLUGIN_CONNECTION=cache
export CALLSHEET_PYTHON={peers}/{dialect}/bin/python CALLSHEET_DIALECT={dialect}
mkdir filter_plugins; printf '{{{{ value }}}}' >value.j2
printf 'class FilterModule:\n    def filters(self):\n        return dict(same=lambda text: text[:])\n' >filter_plugins/same.py
{{ {files} }} 2>said
cat >first.yml <<'END'
{first}
END
cat >second.yml <<'END'
{second}
END
for playbook in first.yml second.yml; do cs playbook -c local -i a, $playbook >said 2>&1; done
for trial in $(seq 0 {last}); do cmp -s in$trial out$trial || echo "$trial $(od -An -tx1 in$trial out$trial)"; done"#,
            last = TRIALS - 1
        );
        assert_eq!(printed(&script), "", "{dialect}\n{first}\n{second}");
    }
}

#[test]
fn omit_inside_text_fails_its_task_in_classic_and_leaves_a_list() {
    let script = r#"export CALLSHEET_DIALECT=classic; echo 'a={{ x | default(omit) }}' >t.j2
        play a, '{command: {argv: [touch, listed, "{{ omit }}"]}}, {command: "touch a{{ omit }}", ignore_errors: true},
            {template: {src: t.j2, dest: ./made}, ignore_errors: true},
            {shell: "env >seen", environment: "{{ dict(A=omit) }}"},
            {shell: "env >>seen", environment: {B: "b{{ omit }}"}, ignore_errors: true}'
        grep -o 'ignored=[0-9]*' said; ls listed; ls | grep -c -e omit -e made || true; grep -c omit_ seen || true"#;
    assert_eq!(printed(script), "ignored=3\nlisted\n0\n0\n");
}
