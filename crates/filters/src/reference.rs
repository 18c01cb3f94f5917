//! Writes the page that lists the native filters and tests.

use std::fs;
use std::path::Path;

use super::{BUILTIN, GENERAL, Kind, TABLES, UTILS};

fn page() -> String {
    let mut page = "# Native filters and tests\n\n\
        These need no Python. Any other runs [in your own ansible-core](../concepts/python.md). This page is generated.\n"
        .to_owned();
    for (kind, title) in [(Kind::Filter, "Filters"), (Kind::Test, "Tests")] {
        page += &format!("\n## {title}\n");
        for collections in [BUILTIN, GENERAL, UTILS] {
            let tables = TABLES.iter().filter(|(of, owners, _)| *of == kind && *owners == collections);
            let names = tables.flat_map(|(_, _, table)| *table).flat_map(|builtin| builtin.names);
            let mut names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
            names.sort();
            if !names.is_empty() {
                let lines: Vec<_> = names.chunks(6).map(|line| line.join(", ")).collect();
                page += &format!("\n### {}\n\n{}\n", collections[0], lines.join(",\n"));
            }
        }
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/filters.md");
    if std::env::var_os("CALLSHEET_UPDATE").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page(), "run this test with CALLSHEET_UPDATE=1");
}
