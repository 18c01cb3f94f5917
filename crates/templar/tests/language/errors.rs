use callsheet_templar::ErrorKind;
use callsheet_value::{Dialect, Str, Trust, Value, dict};

use crate::{DIALECTS, scope, trusted, with_large_stack};

#[test]
fn an_undefined_name_is_placed_traced_and_guessed_at() {
    for dialect in DIALECTS {
        let scope = scope(dialect, "http_port: 80\nlisten: |\n  all\n  *:{{ http_prot }}\nline: 'x {{ listen }}'");
        let error = scope.render(&trusted("{{ line }}")).unwrap_err();
        assert!(error.is_undefined());
        let error = error.into_diagnostic();
        assert_eq!(error.message, "'http_prot' is undefined");
        assert_eq!(error.span.map(|span| (span.line, span.column)), Some((4, 8)));
        assert_eq!(error.notes, ["needed by `listen`", "needed by `line`"]);
        assert_eq!(error.hint.as_deref(), Some("did you mean `http_port` (vars.yml:1)?"));
    }
}

#[test]
fn modern_says_how_to_get_classic() {
    let error = scope(Dialect::Modern, "word: hello").condition(&trusted("word")).unwrap_err();
    assert!(error.diagnostic().hint.as_ref().unwrap().contains("--dialect classic"));
}

#[test]
fn runaway_templates_stop() {
    with_large_stack(|| {
        let nested = format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000));
        let chained = format!("{{{{ 1{} }}}}", " + 1".repeat(50_000));
        for (template, kind) in [
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", ErrorKind::Limit),
            ("{{ range(10 ** 12) | list }}", ErrorKind::Limit),
            ("{{ 'a' * 10 ** 12 }}", ErrorKind::Limit),
            ("{{ 9 ** (9 ** 9) }}", ErrorKind::Limit),
            ("{% set l = [] %}{{ l.append(l) }}{{ l }}", ErrorKind::Limit),
            (
                "{% set n = namespace(v=[]) %}{% for _ in range(999) %}{% set n.v = [n.v] %}{% endfor %}",
                ErrorKind::Limit,
            ),
            ("{{ ping | default(1) }}", ErrorKind::Other),
            (&nested, ErrorKind::Syntax),
            (&chained, ErrorKind::Syntax),
        ] {
            for dialect in DIALECTS {
                let result = scope(dialect, "{ping: '{{ pong }}', pong: '{{ ping }}'}").render(&trusted(template));
                assert_eq!(result.unwrap_err().kind(), kind, "{template:.70}");
            }
        }
    });
}

#[test]
fn text_from_a_host_never_becomes_a_template() {
    for dialect in DIALECTS {
        let scope = scope(dialect, "a: 1").with(dict! { "out" => Str::new("{{ 6 * 7 }}", Trust::Unsafe, None) });
        for template in ["{{ out }}", "{{ out ~ '' }}", "{{ [out | b64encode | b64decode] }}", "{{ vars.out | trim }}"]
        {
            let stored = scope.render(&trusted(template)).unwrap();
            let again = scope.with(dict! { "fact" => stored }).render(&trusted("{{ fact }}")).unwrap();
            assert!(again.to_text().contains("{{ 6 * 7 }}"), "{template}");
        }
        assert!(scope.condition(&trusted("{{ out[2:-2] ~ '== 42' }}")).is_err());
    }
}

#[test]
fn a_container_without_templates_is_not_copied() {
    let table = dict! { "a" => Value::list([trusted("text")]) };
    for dialect in DIALECTS {
        let scope = scope(dialect, "a: 1").with(dict! { "table" => table.clone() });
        for value in [table.clone().into(), trusted("{{ table }}")] {
            assert!(scope.render(&value).unwrap().as_dict().unwrap().is_same(&table));
        }
    }
}

#[test]
fn a_checker_learns_what_a_template_uses() {
    let text = "{% set a = b | upper %}{% for c in range(d) if c is odd %}{{ a ~ c ~ loop.index ~ e.f }}{% endfor %}";
    let uses = scope(Dialect::Modern, "a: 1").templar().template_uses(&text.into()).unwrap();
    assert_eq!(
        format!("{:?} {:?} {:?}", uses.variables, uses.filters, uses.tests),
        r#"["b", "d", "e"] ["upper"] ["odd"]"#
    );
}
