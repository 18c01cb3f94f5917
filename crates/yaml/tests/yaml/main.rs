mod generated;

use std::sync::Arc;

use callsheet_value::{Dialect, Trust, Value};
use callsheet_vault::{self as vault, Key, Keyring};
use callsheet_yaml::{DumpOptions, Loader, dump, load_all, load_str};

/// `token: hush-4471`, as ansible-vault wrote it under the password `open-sesame`.
const VAULT: &str = "$ANSIBLE_VAULT;1.1;AES256
35336434363038653531303865303037643738633966326134393835623833363834633432373036
3161383634356338306330326338323239663432616564660a626666613466313035373136346530
37393533363564376466666633383165393634366262663261663565666133326631623834663536
6330376632306337370a356330303763346263313566663462613961636330633534633433323334
31363136323362366461376534303065346162663235643330616330626664333261
";

fn load(text: &str) -> Value {
    load_str(text, None, Trust::Trusted).unwrap()
}

fn loader(password: &str) -> Loader {
    let mut keyring = Keyring::new();
    keyring.add(Key::new("default", password).unwrap());
    Loader::new(Arc::new(keyring), Dialect::Classic)
}

fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.as_dict().unwrap().get(name).unwrap()
}

#[test]
fn texts_read_as_python_would_show_them() {
    for (text, shown) in [
        ("[yes, No, ON, y, tRue, 'yes', ~, None]", "[True, False, True, 'y', 'tRue', 'yes', None, 'None']"),
        ("[0644, 0o644, 089, 0x1F, 0b101, 1_000, +7, -0]", "[420, '0o644', '089', 31, 5, 1000, 7, 0]"),
        ("[1:30, 80:80, 1:30.5, 12345678901234567890]", "[90, '80:80', 90.5, 12345678901234567890]"),
        ("[1., .5, -.5, 1e3, 1.0e3, 1.0e+3, -.Inf, 1.2.3]", "[1.0, 0.5, '-.5', '1e3', '1.0e3', 1000.0, -inf, '1.2.3']"),
        ("[!!str 010, !!int '7', !!float 1, !!binary aGk=]", "['010', 7, 1.0, b'hi']"),
        ("[2024-03-01, 2024-3-1]", "[datetime.date(2024, 3, 1), '2024-3-1']"),
        ("{\"a\": 1e3,\t\"b\": \"\\ud83d\\ude00\"}", "{'a': 1000.0, 'b': '😀'}"),
        ("- &x {a: 1, b: 1}\n- {c: 0, <<: [{a: 2}, *x], b: 3}", "[{'a': 1, 'b': 1}, {'a': 2, 'b': 3, 'c': 0}]"),
        ("a: 1\n\t\nb: 2\n---\n", "{'a': 1, 'b': 2}"),
        ("# nothing", "None"),
    ] {
        assert_eq!(load(text).repr(), shown, "{text}");
    }
    assert_eq!(load_all("1\n---\n2", None, Trust::Plain).unwrap().len(), 2);
}

#[test]
fn mistakes_are_explained_at_their_line() {
    let bomb: String = (0..10).map(|n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(10))).collect();
    for (text, line, words) in [
        ("a: 1\nb: {{ c }}/d", 2, "needs quotes"),
        ("a: 1\nb: {{ c }}", 2, "needs quotes"),
        ("a:\n\tb: 1", 2, "no tabs"),
        ("a:\u{a0}1\nb: 2", 2, "non-breaking"),
        ("```yaml\na: 1\n```", 1, "Markdown"),
        ("a: *nosuch", 1, "undefined alias"),
        ("a: 1\n---\nb: 2", 2, "single document"),
        ("a: 2024-02-31", 1, "not a valid date"),
        (&"[".repeat(10_000), 1, "CALLSHEET_MAX_YAML_DEPTH"),
        (&format!("a0: &a0 x\n{bomb}"), 8, "CALLSHEET_MAX_YAML_ALIASES"),
    ] {
        let attempt = || loader("x").load_text("file", text).unwrap_err();
        let error = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, attempt).unwrap().join().unwrap()
        });
        assert!(format!("{error:?}").contains(words), "{error:?}");
        assert_eq!(error.span.unwrap().line, line, "{error:?}");
    }
}

