use crate::args::boolean;
use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::host::Command;
use crate::prelude::*;

/// Keeps a kernel parameter in a file, and in the running kernel.
#[derive(Args)]
pub(crate) struct Sysctl {
    /// The parameter.
    #[arg(alias = "key")]
    name: String,
    /// Its value.
    #[arg(alias = "val")]
    value: Option<String>,
    /// Whether the file should have it.
    #[arg(default = "present")]
    state: Presence,
    /// The file.
    #[arg(default = "/etc/sysctl.conf")]
    sysctl_file: HostPath,
    /// Load the file if it changed, or if the kernel has another value.
    #[arg(default = "true")]
    reload: bool,
    /// Set this one value in the kernel if it differs.
    sysctl_set: bool,
    /// Pass over parameters that the kernel does not have.
    ignoreerrors: bool,
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';']))?;
    Some((name.trim(), value.trim()))
}

impl Module for Sysctl {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let (name, value) = (self.name.trim(), self.wanted()?);
        if name.is_empty() {
            bail!("name cannot be blank");
        }
        let file = TextFile::open(host, plan, &self.sysctl_file, Encoding::Utf8)?.in_existing_directory()?;
        let stored = file.text.lines().filter_map(setting).rfind(|(known, _)| *known == name).map(|(_, value)| value);
        let sysctl = || Ok(host.tool("sysctl")?.flag("-e", self.ignoreerrors));
        let mut stale = false;
        if let Some(value) = value.filter(|_| self.sysctl_set || (self.reload && stored == value)) {
            let live = host.tool("sysctl")?.args(["-e", "-n", name]).run()?;
            stale = !live.ok() || !live.stdout.split_whitespace().eq(value.split_whitespace());
            if self.sysctl_set && !live.ok() {
                fall_back!("setting {name}, which can't be read");
            }
            if stale && self.sysctl_set {
                let line = format!("{name}={value}");
                tell_kernel(plan, sysctl()?.args(["-w", &line]), line, format!("setting {name} failed"));
            }
        }
        if stored != value {
            let new = rewritten(&file.text, name, value);
            if host.wants_diff() {
                host.set("diff", file.plain_diff(&new));
            }
            file.write(plan, &new, &Attributes::default(), &WriteOptions::default())?;
        }
        if self.reload && (stale || stored != value) {
            let (load, lines) = (sysctl()?.arg("-p").arg(&self.sysctl_file), rewritten(&file.text, name, value));
            tell_kernel(plan, load, lines, "Failed to reload sysctl".into());
        }
        Ok(())
    }
}

impl Sysctl {
    fn wanted(&self) -> Result<Option<&str>> {
        if self.state == Presence::Absent {
            return Ok(None);
        }
        match needed(&self.value, "state is present", "value")?.trim() {
            "" => bail!("value cannot be blank"),
            value => Ok(Some(
                boolean(&value.into())
                    .filter(|_| !value.contains('.'))
                    .map_or(value, |flag| if flag { "1" } else { "0" }),
            )),
        }
    }
}

/// As sysctl.conf(5) has it: if the first separator is a dot, dots and slashes change places.
fn kernel_path(name: &str) -> String {
    let name = name.trim_start_matches('-');
    let has_dots = name.find(['.', '/']).is_some_and(|at| name[at..].starts_with('.'));
    let swapped = name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/");
    format!("/proc/sys/{}", if has_dots { &swapped } else { name })
}

/// Records the values that `lines` will change in the kernel.
fn record(writer: &Writer, lines: &str) -> Result<()> {
    let settings = || lines.lines().filter_map(setting);
    for (pattern, _) in settings().filter(|(name, _)| name.contains(['*', '?', '['])) {
        writer.record_irreversible(&format!("sysctl {pattern}"), "it is a pattern")?;
    }
    writer.record_sysctls(settings().filter_map(|(name, value)| {
        let (path, live) = (kernel_path(name), fs::read_to_string(kernel_path(name)).ok()?);
        (!live.split_whitespace().eq(value.split_whitespace())).then_some(path)
    }))
}

/// `command` gives the kernel the settings in `lines`.
fn tell_kernel<'a>(plan: &mut Plan<'a>, command: Command<'a>, lines: String, error_message: String) {
    plan.require_slot();
    plan.change(move |writer| {
        record(writer, &lines)?;
        let output = command.run()?;
        // Some versions report these and still exit with zero.
        let refused =
            ["\": Invalid argument", "\": Read-only file system"].iter().any(|sign| output.stderr.contains(sign));
        if refused || !output.ok() {
            bail!("{error_message}: {}{}", output.stdout, output.stderr);
        }
        Ok(())
    });
}

/// As Ansible writes the file: no spaces around `=`, and each parameter once, with its last value.
fn rewritten(text: &str, name: &str, value: Option<&str>) -> String {
    let last = |key| text.lines().filter_map(setting).rfind(|(known, _)| *known == key).map(|(_, value)| value);
    let (mut new, mut seen) = (String::new(), Vec::new());
    let added = format!("{name}=");
    for line in text.lines().chain([&*added]) {
        match setting(line) {
            None => new.extend([line.trim(), "\n"]),
            Some((key, _)) if seen.contains(&key) => {}
            Some((key, _)) => {
                seen.push(key);
                new.extend(if key == name { value } else { last(key) }.map(|value| format!("{key}={value}\n")));
            }
        }
    }
    new
}
