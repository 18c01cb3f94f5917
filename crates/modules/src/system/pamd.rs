use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::prelude::*;
use crate::text::non_empty;

choices!(State {
    Absent = "absent", Before = "before", After = "after", ArgumentsAbsent = "args_absent",
    ArgumentsPresent = "args_present", Updated = "updated",
});
choices!(Stack {
    Account = "account", QuietAccount = "-account", Auth = "auth", QuietAuth = "-auth", Password = "password",
    QuietPassword = "-password", Session = "session", QuietSession = "-session",
});

/// Ansible puts this and the time on the second line of each file that it writes.
const STAMP: &str = "# Updated by Ansible";
const CONTROLS: [&str; 6] = ["required", "requisite", "sufficient", "optional", "include", "substack"];
/// The two halves of `[value=action]`, from pam.conf(5).
const VALUES: &str = "success open_err symbol_err service_err system_err buf_err perm_denied auth_err \
    cred_insufficient authinfo_unavail user_unknown maxtries new_authtok_reqd acct_expired session_err cred_unavail \
    cred_expired cred_err no_module_data conv_err authtok_err authtok_recover_err authtok_lock_busy \
    authtok_disable_aging try_again ignore abort authtok_expired module_unknown bad_item conv_again incomplete default";
const ACTIONS: [&str; 6] = ["ignore", "bad", "die", "ok", "done", "reset"];

/// Edits the rules of a PAM service. Arguments in brackets, and files with a line that is no rule, go to Python.
#[derive(Args)]
pub(crate) struct Pamd {
    /// The service, which is its file's name.
    name: String,
    /// The file's directory.
    #[arg(default = "/etc/pam.d")]
    path: HostPath,
    /// The type of the rules to find.
    #[arg(name = "type")]
    stack: Stack,
    /// Their control.
    control: String,
    /// Their module.
    module_path: String,
    /// Whether to alter them, remove them, alter only their arguments, or put a new rule beside each.
    #[arg(default = "updated")]
    state: State,
    /// The type of the altered or new rule.
    new_type: Option<Stack>,
    /// Its control.
    new_control: Option<String>,
    /// Its module.
    new_module_path: Option<String>,
    /// Its arguments, or those to add or remove.
    module_arguments: Option<Vec<String>>,
    /// Keep a timestamped copy of the old content.
    backup: bool,
}

#[derive(Clone, PartialEq)]
struct Rule {
    stack: String,
    control: String,
    module: String,
    arguments: Vec<String>,
}

enum Line {
    Rule(Rule),
    Include(String),
    /// A comment or an empty line.
    Remark(String),
}

fn unusual(what: &str) -> Failure {
    Failure::unsupported(format!("this PAM text: {what:?}"))
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_graphic() || matches!(character, ' ' | '\t'))
}

