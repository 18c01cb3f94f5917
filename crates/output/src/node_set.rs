//! Many host names in a few characters, as cluster tools write them: `c[001-998],login1`.

use std::collections::BTreeMap;

/// Names that differ only in their last number are folded.
pub fn node_set(hosts: &[impl AsRef<str>]) -> String {
    let mut families: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for host in hosts.iter().map(AsRef::as_ref) {
        let end = host.rfind(|c: char| c.is_ascii_digit()).map_or(host.len(), |last| last + 1);
        let start = host[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        families.entry((&host[..start], &host[end..])).or_default().push(&host[start..end]);
    }
    let mut sets = Vec::new();
    for ((before, after), mut numbers) in families {
        numbers.sort_by_key(|number| (number.len(), *number));
        numbers.dedup();
        sets.extend(numbers.extract_if(.., |number| number.is_empty()).map(|_| before.to_owned()));
        let follows = |a: &&str, b: &&str| {
            a.parse::<u64>().is_ok_and(|number| format!("{:0width$}", number.wrapping_add(1), width = a.len()) == *b)
        };
        let runs: Vec<_> = numbers
            .chunk_by(follows)
            .map(|run| if let [first, .., last] = run { format!("{first}-{last}") } else { run.concat() })
            .collect();
        match numbers.len() {
            0 => {}
            1 => sets.push(format!("{before}{}{after}", runs[0])),
            _ => sets.push(format!("{before}[{}]{after}", runs.join(","))),
        }
    }
    sets.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fold_by_their_last_number() {
        let hosts = ["c002", "c001", "c003", "c010", "c", "n9", "n10", "r1n1.x", "r1n2.x", "login", "10.0.0.7"];
        assert_eq!(node_set(&hosts), "10.0.0.7,c,c[001-003,010],login,n[9-10],r1n[1-2].x");
    }
}
