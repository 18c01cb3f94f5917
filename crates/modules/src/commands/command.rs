use crate::host::Command as Process;
use crate::prelude::*;
use crate::text::{non_empty, split_words};

/// Runs a program, with no shell.
#[derive(Args)]
pub(crate) struct Command {
    /// Expand `$NAME` and `~` in the arguments.
    #[arg(default = "true")]
    expand_argument_vars: bool,
    /// Run the command line through a shell.
    #[arg(name = "_uses_shell")]
    uses_shell: bool,
    #[arg(flatten)]
    common: Common,
}

/// Runs a command line through a shell.
#[derive(Args)]
pub(crate) struct Shell {
    #[arg(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// The command line, given in free form.
    #[arg(name = "_raw_params")]
    free_form: Option<String>,
    /// The command line.
    cmd: Option<String>,
    /// The command as a list of words.
    argv: Vec<String>,
    /// The shell to use; it has no effect on `command`.
    executable: Option<String>,
    /// The directory to run in.
    chdir: Option<HostPath>,
    /// Do not run if anything matches this pattern.
    creates: Option<HostPath>,
    /// Run only if something matches this pattern.
    removes: Option<HostPath>,
    /// Text for the standard input.
    stdin: Option<String>,
    /// End `stdin` with a newline.
    #[arg(default = "true")]
    stdin_add_newline: bool,
    /// Drop line ends from the end of the output.
    #[arg(default = "true")]
    strip_empty_ends: bool,
    /// Send the output to the controller as it comes.
    #[arg(name = "_stream")]
    stream: bool,
}

impl Module for Command {
    const SLOT: SlotUse = SlotUse::Always;

    fn may_do_nothing(args: &Map, check: bool) -> bool {
        check || any_given(args, &["creates", "removes"])
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let common = &self.common;
        if self.uses_shell {
            return common.through_shell(host, plan);
        }
        if let Some(executable) = non_empty(&common.executable) {
            host.warn(format!(
                "As of Ansible 2.4, the parameter 'executable' is no longer supported with the 'command' module. \
                 Not using '{executable}'."
            ));
        }
        let words = common.line()?.map_or_else(|| Ok(common.argv.clone()), split_words)?;
        let expand = |word: &String| if self.expand_argument_vars { host.expand(word) } else { word.clone() };
        let process = host.command_line(&words.iter().map(expand).collect::<Vec<_>>())?;
        common.plan(host, plan, process, words.into())
    }
}

impl Module for Shell {
    const SLOT: SlotUse = SlotUse::Always;

    fn may_do_nothing(args: &Map, check: bool) -> bool {
        check || any_given(args, &["creates", "removes"])
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        self.common.through_shell(host, plan)
    }
}

impl Common {
    /// Nothing if `argv` is to be used.
    fn line(&self) -> Result<Option<&str>> {
        let line = non_empty(&self.free_form).or(non_empty(&self.cmd)).filter(|line| !line.trim().is_empty());
        match (line, self.argv.is_empty()) {
            (None, true) => bail!("no command given"; "rc" => 256),
            (Some(_), false) => bail!("only command or argv can be given, not both"; "rc" => 256),
            _ => Ok(line),
        }
    }

    fn through_shell<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let joined = || self.argv.iter().map(|word| crate::text::quote(word)).collect::<Vec<_>>().join(" ");
        let (line, shown) =
            self.line()?.map_or_else(|| (joined(), json!(self.argv)), |line| (line.into(), line.into()));
        let process = host.command(non_empty(&self.executable).unwrap_or("/bin/sh")).arg("-c").arg(line);
        self.plan(host, plan, process, shown)
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, mut process: Process<'a>, shown: Json) -> Result<()> {
        let given = |path: &'a Option<HostPath>| path.as_ref().filter(|path| !path.as_str().is_empty());
        let mut result = object(json!({
            "stdout": "", "stderr": "", "rc": null, "cmd": shown, "start": null, "end": null, "delta": null, "msg": "",
        }));
        let directory = given(&self.chdir).cloned().unwrap_or_else(|| host.path("."));
        if given(&self.chdir).is_some() {
            let entered = directory.join(".").metadata().context("Unable to change directory before execution");
            entered.map_err(|failure| Failure::new(format!("{}: b'{directory}'", failure.message())).over(&result))?;
            process = process.directory(&directory);
        }
        let exists = |pattern: &&HostPath| host.glob_matches(&directory, pattern.as_str());
        let created = given(&self.creates).filter(exists).map(|path| (path, "exists"));
        let removed = || given(&self.removes).filter(|path| !exists(path)).map(|path| (path, "does not exist"));
        result["rc"] = 0.into();
        host.set_all(result.clone().into());
        if let Some((path, state)) = created.or_else(removed) {
            let verb = if host.check_mode() { "Would" } else { "Did" };
            host.set("msg", format!("{verb} not run command since '{path}' {state}"));
            host.set("stdout", format!("skipped, since {path} {state}"));
            return Ok(());
        }
        host.set("msg", "Command would have run if not in check mode");
        if host.check_mode() && self.creates.is_none() && self.removes.is_none() {
            host.set("skipped", true);
            return Ok(());
        }
        if let Some(text) = non_empty(&self.stdin) {
            process = process.input(&format!("{text}{}", if self.stdin_add_newline { "\n" } else { "" }));
        }
        let process = process.streamed(self.stream);
        plan.change(move |writer| self.run(writer, &process, result));
        Ok(())
    }

    fn run(&self, writer: &Writer, process: &Process, mut result: Map) -> Result<()> {
        let start = writer.now();
        let mut output = process.run()?;
        let end = jiff::Timestamp::now().to_zoned_datetime(start.time_zone().clone());
        let micros = end.timestamp().as_microsecond() - start.timestamp().as_microsecond();
        let seconds = micros / 1_000_000;
        let stamp = |time: &jiff::ZonedDateTime| time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
        for text in [&mut output.stdout, &mut output.stderr].into_iter().filter(|_| self.strip_empty_ends) {
            text.truncate(text.trim_end_matches(['\r', '\n']).len());
        }
        let delta =
            format!("{}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000);
        (result["start"], result["end"], result["delta"]) = (stamp(&start).into(), stamp(&end).into(), delta.into());
        (result["stdout"], result["stderr"], result["rc"]) =
            (output.stdout.into(), output.stderr.into(), output.rc.into());
        if output.rc != 0 {
            return Err(Failure::new(writer.rules.command_failed).with("changed", true).over(&result));
        }
        writer.set_all(result.into());
        Ok(())
    }
}
