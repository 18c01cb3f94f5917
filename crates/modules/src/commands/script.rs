use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::statvfs;

use crate::prelude::*;
use crate::text::{non_empty, quote};

/// Sends a script from the controller and runs it.
#[derive(Args)]
pub(crate) struct Script {
    /// The script and its arguments; usually given in free form.
    _cmd: Option<String>,
    /// The interpreter to run it with.
    executable: Option<String>,
    /// The directory to run in.
    chdir: Option<HostPath>,
    /// Skip the task if this path exists.
    creates: Option<HostPath>,
    /// Skip the task unless this path exists.
    removes: Option<HostPath>,
    /// Decrypt a vaulted script.
    #[arg(default = "true")]
    _decrypt: bool,
    /// The script's content.
    #[arg(name = "_offer")]
    offer: usize,
    /// The script's name.
    #[arg(name = "_original_basename", default = "script")]
    basename: String,
    /// The rest of the command line, as shell text.
    #[arg(name = "_arguments", default = "")]
    arguments: String,
    /// The shell that reads that line.
    #[arg(name = "_shell", default = "/bin/sh")]
    shell: String,
    /// Send the output to the controller as it comes.
    #[arg(name = "_stream")]
    stream: bool,
}

impl Module for Script {
    const SLOT: SlotUse = SlotUse::Always;

    fn may_do_nothing(args: &Map, check: bool) -> bool {
        check || any_given(args, &["creates", "removes"])
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let given = |path: &'a Option<HostPath>| path.as_ref().filter(|path| !path.as_str().is_empty());
        let skip = match (given(&self.creates), given(&self.removes)) {
            (Some(path), _) if path.exists() => Some(format!("{path} exists, matching creates option")),
            (_, Some(path)) if !path.exists() => Some(format!("{path} does not exist, matching removes option")),
            (None, None) if host.check_mode() => Some("Check mode is not supported for this task.".into()),
            _ => None,
        };
        if let Some(chdir) = given(&self.chdir).filter(|chdir| !chdir.as_str().starts_with('/')) {
            bail!("chdir {chdir} must be an absolute path for a Unix-aware remote node");
        }
        match skip {
            Some(message) => host.set_all(json!({"skipped": true, "msg": message})),
            None => plan.change(move |writer| self.run(writer, given(&self.chdir))),
        }
        Ok(())
    }
}

impl Script {
    fn run(&self, writer: &Writer, directory: Option<&HostPath>) -> Result<()> {
        let beside_agent = std::env::current_exe().ok().and_then(|agent| Some(agent.parent()?.to_owned()));
        let places = [writer.temporary_directory(), writer.expand("~").to_path(), "/var/tmp".into()]
            .into_iter()
            .chain(beside_agent);
        let executes =
            |place: &PathBuf| statvfs(place).is_ok_and(|mount| !mount.f_flag.intersects(callsheet_os::NO_EXEC));
        let scratch = places.filter(executes).find_map(|place| writer.temp_dir_in(&place).ok());
        let scratch = scratch.map_or_else(|| writer.temp_dir(), Ok)?;
        let path = scratch.path().join(self.basename.to_path().file_name().unwrap_or("script".as_ref()));
        let created = fs::File::options().write(true).create_new(true).mode(0o700).open(&path);
        let mut file = created.at("write", &path)?;
        writer.receive(self.offer, &mut file)?;
        crate::close_for_running(file, &path);
        let line = format!(
            "{} {} {}",
            non_empty(&self.executable).unwrap_or_default(),
            quote(&path.to_text()),
            self.arguments
        );
        let enter = directory.map(|directory| format!("cd {} && ", quote(directory.as_str()))).unwrap_or_default();
        let output = writer.command(&self.shell).arg("-c").arg(enter + &line).streamed(self.stream).run()?;
        if !output.ok() {
            return Err(output.failure("non-zero return code").with("changed", true));
        }
        writer.set_all(json!({"rc": 0, "stdout": output.stdout, "stderr": output.stderr}));
        Ok(())
    }
}