fn is_control(text: &str) -> bool {
    let is_pair = |(value, action): (&str, &str)| {
        let is_jump = !action.is_empty() && action.bytes().all(|byte| byte.is_ascii_digit());
        VALUES.split(' ').any(|known| known == value) && (is_jump || ACTIONS.contains(&action))
    };
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(pairs) => pairs.split(' ').all(|pair| pair.split_once('=').is_some_and(is_pair)),
        None => CONTROLS.contains(&text),
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let (stack, rest) = line.trim().split_once([' ', '\t'])?;
        let rest = rest.trim_start();
        let is_bracketed = rest.starts_with('[');
        let (control, rest) = rest.split_at(if is_bracketed { rest.find(']')? + 1 } else { rest.find([' ', '\t'])? });
        let mut words = rest.strip_prefix([' ', '\t'])?.split_whitespace().map(str::to_owned);
        let rule =
            Self { stack: stack.into(), control: control.into(), module: words.next()?, arguments: words.collect() };
        // Debian's files have footnotes such as `# [1]`.
        let is_footnote = |word: &str| {
            let number = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            !is_bracketed && number.is_some_and(|number| number.parse::<u8>().is_ok())
        };
        let is_usual = <Stack as crate::args::Arg>::CHOICES.contains(&stack)
            && is_control(control)
            && !rule.module.contains(['[', ']'])
            && rule.arguments.iter().all(|word| !word.contains(['[', ']']) || is_footnote(word));
        is_usual.then_some(rule)
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.stack, &self.control, &self.module) == (&other.stack, &other.control, &other.module)
    }

    /// New flags go before new `key=value` pairs. Within each kind Ansible's order is random, and ours is the task's.
    fn add_arguments(&mut self, wanted: &[String]) -> Result<()> {
        let key = |word: &str| word.split_once('=').map(|(key, _)| key.to_owned());
        let is_ambiguous = |words: &[String], word: &String| {
            let rivals = words.iter().filter(|other| key(other).is_some() && key(other) == key(word));
            word.matches('=').count() > 1 || rivals.count() > 1
        };
        for words in [wanted, &self.arguments] {
            words.iter().find(|word| is_ambiguous(words, word)).map_or(Ok(()), |word| Err(unusual(word)))?;
        }
        let (pairs, flags): (Vec<_>, Vec<_>) = wanted.iter().partition(|word| word.contains('='));
        for word in flags.into_iter().chain(pairs) {
            match self.arguments.iter_mut().find(|old| *old == word || key(old).is_some() && key(old) == key(word)) {
                Some(old) => old.clone_from(word),
                None => self.arguments.push(word.clone()),
            }
        }
        Ok(())
    }
}

impl Line {
    fn parse(line: &str) -> Result<Self> {
        match line {
            _ if !is_plain(line) => Err(unusual(line)),
            _ if line.trim().is_empty() || line.starts_with('#') => Ok(Self::Remark(line.into())),
            _ if line.starts_with("@include") => Ok(Self::Include(line.into())),
            _ => Rule::parse(line).map(Self::Rule).ok_or_else(|| unusual(line)),
        }
    }

    fn is_remark(&self) -> bool {
        matches!(self, Self::Remark(_))
    }

    fn is_like(&self, other: &Rule) -> bool {
        matches!(self, Self::Rule(rule) if rule.is_like(other))
    }

    fn text(&self) -> String {
        match self {
            Self::Rule(Rule { stack, control, module, arguments }) => {
                format!("{stack:<11}{control} {module} {}", arguments.join(" ")).trim_end().to_owned()
            }
            Self::Include(text) | Self::Remark(text) => text.clone(),
        }
    }
}

impl Module for Pamd {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        self.check()?;
        let path = self.path.child(&self.name);
        let mut file = TextFile::open(host, plan, &path, Encoding::Utf8)?;
        if !file.exists {
            bail!(
                "Unable to open/read PAM module file {path} with error [Errno 2] No such file or directory: '{path}'."
            );
        }
        let mut lines: Vec<Line> = file.text.lines().map(Line::parse).collect::<Result<_>>()?;
        let count = self.edit(&mut lines)?;
        host.set_all(json!({"change_count": count, "backupdest": ""}));
        if count == 0 {
            return Ok(());
        }
        file.backup_key = "backupdest";
        file.write(plan, &stamped(host, &lines)?, &Attributes::default(), &WriteOptions::backup(self.backup))
    }
}

fn stamped(host: &Host, lines: &[Line]) -> Result<String> {
    let mut lines: Vec<String> = lines.iter().map(Line::text).collect();
    match &lines[..] {
        [] => return Err(Failure::unsupported("removing the only rule of a PAM service")),
        [_] => lines.insert(0, String::new()),
        [_, second, ..] if second.starts_with(STAMP) => drop(lines.remove(1)),
        _ => {}
    }
    lines.insert(1, format!("{STAMP} - {}", host.now().strftime("%Y-%m-%dT%H:%M:%S%.6f")));
    Ok(lines.join("\n") + "\n")
}

