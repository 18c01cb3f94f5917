use std::fs::Metadata;
use std::io::{BufRead, BufReader};

use callsheet_regex::fnmatch;

use crate::disk::{Algorithm, Encoding, apply_mode};
use crate::pattern::Pattern;
use crate::prelude::*;

choices!(Kind { Any = "any", Directory = "directory", File = "file", Link = "link" });
choices!(Stamp { Access = "atime", Change = "ctime", Modification = "mtime" });

/// Lists the files that meet some conditions.
#[derive(Args)]
pub(crate) struct Find {
    /// The directories to search.
    #[arg(required, alias = "name path")]
    paths: Vec<HostPath>,
    /// Shell patterns, of which a name must match one.
    #[arg(alias = "pattern")]
    patterns: Vec<String>,
    /// Shell patterns, of which a name must match none.
    #[arg(alias = "exclude")]
    excludes: Vec<String>,
    /// Read those as regular expressions instead.
    use_regex: bool,
    /// What to list.
    #[arg(default = "file")]
    file_type: Kind,
    /// List names that start with a dot.
    hidden: bool,
    /// Search the directories below too.
    recurse: bool,
    /// How many levels to search.
    depth: Option<i64>,
    /// Descend through links to directories.
    follow: bool,
    /// At least this old (`2d`), or at most if negative.
    age: Option<String>,
    /// The time that `age` looks at.
    #[arg(default = "mtime")]
    age_stamp: Stamp,
    /// At least this large (`10m`), or at most if negative.
    size: Option<String>,
    /// The permissions to look for.
    #[arg(empty_is_unset)]
    mode: Option<Json>,
    /// Require exactly `mode`, not just one of its bits.
    #[arg(default = "true")]
    exact_mode: bool,
    /// A regular expression that must match at the start of a line.
    contains: Option<String>,
    /// Search for `contains` anywhere in the whole text.
    read_whole_file: bool,
    /// The files' encoding. UTF-8 and Latin-1 are native.
    encoding: Encoding,
    /// Give each file's `checksum`.
    get_checksum: bool,
    /// How to compute it.
    #[arg(default = "sha1", alias = "checksum checksum_algo")]
    checksum_algorithm: Algorithm,
    /// Stop after this many matches.
    limit: Option<i64>,
}

struct Search<'a> {
    args: &'a Find,
    host: &'a Host<'a>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<u32>,
    files: Vec<Json>,
    skipped: Map,
    /// The last file below the current path that was not text.
    undecodable: Option<HostPath>,
    examined: usize,
}

/// A number with an optional unit, such as `-2w`.
fn amount(text: &Option<String>, name: &str, units: &[(char, i64)]) -> Result<Option<i64>> {
    let parse = |text: &str| {
        let unit = units.iter().find_map(|(letter, factor)| Some((text.strip_suffix(*letter)?, *factor)));
        let (number, factor) = unit.unwrap_or((text, 1));
        number.parse::<i64>().ok()?.checked_mul(factor)
    };
    let refuse = |text: &str| Failure::new(format!("failed to process {name}")).with(name, text);
    text.as_deref().map(|text| parse(&text.to_lowercase()).ok_or_else(|| refuse(text))).transpose()
}

fn within(value: f64, bound: Option<i64>) -> bool {
    bound.is_none_or(|bound| if bound >= 0 { value >= bound as f64 } else { value <= -(bound as f64) })
}

impl Module for Find {
    const ONLY_READS: bool = true;
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        if let Some(limit) = self.limit.filter(|limit| *limit <= 0) {
            bail!("limit cannot be {limit} (use None for unlimited)");
        }
        if self.mode.as_ref().is_some_and(|mode| !mode.is_string()) {
            bail!("argument 'mode' is not a string and conversion is not allowed");
        }
        let mut search = Search {
            args: self,
            host,
            age: amount(&self.age, "age", &[('s', 1), ('m', 60), ('h', 3600), ('d', 86400), ('w', 604_800)])?,
            size: amount(
                &self.size,
                "size",
                &[('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)],
            )?,
            mode: self.mode.as_ref().map(|mode| apply_mode(mode, 0, false)).transpose()?,
            files: Vec::new(),
            skipped: Map::new(),
            undecodable: None,
            examined: 0,
        };
        for path in &self.paths {
            if path.is_dir() {
                search.directory(path, 1)?;
                if let Some(file) = search.undecodable.take() {
                    search.skip(
                        path,
                        format!("Failed to read the file {file} due to an encoding error. current encoding: utf-8"),
                    );
                }
            } else {
                search.skip(path, format!("'{path}' is not a directory"));
            }
        }
        let message = match () {
            () if !search.skipped.is_empty() => "Not all paths examined, check warnings for details",
            () if search.is_full() => "Limit of matches reached",
            () => "All paths examined",
        };
        host.set_all(json!({"msg": message, "matched": search.files.len(), "examined": search.examined}));
        host.set("files", search.files);
        host.set("skipped_paths", search.skipped);
        Ok(())
    }

    fn unsupported(args: &Map) -> Option<String> {
        Encoding::unsupported(args)
    }
}

impl Search<'_> {
    fn is_full(&self) -> bool {
        self.args.limit.is_some_and(|limit| self.files.len() as i64 >= limit)
    }