#[test]
fn text_knows_its_place_and_trust() {
    let loader = loader("x");
    let value = loader.load_text("file", "a: &a x\nb: !unsafe [*a, y]\nm: 52:54:00:12:34:56\nm: 1").unwrap();
    let span = field(&value, "a").span().unwrap();
    assert_eq!((span.line, span.column, field(&value, "a").as_text().unwrap().trust()), (1, 4, Trust::Trusted));
    assert!(field(&value, "b").as_list().unwrap().iter().all(|item| item.as_text().unwrap().trust() == Trust::Unsafe));
    let warnings: Vec<_> = loader.take_warnings().iter().map(|warning| warning.span.unwrap().line).collect();
    assert_eq!(warnings, [3, 4]);
    assert_eq!(field(&loader.load_text("file", "{\n \"a\": \"x\"}").unwrap(), "a").span().unwrap().line, 2);
}

#[test]
fn values_are_written_as_pyyaml_writes_them() {
    let value = load("{b: [1, 1.0e+20, '1', '', null], a: {x: \"l\\nm\", d: 2024-03-01}}");
    assert_eq!(
        dump(&value, &DumpOptions::default()).unwrap(),
        "a: {d: 2024-03-01, x: 'l\n\n    m'}\nb: [1, 1.0e+20, '1', '', null]\n"
    );
    let blocks = DumpOptions { flow_style: Some(false), indent: 4, literal_blocks: true, ..DumpOptions::default() };
    assert_eq!(dump(field(&value, "a"), &blocks).unwrap(), "d: 2024-03-01\nx: |-\n    l\n    m\n");
}

#[test]
fn a_vault_opens_however_it_was_saved_and_its_values_are_secret() {
    let dir = tempfile::tempdir().unwrap();
    for (name, saved) in
        [("plain", VAULT.to_owned()), ("marked", format!("\u{feff}\n {}\n\n", VAULT.replace('\n', " \r\n")))]
    {
        let (path, loader) = (dir.path().join(name), loader("open-sesame"));
        std::fs::write(&path, saved).unwrap();
        let token = field(&loader.load(&path).unwrap(), "token").as_text().unwrap().clone();
        assert!(token.is_secret() && token.span().unwrap().line_text().is_none());
        assert_eq!(loader.keyring().secrets_after(0), ["hush-4471".into()]);
    }
}

#[test]
fn an_inline_value_needs_its_password_only_when_used() {
    let text = format!("a: !vault |\n  {}", VAULT.replace('\n', "\n  "));
    let open = |password| match field(&loader(password).load_text("file", &text).unwrap(), "a") {
        Value::Vaulted(vaulted) => (vaulted.open)(),
        other => panic!("{other:?}"),
    };
    assert_eq!(open("open-sesame").unwrap().as_str(), "token: hush-4471");
    assert!(open("wrong").unwrap_err().message.contains("Decryption failed"));
}

#[test]
fn the_same_salt_gives_ansibles_bytes_and_altered_bytes_are_refused() {
    let salt = hex::decode(&hex::decode(VAULT.lines().skip(1).collect::<String>()).unwrap()[..64]).unwrap();
    assert_eq!(vault::encrypt(b"token: hush-4471", b"open-sesame", None, Some(&salt)).unwrap(), VAULT);
    assert!(vault::decrypt(VAULT.replace("333261\n", "333262\n").as_bytes(), b"open-sesame").is_err());
    assert!(vault::decrypt(&VAULT.as_bytes()[..99], b"open-sesame").unwrap_err().message.contains("damaged"));
}
