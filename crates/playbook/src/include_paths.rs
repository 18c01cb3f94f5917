//! Where `include_tasks` and `import_tasks` look for their file, in Ansible's order.

use std::path::{Path, PathBuf};

use callsheet_search::{absolute, expand_home, looks_like_role};

use crate::Context;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inclusion {
    /// In a role, `tasks/` comes before the directory of the including file.
    Include,
    /// The other way round.
    Import,
}

/// The first file of that name, or else the first place where it was looked for.
pub(crate) fn find(name: &str, context: &Context, how: Inclusion) -> PathBuf {
    let name = expand_home(name);
    // Ansible tidies each path before it looks, so `link/..` is the directory that holds the link.
    let candidates = || directories(context, how).map(|directory| absolute(directory.join(&name)));
    candidates().find(|path| path.exists()).or_else(|| candidates().next()).unwrap_or_default()
}

/// Made one at a time, since a file that includes itself has as many as it has had turns.
fn directories(context: &Context, how: Inclusion) -> Box<dyn Iterator<Item = PathBuf> + '_> {
    let base = &context.play.dir;
    // For each include that led here, from the nearest: its directory as written, with those of the nearer ones below.
    let parents = context.include_dirs.iter().rev().scan(PathBuf::new(), |below, directory| {
        *below = if below.is_absolute() { directory.clone() } else { directory.join(&*below) };
        Some(below.clone())
    });
    let Some(role) = &context.role else {
        let is_role = !context.include_dirs.is_empty() && looks_like_role(base);
        let near = move |parent: PathBuf| around(base, &parent, is_role, base);
        return Box::new(parents.flat_map(near).chain([base.clone()]));
    };
    let part = Path::new(if context.handlers { "handlers" } else { "tasks" });
    let role = &role.definition.path;
    let (in_role, inner) = (around(role, part, true, base), role.join(part));
    let beside = parents.flat_map(move |parent| around(&inner.join(parent), part, true, base));
    match how {
        Inclusion::Include => Box::new(in_role.into_iter().chain(beside)),
        Inclusion::Import => Box::new(beside.chain(in_role)),
    }
}

/// The places that are tried for a file which is customarily in `directory/subdirectory`.
fn around(directory: &Path, subdirectory: &Path, is_role: bool, base: &Path) -> Vec<PathBuf> {
    let mut places = vec![directory.join(subdirectory)];
    if is_role {
        places.push(directory.join("tasks"));
    }
    places.extend([absolute(subdirectory), directory.to_owned(), base.join(subdirectory), base.to_owned()]);
    places
}
