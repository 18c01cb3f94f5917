//! The `mode` option: a number, octal text, or symbols as `chmod` takes them.

use crate::prelude::*;
use crate::text::python_str;

/// Read from `/proc`, since asking the kernel means setting it for every thread.
pub(crate) fn umask() -> u32 {
    let status = super::read_trimmed("/proc/self/status").unwrap_or_default();
    let listed = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    listed.or_else(observed_umask).unwrap_or(0o022)
}

/// Linux before 4.7 does not list it, but a new file shows it.
fn observed_umask() -> Option<u32> {
    use std::os::unix::fs::PermissionsExt;
    let probe = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o777)).tempfile().ok()?;
    Some(!probe.as_file().metadata().ok()?.mode() & 0o777)
}

/// The permission bits that `mode` gives to something that has `current`.
pub(crate) fn apply_mode(mode: &Json, current: u32, is_directory: bool) -> Result<u32> {
    let text = python_str(mode);
    let number = mode.as_u64().or_else(|| u64::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok());
    match number {
        Some(bits @ 0..=0o7777) => Ok(bits as u32),
        Some(_) => bail!("Invalid mode supplied, only permission info is allowed"; "details" => text),
        None => text.split(',').try_fold(current & 0o7777, |bits, clause| {
            apply_clause(clause, bits, is_directory).ok_or_else(|| {
                Failure::new("mode must be in octal or symbolic form")
                    .with("details", format!("bad symbolic permission for mode: {clause}"))
            })
        }),
    }
}

fn apply_clause(clause: &str, mut bits: u32, is_directory: bool) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (who, actions) = clause.split_at(clause.find(OPERATORS).unwrap_or(clause.len()));
    let class = |letter| "ugo".find(letter).map(|index| [0o4700, 0o2070, 0o1007][index]);
    let scope = match who {
        "" | "a" => 0o7777,
        _ => who.chars().try_fold(0, |scope, letter| Some(scope | class(letter)?))?,
    };
    let masked = if who.is_empty() { umask() } else { 0 };
    for (operator, letters) in actions.matches(OPERATORS).zip(actions.split(OPERATORS).skip(1)) {
        let mut named = 0;
        for letter in letters.chars() {
            named |= match letter {
                'r' => 0o444,
                'w' => 0o222,
                'x' => 0o111,
                'X' => 0o111 * u32::from(is_directory || bits & 0o111 != 0),
                's' => 0o6000,
                't' => 0o1000,
                'u' => (bits >> 6 & 7) * 0o111,
                'g' => (bits >> 3 & 7) * 0o111,
                'o' => (bits & 7) * 0o111,
                _ => return None,
            };
        }
        named &= scope & !masked;
        bits = match operator {
            "+" => bits | named,
            "-" => bits & !named,
            _ => bits & !scope | named,
        };
    }
    Some(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes() {
        for (mode, current, wanted) in [
            (json!(644), 0, Some(0o1204)),
            (json!("644"), 0, Some(0o644)),
            (json!("u=rwx,g+w,o-r"), 0o644, Some(0o760)),
            (json!("g=u,o="), 0o644, Some(0o660)),
            (json!("a+X"), 0o644, Some(0o644)),
            (json!("a=rX"), 0o744, Some(0o555)),
            (json!("a=rwx,g+s,+t"), 0, Some(0o3777)),
            (json!("u=rw-w+x"), 0o4000, Some(0o500)),
            (json!(""), 0o640, Some(0o640)),
            (json!("u+q"), 0, None),
            (json!("0648"), 0, None),
            (json!("17777"), 0, None),
        ] {
            assert_eq!(apply_mode(&mode, current, false).ok(), wanted, "{mode}");
        }
    }
}