impl Pamd {
    fn check(&self) -> Result<()> {
        let needs: &[(&str, bool)] = match self.state {
            State::Before | State::After => &[
                ("new_control", self.new_control.is_some()),
                ("new_type", self.new_type.is_some()),
                ("new_module_path", self.new_module_path.is_some()),
            ],
            State::ArgumentsAbsent | State::ArgumentsPresent => {
                &[("module_arguments", self.module_arguments.is_some())]
            }
            State::Absent | State::Updated => &[],
        };
        let missing: Vec<&str> = needs.iter().filter(|(_, given)| !given).map(|(name, _)| *name).collect();
        if !missing.is_empty() {
            bail!("state is {} but all of the following are missing: {}", self.state, missing.join(", "));
        }
        let is_usual = |text: &&String| is_plain(text) && !text.contains(['[', ']']);
        let odd_module = self.new_module_path.iter().find(|path| !is_usual(path) || path.contains([' ', '\t']));
        let odd_control = self.new_control.iter().find(|control| !is_control(control));
        let odd_argument = self.module_arguments.iter().flatten().find(|text| !is_usual(text));
        odd_module.or(odd_control).or(odd_argument).map_or(Ok(()), |text| Err(unusual(text)))
    }

    fn arguments(&self) -> Vec<String> {
        self.module_arguments.iter().flatten().flat_map(|text| text.split_whitespace()).map(str::to_owned).collect()
    }

    /// `rule`, with each part that the task gives anew.
    fn renewed(&self, rule: &Rule) -> Rule {
        Rule {
            stack: self.new_type.map_or_else(|| rule.stack.clone(), |stack| stack.to_string()),
            control: non_empty(&self.new_control).unwrap_or(&rule.control).to_owned(),
            module: non_empty(&self.new_module_path).unwrap_or(&rule.module).to_owned(),
            arguments: if self.module_arguments.is_some() { self.arguments() } else { rule.arguments.clone() },
        }
    }

    /// Returns the number of changes.
    fn edit(&self, lines: &mut Vec<Line>) -> Result<usize> {
        let (control, module) = (self.control.clone(), self.module_path.clone());
        let sought = Rule { stack: self.stack.to_string(), control, module, arguments: Vec::new() };
        let (arguments, mut count) = (self.arguments(), 0);
        match self.state {
            State::Absent => return Ok(lines.extract_if(.., |line| line.is_like(&sought)).count()),
            State::Before | State::After => return self.insert(lines, &sought),
            State::Updated | State::ArgumentsAbsent | State::ArgumentsPresent => {}
        }
        for line in lines.iter_mut().filter(|line| line.is_like(&sought)) {
            let Line::Rule(rule) = line else { continue };
            let old = rule.clone();
            match self.state {
                State::ArgumentsAbsent => rule.arguments.retain(|word| !arguments.contains(word)),
                State::ArgumentsPresent => rule.add_arguments(&arguments)?,
                _ => *rule = self.renewed(&old),
            }
            count += usize::from(*rule != old);
        }
        Ok(count)
    }

    /// Puts the new rule beside each one that is sought. As in Ansible, it takes the place of the remarks there.
    fn insert(&self, lines: &mut Vec<Line>, sought: &Rule) -> Result<usize> {
        let new = self.renewed(sought);
        if new.is_like(sought) || non_empty(&self.new_module_path).is_none() {
            return Err(Failure::unsupported("a new PAM rule that has no module of its own"));
        }
        let (mut at, mut count) = (0, 0);
        while let Some(found) = (at..lines.len()).find(|index| lines[*index].is_like(sought)) {
            let (neighbour, gap) = if self.state == State::After {
                let next = (found + 1..lines.len()).find(|index| !lines[*index].is_remark());
                (next, found + 1..next.unwrap_or(lines.len()))
            } else {
                let previous = (0..found).rfind(|index| !lines[*index].is_remark());
                (previous, previous.map_or(found, |index| index + 1)..found)
            };
            at = found + 1;
            if !neighbour.is_some_and(|index| lines[index].is_like(&new)) {
                at = gap.start + if self.state == State::After { 1 } else { 2 };
                lines.splice(gap, [Line::Rule(new.clone())]);
                count += 1;
            }
        }
        Ok(count)
    }
}
