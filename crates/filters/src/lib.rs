//! Jinja's and Ansible's filters and tests. To add one, write a function and give it a line in its file's table.

mod community;
pub mod crypt;
mod dicts;
mod digests;
mod general;
mod html;
mod lists;
mod net;
mod numbers;
mod paths;
mod patterns;
mod predicates;
mod pretty;
mod query;
pub mod random;
#[cfg(test)]
mod reference;
mod rules;
mod selecting;
mod serial;
mod sets;
mod text;
mod time;
mod urls;
mod versions;
mod wrap;

use std::sync::LazyLock;

use callsheet_jinja::Kind;
use callsheet_jinja::call::Builtin;
pub use time::now;

const BUILTIN: &[&str] = &["ansible.builtin", "ansible.legacy"];
const GENERAL: &[&str] = &["community.general"];
const UTILS: &[&str] = &["ansible.utils", "ansible.netcommon"];

/// Each table, with the collections that it belongs to.
const TABLES: &[(Kind, &[&str], &[Builtin])] = &[
    (Kind::Filter, BUILTIN, crypt::FILTERS),
    (Kind::Filter, BUILTIN, dicts::FILTERS),
    (Kind::Filter, BUILTIN, digests::FILTERS),
    (Kind::Filter, BUILTIN, general::FILTERS),
    (Kind::Filter, BUILTIN, html::FILTERS),
    (Kind::Filter, BUILTIN, lists::FILTERS),
    (Kind::Filter, BUILTIN, numbers::FILTERS),
    (Kind::Filter, BUILTIN, paths::FILTERS),
    (Kind::Filter, BUILTIN, patterns::FILTERS),
    (Kind::Filter, BUILTIN, pretty::FILTERS),
    (Kind::Filter, BUILTIN, random::FILTERS),
    (Kind::Filter, BUILTIN, selecting::FILTERS),
    (Kind::Filter, BUILTIN, serial::FILTERS),
    (Kind::Filter, BUILTIN, sets::FILTERS),
    (Kind::Filter, BUILTIN, text::FILTERS),
    (Kind::Filter, BUILTIN, time::FILTERS),
    (Kind::Filter, BUILTIN, urls::FILTERS),
    (Kind::Filter, BUILTIN, wrap::FILTERS),
    (Kind::Filter, GENERAL, community::FILTERS),
    (Kind::Filter, UTILS, net::FILTERS),
    (Kind::Test, BUILTIN, paths::TESTS),
    (Kind::Test, BUILTIN, patterns::TESTS),
    (Kind::Test, BUILTIN, predicates::TESTS),
    (Kind::Test, BUILTIN, urls::TESTS),
    (Kind::Test, BUILTIN, versions::TESTS),
    (Kind::Test, UTILS, net::TESTS),
];

/// The filters, and the tests.
static BY_NAME: LazyLock<[foldhash::HashMap<&str, Entry>; 2]> = LazyLock::new(|| {
    let mut all: [foldhash::HashMap<_, _>; 2] = Default::default();
    for (kind, collections, table) in TABLES {
        all[*kind as usize]
            .extend(table.iter().flat_map(|it| it.names.iter().map(move |name| (*name, (*collections, it)))));
    }
    all
});

type Entry = (&'static [&'static str], &'static Builtin);

/// By its short name or its full one.
pub fn find(kind: Kind, name: &str) -> Option<&'static Builtin> {
    let known = &BY_NAME[kind as usize];
    known.get(name).map(|(_, builtin)| *builtin).or_else(|| {
        let (collection, short) = name.rsplit_once('.')?;
        known.get(short).filter(|(collections, _)| collections.contains(&collection)).map(|(_, builtin)| *builtin)
    })
}

/// Every name that `find` knows, short and full, in order.
pub fn names(kind: Kind) -> Vec<String> {
    let spellings = |(name, (collections, _)): (&&'static str, &Entry)| {
        let name = *name;
        collections.iter().map(move |collection| format!("{collection}.{name}")).chain([name.to_owned()])
    };
    let mut names: Vec<_> = BY_NAME[kind as usize].iter().flat_map(spellings).collect();
    names.sort();
    names
}
