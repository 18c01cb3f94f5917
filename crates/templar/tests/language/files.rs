use callsheet_templar::TemplateOptions;

use crate::{DIALECTS, scope};

#[test]
fn templates_use_one_another() {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("base", "<{% block a %}base{% endblock %}|{{ self.a() }}|{% block b %}{{ title }}{% endblock %}>"),
        ("middle", "{% extends 'base' %}{% block a %}{{ super() }}+middle{% endblock %}"),
        (
            "lib",
            "{% set n = 1 %}{% macro who() %}{{ user | d('nobody') }}{% endmacro %}{% macro add(l) %}{{ l.append(n) }}{% endmacro %}",
        ),
        ("row", "{{ i }}{{ user }}\n"),
    ] {
        std::fs::write(dir.path().join(name), text).unwrap();
    }
    let options = TemplateOptions { dirs: vec![dir.path().into()], ..TemplateOptions::default() };
    for (template, expected) in [
        (
            "{% extends 'middle' %}x{% set title = 'T' %}{% block a %}{{ super() }}+last{% endblock %}",
            "<base+middle+last|base+middle+last|T>",
        ),
        (
            "{% import 'lib' as lib %}{% from 'lib' import who with context %}{{ lib.n }} {{ lib.who() }} {{ who() }}",
            "1 nobody me",
        ),
        ("{% from 'lib' import add %}{% set l = [] %}{{ add(l) }}{{ l }}", "[1]"),
        (
            "{% for i in [1, 2] %}{% include ['absent', 'row'] %}{% endfor %}{% include 'absent' ignore missing %}\n",
            "1me2me\n",
        ),
        ("#jinja2: lstrip_blocks: True\r\n  {% if true %}\r\n{{ 'a\\tb' }}\r\n  {% endif %}\r\n", "a\tb\n"),
        ("#jinja2:line_statement_prefix:'%'\n% for i in [1, 2]\n{{ i }}\n% endfor\n", "1\n2\n"),
        ("{{ [1] }}", "[1]"),
    ] {
        for dialect in DIALECTS {
            let rendered = scope(dialect, "user: me").render_template(&template.into(), &options).unwrap();
            assert_eq!(rendered.as_str(), Some(expected), "{template}");
        }
    }
}
