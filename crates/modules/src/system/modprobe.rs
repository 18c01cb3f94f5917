use crate::disk::{self, Attributes, Encoding, TextFile, WriteOptions};
use crate::prelude::*;
use crate::text::split_words;

choices!(Persistence { Disabled = "disabled", Absent = "absent", Present = "present" });

const LOAD_DIRECTORY: &str = "/etc/modules-load.d";
const OPTIONS_DIRECTORY: &str = "/etc/modprobe.d";

/// Keeps a kernel module loaded or unloaded.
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
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let known = json!({"name": self.name, "params": self.params, "state": self.state.to_string()});
        host.set_all(known.clone());
        let wanted = self.state == Presence::Present;
        if self.is_loaded() != wanted {
            let parameters = if wanted { split_words(&self.params)? } else { Vec::new() };
            let modprobe = host.tool("modprobe")?.flag("-r", !wanted).flag("--", self.name.starts_with('-'));
            let modprobe = modprobe.arg(&self.name).args(parameters);
            plan.change(move |_| modprobe.succeed().map(drop).map_err(|failure| failure.over(&object(known))));
        }
        if self.persistent == Persistence::Disabled {
            return Ok(());
        }
        if self.name.contains('/') {
            bail!("{} is not a module's name", self.name);
        }
        let keep = self.persistent == Persistence::Present;
        let options = self.params.split_whitespace().map(|parameter| format!("options {} {parameter}", self.name));
        self.persist(host, plan, LOAD_DIRECTORY, keep.then(|| self.name.clone()).into_iter().collect());
        self.persist(host, plan, OPTIONS_DIRECTORY, options.filter(|_| keep).collect());
        Ok(())
    }
}

impl Modprobe {
    fn is_loaded(&self) -> bool {
        let release = rustix::system::uname().release().to_bytes().to_text();
        let [loaded, built_in] = ["/proc/modules", &format!("/lib/modules/{release}/modules.builtin")]
            .map(|path| disk::read_trimmed(path).unwrap_or_default().replace('-', "_"));
        let name = self.name.replace('-', "_");
        loaded.lines().any(|line| line.split(' ').next() == Some(&name))
            || built_in.lines().any(|line| line.ends_with(&format!("/{name}.ko")))
    }

    /// What a line says about this module, one setting at a time.
    fn settings(&self, line: &str) -> Vec<String> {
        match &line.split(['#', ';']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>()[..] {
            [name] if *name == self.name => vec![self.name.clone()],
            ["options", name, rest @ ..] if *name == self.name => {
                rest.iter().map(|one| format!("options {name} {one}")).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Unless the directory says exactly `wanted`, comments out what it says and adds that to the module's own file.
    fn persist<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, directory: &'static str, mut wanted: Vec<String>) {
        let own = format!("{}.conf", self.name);
        let mut files = disk::names(directory);
        files.retain(|name| name.ends_with(".conf") && *name != own);
        files.push(own.clone());
        let texts = files.iter().filter_map(|name| disk::read_trimmed(Path::new(directory).join(name.to_os())));
        let mut current: Vec<String> =
            texts.flat_map(|text| text.lines().flat_map(|line| self.settings(line)).collect::<Vec<_>>()).collect();
        for list in [&mut current, &mut wanted] {
            list.sort();
            list.dedup();
        }
        for name in files.into_iter().filter(|_| current != wanted) {
            let added: String = wanted.iter().filter(|_| name == own).flat_map(|line| [line, "\n"]).collect();
            // One file at a time, each in its own turn.
            plan.then(move |plan| {
                let file = TextFile::open(host, plan, &Path::new(directory).join(name.to_os()).into(), Encoding::Utf8)?;
                let disabled =
                    |line: &str| format!("{}{line}\n", if self.settings(line).is_empty() { "" } else { "#" });
                let new = file.text.lines().map(disabled).collect::<String>() + &added;
                if new.lines().eq(file.text.lines()) {
                    return Ok(());
                }
                file.write(plan, &new, &Attributes::default(), &WriteOptions::default())
            });
        }
    }
}
