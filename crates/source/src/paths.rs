//! `~` and `$NAME` in a path that a user wrote, as Python reads them.

use std::ffi::OsString;
use std::path::PathBuf;

use callsheet_bytes::to_path;

/// `~` and `~user` at the start of a path. `own_home` stands in for this process's. An unknown user stays as written.
pub fn expand_home(path: &str, own_home: Option<&str>) -> PathBuf {
    let Some(after) = path.strip_prefix('~') else { return to_path(path) };
    let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
    let home = if user.is_empty() { own_home.map(PathBuf::from).or_else(std::env::home_dir) } else { home_of(user) };
    let Some(home) = home else { return to_path(path) };
    let mut whole = OsString::from(home.components().as_path());
    whole.push(to_path(if whole == "/" { rest.trim_start_matches('/') } else { rest }));
    whole.into()
}

fn home_of(user: &str) -> Option<PathBuf> {
    let entry = std::process::Command::new("getent").args(["passwd", "--", user]).output().ok()?.stdout;
    callsheet_bytes::decode(&entry).split(':').nth(5).map(to_path)
}

/// `$NAME` and `${NAME}`. One that has no value stays as written.
pub fn expand_variables<T: AsRef<str>>(text: &str, value_of: impl Fn(&str) -> Option<T>) -> String {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            || piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|inner| inner.split_once('}')).unwrap_or_else(bare);
        expanded.extend(value_of(name).as_ref().map_or(["$", piece], |value| [value.as_ref(), rest]));
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_and_variables() {
        for (path, home, expected) in [
            ("~", "/home/a/", "/home/a"),
            ("~/x/", "/home/a", "/home/a/x/"),
            ("~/x", "/", "/x"),
            ("~no-such-user/x", "/home/a", "~no-such-user/x"),
            ("x/~", "/home/a", "x/~"),
        ] {
            assert_eq!(expand_home(path, Some(home)).as_os_str(), expected);
        }
        assert_eq!(expand_variables("$A/${A}b/$Ab/$", |name| (name == "A").then_some("1")), "1/1b/$Ab/$");
    }
}
