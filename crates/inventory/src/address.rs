//! Host names with ports and ranges.

use std::net::Ipv6Addr;

use callsheet_source::{Diagnostic, Result};

/// Splits `host`, `host:22` or `[::1]:22`. `None` if it is not a valid name or address; callers then take it whole.
pub fn parse_address(text: &str) -> Option<(&str, Option<u32>)> {
    parse_with_ranges(text).filter(|(host, _)| !host.contains('['))
}

pub fn parse_with_ranges(text: &str) -> Option<(&str, Option<u32>)> {
    let with_port = text.rsplit_once(':').filter(|(_, port)| is_number(port)).and_then(|(host, port)| {
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let bare = || Some(host).filter(|host| without_ranges(host).is_some_and(|host| !host.contains(':')));
        Some((bracketed.filter(|host| is_host(host)).or_else(bare)?, Some(port.parse().ok()?)))
    });
    Some(with_port.unwrap_or((text, None))).filter(|(host, _)| is_host(host))
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The text with a `0` for each range.
fn without_ranges(text: &str) -> Option<String> {
    let mut pieces = text.split('[');
    let mut plain = pieces.next()?.to_owned();
    for piece in pieces {
        let (range, rest) = piece.split_once(']')?;
        let is_bound = |bound: &str| !bound.is_empty() && bound.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !(2..=3).contains(&range.split(':').count()) || !range.split(':').all(is_bound) {
            return None;
        }
        plain = plain + "0" + rest;
    }
    Some(plain)
}

fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        label.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
            && !(label.is_empty() || label.starts_with('-') || label.ends_with(['-', '_']))
    };
    without_ranges(text).is_some_and(|host| host.split('.').all(is_label) || host.parse::<Ipv6Addr>().is_ok())
}

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The names that `node[01:20]` stands for. `None` if they are more than `limit`.
pub fn expand_ranges(pattern: &str, limit: usize) -> Result<Option<Vec<String>>> {
    let mut pieces = pattern.split('[');
    let mut names = vec![pieces.next().unwrap_or_default().to_owned()];
    for piece in pieces {
        let problem = |why: &str| Diagnostic::new(format!("invalid host range in `{pattern}`: {why}"));
        let (range, rest) = piece.split_once(']').ok_or_else(|| problem("a `]` is missing"))?;
        let items: Vec<_> = range_items(range).map_err(problem)?.take(limit / names.len().max(1) + 1).collect();
        if names.len() * items.len() > limit {
            return Ok(None);
        }
        names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{item}{rest}"))).collect();
    }
    Ok(Some(names))
}

/// What is wrong with a range that Ansible's host lists then take as a plain name.
pub(crate) fn range_mistake(pattern: &str) -> Option<&'static str> {
    let mut ranges = pattern.split('[').skip(1).filter_map(|piece| Some(piece.split_once(']')?.0));
    let is_address = |range: &str| range.parse::<Ipv6Addr>().is_ok();
    ranges.find_map(|range| range_items(range).err().filter(|why| *why != MIXED_BOUNDS && !is_address(range)))
}

const MIXED_BOUNDS: &str = "begin and end must both be numbers, or both letters";

fn range_items(range: &str) -> Result<Box<dyn Iterator<Item = String>>, &'static str> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err("write it as [begin:end] or [begin:end:step]"),
    };
    let first = if first.is_empty() { "0" } else { first };
    let step = step.parse().ok().filter(|step| *step > 0).ok_or("the step must be a number above 0")?;
    if last.is_empty() {
        return Err("a host range must specify end value");
    }
    if let (Some(first), Some(last)) = (LETTERS.find(first), LETTERS.find(last)) {
        let letters = LETTERS.get(first..=last).filter(|_| first <= last).ok_or("it begins after its end")?;
        return Ok(Box::new(letters.chars().step_by(step).map(String::from)));
    }
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    if width > 0 && width != last.len() {
        return Err("with leading zeros, begin and end must be equally long");
    }
    let (Ok(first), Ok(last)) = (first.parse::<u64>(), last.parse::<u64>()) else {
        return Err(MIXED_BOUNDS);
    };
    Ok(Box::new((first..=last).step_by(step).map(move |number| format!("{number:0width$}"))))
}
