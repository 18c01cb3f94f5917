//! The `password` lookup: a random password, kept in a file so that later runs find the same one.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use callsheet_search::{absolute, expand_home};
use callsheet_templar::{Error, Scope};
use callsheet_value::{Str, Trust, Value, dict};

use super::Query;
use crate::actions::Args;

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const DIGITS: &str = "0123456789";

#[derive(Clone, Default, PartialEq)]
struct Stored {
    password: String,
    salt: Option<String>,
    ident: Option<String>,
}

pub(super) fn password(query: Query<'_>) -> Result<Vec<Value>, Error> {
    query.texts().map(|term| one(&query, &term)).collect()
}

fn one(query: &Query<'_>, term: &str) -> Result<Value, Error> {
    let (name, mut options) = query.split(term, "length encrypt chars ident seed")?;
    options.0.retain(|name, value| name.as_str() != Some("encrypt") || value.is_truthy());
    let base = query.scope.variable("playbook_dir")?.map(|dir| dir.to_text()).unwrap_or_default();
    let path = absolute(Path::new(&base).join(expand_home(&name)));
    // A password that is stored nowhere must come out the same in a resumed run.
    let repeatable = (name == "/dev/null").then_some(query.scope);
    let complete = |mut stored: Stored| {
        if stored.password.is_empty() {
            let length = options.number("length")?.unwrap_or(20.0) as usize;
            stored.password = generated(&alphabet(&options), length, options.get("seed"), repeatable)?;
        }
        if let Some(scheme) = options.text("encrypt") {
            let size = if scheme.contains("bcrypt") {
                22
            } else if scheme.starts_with("md5") {
                8
            } else {
                16
            };
            stored.salt = Some(stored.salt.map_or_else(
                || generated(&[LOWER, &LOWER.to_uppercase(), DIGITS, "./"].concat(), size, None, repeatable),
                Ok,
            )?);
            stored.ident = stored.ident.or(options.text("ident"));
        }
        Ok(stored)
    };
    let stored = if path == Path::new("/dev/null") { complete(Stored::default())? } else { kept(&path, complete)? };
    query.engine.conceal(&stored.password);
    let Some(scheme) = options.get("encrypt") else { return Ok(stored.password.into()) };
    let given =
        dict! { "password" => stored.password, "scheme" => scheme, "salt" => stored.salt, "ident" => stored.ident };
    query.scope.with(given).evaluate(&Str::new(
        "password | ansible.builtin.password_hash(scheme, salt=salt, ident=ident)",
        Trust::Trusted,
        None,
    ))
}

/// Reads, completes and writes the file under a lock, so that all hosts and runs get one password.
fn kept(path: &Path, complete: impl FnOnce(Stored) -> Result<Stored, Error>) -> Result<Stored, Error> {
    let failed = |error: io::Error| {
        Error::lookup(format!("could not keep a password in {}: {}", path.display(), callsheet_source::reason(&error)))
    };
    path.parent().map_or(Ok(()), |dir| DirBuilder::new().recursive(true).mode(0o700).create(dir)).map_err(failed)?;
    let writable = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    let mut file = writable.or_else(|error| std::fs::File::open(path).map_err(|_| error)).map_err(failed)?;
    let mut bytes = Vec::new();
    file.lock().and_then(|()| file.read_to_end(&mut bytes)).map_err(failed)?;
    let text = callsheet_source::decode(bytes);
    let cut = |text: &str, mark| {
        text.rsplit_once(mark)
            .map_or((text.to_owned(), None), |(rest, value)| (rest.to_owned(), Some(value.to_owned())))
    };
    let (rest, ident) = cut(text.trim_end(), " ident=");
    let (password, salt) = cut(&rest, " salt=");
    let before = Stored { password, salt, ident };
    let after = complete(before.clone())?;
    if after != before {
        let field =
            |mark: &str, value: &Option<String>| value.as_ref().map(|value| [mark, value].concat()).unwrap_or_default();
        let line = format!("{}{}{}\n", after.password, field(" salt=", &after.salt), field(" ident=", &after.ident));
        file.rewind().and_then(|()| file.write_all(line.as_bytes())).map_err(failed)?;
    }
    Ok(after)
}

fn alphabet(options: &Args) -> String {
    let sets = match options.get("chars") {
        None => vec!["ascii_letters".into(), "digits".into(), ".,:-_".into()],
        Some(Value::Str(text)) => {
            text.contains(",,").then(|| ",".to_owned()).into_iter().chain(options.texts("chars")).collect()
        }
        Some(_) => options.texts("chars"),
    };
    let punctuation = || ('!'..='~').filter(char::is_ascii_punctuation).collect::<String>();
    let letters = || [LOWER, &LOWER.to_uppercase()].concat();
    let characters = |set: String| match set.as_str() {
        "ascii_letters" => letters(),
        "ascii_lowercase" => LOWER.into(),
        "ascii_uppercase" => LOWER.to_uppercase(),
        "digits" => DIGITS.into(),
        "hexdigits" => [DIGITS, "abcdefABCDEF"].concat(),
        "octdigits" => DIGITS[..8].into(),
        "punctuation" => punctuation(),
        "printable" => [DIGITS, &letters(), &punctuation(), " \t\n\r\x0b\x0c"].concat(),
        "whitespace" => " \t\n\r\x0b\x0c".into(),
        _ => set,
    };
    sets.into_iter().map(characters).collect::<String>().replace(['"', '\''], "")
}

fn generated(alphabet: &str, length: usize, seed: Option<&Value>, repeatable: Option<&Scope>) -> Result<String, Error> {
    let alphabet: Vec<char> = alphabet.chars().collect();
    if alphabet.is_empty() || length > 1 << 20 {
        return Err(Error::lookup("a password needs some characters to choose from, and a sensible length"));
    }
    if let Some(seed) = seed {
        let mut random = callsheet_filters::random::Random::seeded(seed)?;
        return Ok((0..length).map(|_| alphabet[random.index(alphabet.len())]).collect());
    }
    // 64 bits for each character leave no bias worth the name.
    let fresh = || getrandom::u64().map_err(|error| Error::lookup(format!("no randomness: {error}")));
    let pick =
        |_| Ok(alphabet[(repeatable.map_or_else(fresh, super::random_number)? % alphabet.len() as u64) as usize]);
    (0..length).map(pick).collect()
}
