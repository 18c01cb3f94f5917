use std::ops::Range;

use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::prelude::*;
use crate::text::{non_empty, python_str};

/// Keeps an option or a section of an INI file present or absent, leaving the rest as it is.
#[derive(Args)]
#[arg(exclusive = "value values")]
pub(crate) struct IniFile {
    /// The file.
    #[arg(alias = "dest")]
    path: HostPath,
    /// The section; when omitted, the part before the first one.
    section: Option<String>,
    /// Among sections of that name, the one whose `option` has this `value` or these `values`.
    section_has_values: Vec<Map>,
    /// The option; when omitted, the task is about the whole section.
    option: Option<String>,
    /// Its value.
    value: Option<String>,
    /// Its values, one line each.
    values: Vec<String>,
    /// Whether it should be there.
    #[arg(default = "present")]
    state: Presence,
    /// Remove the option's other lines.
    #[arg(default = "true")]
    exclusive: bool,
    /// Allow an option without `=` and a value.
    allow_no_value: bool,
    /// Write no spaces around `=`.
    no_extra_spaces: bool,
    /// Do not rewrite a line only for its spacing.
    ignore_spaces: bool,
    /// Take over a line on which the option is commented out.
    #[arg(default = "true")]
    modify_inactive_option: bool,
    /// Make the file if it is missing.
    #[arg(default = "true")]
    create: bool,
    /// Write through a link, instead of replacing it.
    follow: bool,
    /// Keep a timestamped copy of the old content.
    backup: bool,
    #[arg(flatten)]
    attributes: Attributes,
}

/// A line that sets an option.
struct Setting<'a> {
    active: bool,
    value: &'a str,
}

fn setting<'a>(line: &'a str, option: &str) -> Option<Setting<'a>> {
    const BLANKS: [char; 2] = [' ', '\t'];
    let read = |text: &'a str, active| {
        let rest =
            text.trim_start_matches(BLANKS).strip_prefix(option)?.trim_start_matches(BLANKS).trim_end_matches('\n');
        let value = if rest.is_empty() { rest } else { rest.strip_prefix('=')? };
        Some(Setting { active, value: value.trim_start_matches(BLANKS) })
    };
    read(line, true).or_else(|| read(line.trim_start_matches(BLANKS).strip_prefix(['#', ';'])?, false))
}

impl Module for IniFile {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let valueless = self.value.is_none() && self.values.is_empty();
        if self.state == Presence::Present && !self.allow_no_value && valueless {
            bail!("Parameter 'value(s)' must be defined if state=present and allow_no_value=False.");
        }
        let file = TextFile::open(host, plan, &self.path, Encoding::Utf8)?;
        let mut file = if self.follow { file } else { file.unfollowed() };
        if self.follow {
            file.backup_of = self.path.followed();
        }
        if !file.exists && !self.create {
            bail!("Destination {} does not exist!", self.path; "rc" => 257);
        }
        let old = crate::text::universal_newlines(file.text.trim_start_matches('\u{feff}'));
        let old = if old.is_empty() { "\n" } else { &old };
        let mut lines: Vec<String> = old.lines().map(|line| format!("{line}\n")).collect();
        // Versions of the collection disagree on whether such a comment is the option.
        let is_bare_comment = |line: &String| {
            let found = non_empty(&self.option).and_then(|option| setting(line, option));
            found.is_some_and(|found| !found.active) && !line.contains('=')
        };
        if self.state == Presence::Present && self.modify_inactive_option && lines.iter().any(is_bare_comment) {
            fall_back!("a comment that holds only the option's name");
        }
        let unedited = lines.clone();
        let message = Some(self.edit(&mut lines)).filter(|_| lines != unedited).unwrap_or("OK");
        let new = lines.concat();
        host.set("path", &self.path);
        if new == old {
            host.set_all(json!({"msg": "OK", "diff": file.diff(host, &file.text)}));
            let path = if self.follow { self.path.followed() } else { self.path.clone() };
            return self.attributes.converge(host, plan, &path).map(drop);
        }
        host.set_all(json!({"msg": message, "diff": file.diff(host, &new)}));
        if self.backup && !file.exists && !host.check_mode() {
            host.set("backup_file", "");
        }
        file.write(plan, &new, &self.attributes, &WriteOptions::backup(self.backup))
    }
}

impl IniFile {
    fn wanted(&self) -> Vec<&str> {
        let mut values: Vec<&str> = Vec::new();
        for value in self.value.iter().chain(&self.values) {
            if !values.contains(&value.as_str()) {
                values.push(value);
            }
        }
        values
    }

