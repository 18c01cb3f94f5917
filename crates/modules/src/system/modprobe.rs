use std::collections::BTreeSet;

use crate::disk::{self, Attributes, WriteOptions};
use crate::host::Command;
use crate::prelude::*;
use crate::text::split_words;

choices!(Persistence { Disabled = "disabled", Absent = "absent", Present = "present" });

const LOAD_DIRECTORY: &str = "/etc/modules-load.d";
const OPTIONS_DIRECTORY: &str = "/etc/modprobe.d";

/// Keeps a kernel module loaded or unloaded. Altering what is already stored for boot goes to Python.
#[derive(Args)]
pub(crate) struct Modprobe {
    /// The module.
    name: String,
    /// Whether it should be loaded now.
    #[arg(default = "present")]
    state: Presence,
    /// Its parameters.
    #[arg(default = "")]
    params: String,
    /// Whether it should be loaded at boot; `disabled` leaves that as it is.
    #[arg(default = "disabled")]
    persistent: Persistence,
}

impl Module for Modprobe {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let known = json!({"name": self.name, "params": self.params, "state": self.state.to_string()});
        host.set_all(known.clone());
        let wanted = self.state == Presence::Present;
        if self.is_loaded() != wanted {
            let parameters = if wanted { split_words(&self.params)? } else { Vec::new() };
            let modprobe = host.tool("modprobe")?.flag("-r", !wanted).flag("--", self.name.starts_with('-'));
            let modprobe = modprobe.arg(&self.name).args(parameters);
            let run = move |command: Command| match command.run()? {
                output if output.ok() => Ok(output),
                output => Err(output.failure(&output.stderr).over(&object(known.clone()))),
            };
            let (dry_run, predict) = (modprobe.clone().arg("-n"), run.clone());
            // An `install` rule may have run something else instead.
            plan.attempt(
                host,
                || predict(dry_run).map(|_| true),
                move |writer| {
                    self.record(writer, wanted).and_then(|()| run(modprobe)).map(|_| !wanted || self.is_loaded())
                },
            )?;
        }
        if self.persistent == Persistence::Disabled {
            return Ok(());
        }
        if self.name.contains('/') {
            bail!("{} is not a module's name", self.name);
        }
        let keep = self.persistent == Persistence::Present;
        let options = self.params.split_whitespace().map(|parameter| format!("options {} {parameter}", self.name));
        self.persist(host, plan, LOAD_DIRECTORY, keep.then(|| self.name.clone()).into_iter().collect())?;
        self.persist(host, plan, OPTIONS_DIRECTORY, options.filter(|_| keep).collect())
    }
}

impl Modprobe {
    fn record(&self, writer: &Writer, loads: bool) -> Result<()> {
        writer.record_setting(&format!("the kernel module {}", self.name), || {
            let sign = format!("/sys/module/{}/initstate", self.name.replace('-', "_"));
            Ok([writer.tool("cat")?.arg(sign), writer.tool("modprobe")?.flag("-r", loads).args(["--", &self.name])])
        })
    }

    fn is_loaded(&self) -> bool {
        let release = rustix::system::uname().release().to_bytes().to_text();
        let [loaded, built_in] = ["/proc/modules", &format!("/lib/modules/{release}/modules.builtin")]
            .map(|path| disk::read_trimmed(path).unwrap_or_default().replace('-', "_"));
        let name = self.name.replace('-', "_");
        loaded.lines().any(|line| line.split(' ').next() == Some(&name))
            || built_in.lines().any(|line| line.ends_with(&format!("/{name}.ko")))
    }

    /// Writes the module's own file, unless the directory says `wanted` already.
    fn persist(&self, host: &Host, plan: &mut Plan, directory: &str, wanted: Vec<String>) -> Result<()> {
        let texts: Vec<String> = disk::names(directory)
            .iter()
            .filter_map(|name| disk::read_trimmed(format!("{directory}/{name}")))
            .collect();
        let settings =
            texts.iter().flat_map(|text| text.lines()).filter_map(|line| line.split(['#', ';']).next()).map(str::trim);
        let current: BTreeSet<&str> = settings
            .filter(|line| *line == self.name || line.starts_with(&format!("options {} ", self.name)))
            .collect();
        if current == wanted.iter().map(String::as_str).collect() {
            return Ok(());
        }
        let path = host.path(&format!("{directory}/{}.conf", self.name));
        if !current.is_empty() || path.exists() {
            fall_back!("altering what {directory} says about {}", self.name);
        }
        if !Path::new(directory).is_dir() {
            fall_back!("a host without {directory}");
        }
        let text = crate::text::encode(&(wanted.join("\n") + "\n"));
        plan.change(move |writer| {
            writer.write(&path, &text, &Attributes::default(), &WriteOptions::default()).map(drop)
        });
        Ok(())
    }
}