    fn skip(&mut self, path: &HostPath, why: String) {
        self.host.warn(format!("Skipped '{path}' path due to this access issue: {why}\n"));
        self.skipped.insert(path.to_string(), why.into());
    }

    fn directory(&mut self, directory: &HostPath, depth: i64) -> Result<()> {
        self.host.check_cancelled()?;
        let entries = match fs::read_dir(directory) {
            Ok(entries) => entries.flatten(),
            Err(error) => {
                self.skip(directory, format!("{}: '{directory}'", crate::failure::reason(&error)));
                return Ok(());
            }
        };
        let described = entries.filter_map(|entry| Some((directory.child(entry.file_name()), entry.metadata().ok()?)));
        let is_directory =
            |(path, found): &(HostPath, Metadata)| found.is_dir() || (found.is_symlink() && path.is_dir());
        let (directories, files): (Vec<_>, Vec<_>) = described.partition(is_directory);
        self.examined += directories.len() + files.len();
        if self.args.depth.is_some_and(|deepest| deepest != 0 && depth > deepest) {
            return Ok(());
        }
        for (path, found) in files.iter().chain(&directories) {
            if !self.is_full() && self.accepts(path, found)? {
                self.list(path, found);
            }
        }
        for (path, found) in directories.iter().filter(|_| self.args.recurse) {
            if !self.is_full() && (found.is_dir() || self.args.follow) {
                self.directory(path, depth + 1)?;
            }
        }
        Ok(())
    }

    fn accepts(&mut self, path: &HostPath, found: &Metadata) -> Result<bool> {
        let (args, name) = (self.args, path.file_name().unwrap_or_default().to_text());
        let right_kind = match args.file_type {
            Kind::Any => true,
            Kind::Directory => found.is_dir(),
            Kind::File => found.is_file(),
            Kind::Link => found.is_symlink(),
        };
        let stamp = match args.age_stamp {
            Stamp::Access => super::stat::seconds(found.atime(), found.atime_nsec()),
            Stamp::Change => super::stat::seconds(found.ctime(), found.ctime_nsec()),
            Stamp::Modification => super::stat::seconds(found.mtime(), found.mtime_nsec()),
        };
        let bits = found.mode() & 0o7777;
        Ok(right_kind
            && (args.hidden || !name.starts_with('.'))
            && (args.patterns.is_empty() || self.named(&args.patterns, &name)?)
            && !self.named(&args.excludes, &name)?
            && within(jiff::Timestamp::now().as_duration().as_secs_f64() - stamp, self.age)
            && (!found.is_file() || within(found.len() as f64, self.size))
            && self.mode.is_none_or(|mode| if args.exact_mode { bits == mode } else { bits & mode != 0 })
            && (args.file_type != Kind::File || self.has_content(path)?))
    }

    fn named(&self, patterns: &[String], name: &str) -> Result<bool> {
        for pattern in patterns {
            let fits =
                if self.args.use_regex { Pattern::new(pattern)?.matches_start(name)? } else { fnmatch(pattern, name) };
            if fits {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_content(&mut self, path: &HostPath) -> Result<bool> {
        let Some(contains) = &self.args.contains else { return Ok(true) };
        let found = self.holds(path, &Pattern::new(contains)?)?;
        if found.is_none() {
            self.undecodable = Some(path.clone());
        }
        Ok(found == Some(true))
    }

    /// `None` for a file that is not text. Python decodes a block at a time, so bad bytes after a match may count.
    fn holds(&self, path: &Path, pattern: &Pattern) -> Result<Option<bool>> {
        let encoding = self.args.encoding;
        let is_binary = |bytes: &[u8]| {
            encoding == Encoding::Utf8 && str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some())
        };
        let text = |bytes: &[u8]| (!is_binary(bytes)).then(|| encoding.decode(bytes).replace("\r\n", "\n"));
        if self.args.read_whole_file {
            return text(&fs::read(path).unwrap_or_default())
                .map(|text| Ok(pattern.search(&text)?.is_some()))
                .transpose();
        }
        let Ok(file) = fs::File::open(path) else { return Ok(Some(false)) };
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        if reader.fill_buf().is_ok_and(is_binary) {
            return Ok(None);
        }
        while reader.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            let Some(line) = text(&std::mem::take(&mut line)) else { return Ok(None) };
            if pattern.matches_start(&line)? {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }

    fn list(&mut self, path: &HostPath, found: &Metadata) {
        let mut keys = object(json!({"path": path, "pw_name": "", "gr_name": ""}));
        keys.extend(super::stat::describe(self.host, found));
        if self.host.rules.reports_disk_usage {
            keys.extend(object(json!({"blocks": found.blocks(), "disk_usage_bytes": found.blocks() * 512})));
        }
        if self.args.get_checksum && found.is_file() {
            keys.insert("checksum".into(), self.args.checksum_algorithm.of_file(path).ok().into());
        }
        self.files.push(keys.into());
    }
}