    /// Each condition of `section_has_values`, as an option and its values.
    fn conditions(&self) -> Vec<(String, Vec<String>)> {
        let texts = |value: Option<&Json>| match value {
            None | Some(Json::Null) => Vec::new(),
            Some(Json::Array(items)) => items.iter().map(python_str).collect(),
            Some(single) => vec![python_str(single)],
        };
        let condition = |keys: &Map| {
            (texts(keys.get("option")).concat(), [texts(keys.get("value")), texts(keys.get("values"))].concat())
        };
        self.section_has_values.iter().map(condition).collect()
    }

    fn line(&self, option: &str, value: Option<&str>) -> String {
        let equals = if self.no_extra_spaces { "=" } else { " = " };
        value.map_or_else(|| format!("{option}\n"), |value| format!("{option}{equals}{value}\n"))
    }

    /// The section's lines, its heading included.
    fn locate(&self, lines: &[String]) -> Option<Range<usize>> {
        let end = |from: usize| (from..lines.len()).find(|index| lines[*index].starts_with('[')).unwrap_or(lines.len());
        let Some(name) = non_empty(&self.section) else { return Some(0..end(0)) };
        let heads = |line: &str| {
            line.strip_prefix('[')?.trim_start().strip_prefix(name.trim())?.trim_start().strip_prefix(']').map(drop)
        };
        let meets = |range: &Range<usize>| {
            self.conditions().iter().all(|(option, values)| {
                let mut settings = lines[range.clone()].iter().filter_map(|line| setting(line, option));
                settings.any(|found| values.is_empty() || values.iter().any(|value| value == found.value))
            })
        };
        (0..lines.len()).filter(|index| heads(&lines[*index]).is_some()).map(|index| index..end(index + 1)).find(meets)
    }

    /// Returns the message that describes the edit, if it turns out to be one.
    fn edit(&self, lines: &mut Vec<String>) -> &'static str {
        let Some(range) = self.locate(lines) else {
            return if self.state == Presence::Present { self.add_section(lines) } else { "OK" };
        };
        let mut section = lines[range.clone()].to_vec();
        let message = match (self.state, non_empty(&self.option)) {
            (Presence::Present, Some(option)) => self.set(&mut section, option),
            (Presence::Present, None) => "OK",
            (Presence::Absent, Some(option)) => {
                let unwanted =
                    |found: Setting| found.active && (self.exclusive || self.wanted().contains(&found.value));
                section.retain(|line| !setting(line, option).is_some_and(unwanted));
                "option changed"
            }
            (Presence::Absent, None) => {
                section.clear();
                "section removed"
            }
        };
        lines.splice(range, section);
        message
    }

    fn add_section(&self, lines: &mut Vec<String>) -> &'static str {
        lines.push(format!("[{}]\n", self.section.as_deref().unwrap_or_default()));
        let (option, mut values) =
            (non_empty(&self.option), self.wanted().into_iter().map(str::to_owned).collect::<Vec<_>>());
        for (other, required) in self.conditions() {
            if Some(&*other) == option {
                values
                    .extend(required.into_iter().filter(|value| !self.exclusive && !self.wanted().contains(&&**value)));
            } else if required.is_empty() && self.allow_no_value {
                lines.push(self.line(&other, None));
            } else {
                lines.extend(required.iter().map(|value| self.line(&other, Some(value))));
            }
        }
        let Some(option) = option else { return "only section added" };
        lines.extend(values.iter().map(|value| self.line(option, Some(value))));
        lines.extend(values.is_empty().then(|| self.line(option, None)));
        "section and option added"
    }

    fn set(&self, section: &mut Vec<String>, option: &str) -> &'static str {
        let usable =
            |line: &String| setting(line, option).is_some_and(|found| found.active || self.modify_inactive_option);
        let mut spare: Vec<usize> = (0..section.len()).filter(|index| usable(&section[*index])).collect();
        let wanted = self.wanted();
        let mut missing: Vec<Option<&str>> =
            if wanted.is_empty() { vec![None] } else { wanted.into_iter().map(Some).collect() };
        // Lines that have a wanted value keep it.
        spare.retain(|index| {
            let Some(found) = setting(&section[*index], option) else { return true };
            let Some(at) = missing.iter().position(|value| value.is_none_or(|value| value == found.value)) else {
                return true;
            };
            let value = missing.remove(at);
            if !(self.ignore_spaces && found.active && found.value == value.unwrap_or_default()) {
                section[*index] = self.line(option, value.filter(|value| !(value.is_empty() && self.allow_no_value)));
            }
            false
        });
        if self.exclusive && !self.allow_no_value {
            let reused = spare.len().min(missing.len());
            for (index, value) in spare.drain(..reused).zip(missing.drain(..reused)) {
                section[index] = self.line(option, value);
            }
            for index in spare.into_iter().rev() {
                section.remove(index);
            }
        }
        let is_content = |line: &String| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']);
        let end = section.iter().rposition(is_content).map_or(0, |index| index + 1);
        section.splice(end..end, missing.iter().map(|value| self.line(option, *value)));
        if missing.is_empty() { "option changed" } else { "option added" }
    }
}
