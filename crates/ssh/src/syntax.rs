//! The syntax of `ssh_config`, and of ssh's command line. An error is a reason to leave the host to OpenSSH.

use std::collections::HashMap;
use std::sync::Arc;

use crate::keywords::{self, Support};
use crate::pattern;

pub struct Line {
    /// As the user spelled it.
    pub written: String,
    pub keyword: String,
    pub support: Support,
    pub values: Vec<String>,
}

impl Line {
    pub fn new(written: &str, values: Vec<String>) -> Arc<Self> {
        let (keyword, support) = keywords::look_up(written);
        Arc::new(Self { written: written.to_owned(), keyword, support, values })
    }

    /// `None` for a blank line or a comment.
    fn parse(text: &str) -> Result<Option<Arc<Self>>, String> {
        let text = text.trim_ascii();
        if text.is_empty() || text.starts_with('#') {
            return Ok(None);
        }
        let (written, rest) = text.split_at(text.find([' ', '\t', '=']).unwrap_or(text.len()));
        let rest = rest.trim_ascii_start();
        let values = words(rest.strip_prefix('=').unwrap_or(rest));
        let is_valid = written.bytes().all(|byte| byte.is_ascii_alphanumeric());
        match values.filter(|values| is_valid && !values.is_empty()) {
            Some(values) => Ok(Some(Self::new(written, values))),
            None => Err("an option is malformed".into()),
        }
    }
}

/// `None` if a quote is left open.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut letters) = (Vec::new(), text.chars().peekable());
    loop {
        while letters.next_if(|letter| matches!(letter, ' ' | '\t')).is_some() {}
        if matches!(letters.peek(), None | Some('#')) {
            return Some(words);
        }
        let (mut word, mut quote) = (String::new(), None);
        while let Some(letter) = letters.next() {
            match (letter, quote) {
                ('\\', _) => {
                    let is_escaped = |next: &char| matches!(next, '\'' | '"' | '\\') || *next == ' ' && quote.is_none();
                    word.push(letters.next_if(is_escaped).unwrap_or('\\'));
                }
                (' ' | '\t', None) => break,
                ('\'' | '"', None) => quote = Some(letter),
                (_, Some(open)) if open == letter => quote = None,
                _ => word.push(letter),
            }
        }
        if quote.is_some() {
            return None;
        }
        words.push(word);
    }
}

#[derive(Default)]
pub struct Block {
    /// Its `Host` or `Match` line. The start of a file has none.
    pub head: Option<Arc<Line>>,
    pub lines: Vec<Arc<Line>>,
}

/// Indexed, so that a file with a block for each host costs each login only its own.
#[derive(Default)]
pub struct File {
    blocks: Vec<Block>,
    by_name: HashMap<String, Vec<usize>>,
    general: Vec<usize>,
    pub unknown: Vec<Arc<Line>>,
}

impl File {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut file = Self { blocks: vec![Block::default()], general: vec![0], ..Self::default() };
        for (number, text) in text.lines().enumerate() {
            let Some(line) = Line::parse(text).map_err(|why| format!("{why} on line {}", number + 1))? else {
                continue;
            };
            let next = file.blocks.len();
            match line.keyword.as_str() {
                "host" if line.values.iter().all(|name| pattern::is_literal(name)) => {
                    line.values.iter().for_each(|name| file.by_name.entry(name.clone()).or_default().push(next));
                }
                "host" | "match" => file.general.push(next),
                keyword => {
                    if line.support == Support::Unknown && keyword != "include" {
                        file.unknown.push(line.clone());
                    }
                    file.blocks[next - 1].lines.push(line);
                    continue;
                }
            }
            file.blocks.push(Block { head: Some(line), lines: Vec::new() });
        }
        Ok(file)
    }

    /// In order, the blocks that may apply to a host.
    pub fn candidates(&self, host: &str) -> impl Iterator<Item = &Block> {
        let mut numbers = [&self.general[..], self.by_name.get(host).map_or(&[], Vec::as_slice)].concat();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| &self.blocks[number])
    }
}

#[derive(Default)]
pub struct CommandLine {
    /// `-F`.
    pub file: Option<String>,
    /// Of two for one keyword, the first wins.
    pub lines: Vec<Arc<Line>>,
}

impl CommandLine {
    pub fn parse(arguments: &[String]) -> Result<Self, String> {
        let (mut parsed, mut arguments) = (Self::default(), arguments.iter());
        while let Some(argument) = arguments.next() {
            let flags = argument.strip_prefix('-').filter(|flags| !flags.is_empty());
            let mut flags = flags.ok_or("an argument for ssh is not an option")?.chars();
            while let Some(flag) = flags.next() {
                if !"FJSceilmop".contains(flag) {
                    parsed.switch(flag)?;
                    continue;
                }
                let value = Some(flags.as_str()).filter(|rest| !rest.is_empty());
                let value = value.or_else(|| arguments.next().map(String::as_str));
                parsed.option(flag, value.ok_or_else(|| format!("-{flag} has no value"))?)?;
                break;
            }
        }
        Ok(parsed)
    }

    fn switch(&mut self, flag: char) -> Result<(), String> {
        match flag {
            '4' => self.set_first("AddressFamily", "inet"),
            '6' => self.set_first("AddressFamily", "inet6"),
            'a' => self.set_first("ForwardAgent", "no"),
            'x' => self.set_first("ForwardX11", "no"),
            '2' | 'C' | 'M' | 'T' | 'k' | 'q' | 't' | 'v' => {}
            _ => return Err(format!("ssh is given -{}", flag.escape_default())),
        }
        Ok(())
    }

    fn option(&mut self, flag: char, value: &str) -> Result<(), String> {
        match flag {
            'F' => self.file = Some(value.to_owned()),
            'J' if self.lines.iter().any(|line| ["proxyjump", "proxycommand"].contains(&&*line.keyword)) => {
                return Err("-J follows another proxy".into());
            }
            'J' => self.add("ProxyJump", value),
            'S' => self.set_first("ControlPath", value),
            'c' => self.set_first("Ciphers", value),
            'm' => self.set_first("MACs", value),
            // ssh drops a missing one, and so may try its usual keys.
            'i' if !value.starts_with('~') && !std::path::Path::new(value).exists() => {}
            'i' => self.add("IdentityFile", value),
            'l' => self.add("User", value),
            'p' => self.add("Port", value),
            'o' => self.lines.extend(Line::parse(value)?),
            _ => {}
        }
        Ok(())
    }

    pub fn add(&mut self, keyword: &str, value: &str) {
        self.lines.push(Line::new(keyword, vec![value.to_owned()]));
    }

    fn set_first(&mut self, keyword: &str, value: &str) {
        self.lines.insert(0, Line::new(keyword, vec![value.to_owned()]));
    }
}
