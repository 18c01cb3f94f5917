use crate::disk;
use crate::host::Command;
use crate::prelude::*;
use crate::text::{non_empty, quote};

/// Keeps a checkout of a Git repository at a version, through the host's `git`. A git older than 2.18, a relative
/// `repo`, a shallow bare repository and a checkout whose `.git` is a file go to Python.
#[derive(Args)]
#[arg(exclusive = "accept_hostkey accept_newhostkey")]
pub(crate) struct Git {
    /// The repository's address.
    #[arg(alias = "name")]
    repo: String,
    /// The checkout's directory.
    dest: Option<HostPath>,
    /// A branch, a tag, a commit or `HEAD`.
    #[arg(default = "HEAD")]
    version: String,
    /// The remote's name.
    #[arg(default = "origin")]
    remote: String,
    /// A further refspec to fetch.
    refspec: Option<String>,
    /// Clone if there is no checkout.
    #[arg(default = "true")]
    clone: bool,
    /// Update a checkout that is there.
    #[arg(default = "true")]
    update: bool,
    /// Discard local changes.
    force: bool,
    /// How many commits of history to fetch.
    depth: Option<u32>,
    /// Clone only the one branch.
    single_branch: bool,
    /// Make a repository without a work tree.
    bare: bool,
    /// Check out submodules too.
    #[arg(default = "true")]
    recursive: bool,
    /// Take submodules at their branch's tip, not at the recorded commit.
    _track_submodules: NotNative,
    /// A repository to borrow objects from.
    #[arg(empty_is_unset)]
    reference: Option<String>,
    /// The git to run.
    #[arg(empty_is_unset)]
    executable: Option<HostPath>,
    /// The umask to run it with.
    umask: Option<Json>,
    /// The SSH key to log in with.
    key_file: Option<HostPath>,
    /// Further options for ssh.
    ssh_opts: Option<String>,
    /// Accept any host key.
    accept_hostkey: bool,
    /// Accept the key of a host that is not known yet.
    accept_newhostkey: bool,
    /// Keep the repository's own files elsewhere.
    _separate_git_dir: NotNative,
    /// Check the commit's or tag's signature.
    _verify_commit: NotNative,
    /// The keys that `verify_commit` trusts.
    #[arg(alias = "gpg_whitelist")]
    _gpg_allowlist: Vec<String>,
    /// Also write the tree to an archive.
    _archive: NotNative,
    /// The prefix of paths in `archive`.
    _archive_prefix: NotNative,
}

/// What `version` is in the remote repository.
#[derive(Clone, Copy, PartialEq)]
enum VersionKind {
    Head,
    Branch,
    Tag,
    /// Anything else, which git is left to resolve.
    Commit,
}

#[derive(Clone)]
struct Checkout<'a> {
    args: &'a Git,
    host: &'a Host<'a>,
    git: Command<'a>,
    url: String,
    dest: PathBuf,
}

impl Module for Git {
    const SLOT: SlotUse = SlotUse::Always;

    fn may_do_nothing(args: &Map, _: bool) -> bool {
        args.get("update").and_then(crate::args::boolean) == Some(false)
    }

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if let Some(value) = [&self.repo, &self.version, &self.remote]
            .into_iter()
            .chain(&self.refspec)
            .find(|value| value.starts_with('-'))
        {
            bail!("{value} would be an option to git");
        }
        if self.dest.is_none() && self.clone {
            bail!("the destination directory must be specified unless clone=no");
        }
        if self.umask.as_ref().is_some_and(|umask| !umask.is_string()) {
            bail!("umask must be defined as a quoted octal integer");
        }
        // Only by URL does git make a shallow clone of a local repository.
        let url = match host.expand_home(self.repo.clone()) {
            path if path.starts_with('/') => format!("file://{path}"),
            url if url.contains(':') => url,
            _ => fall_back!("a repository that is named by a relative path"),
        };
        let dest = self.dest.as_deref().map(disk::resolve).unwrap_or_default();
        let git_directory = if self.bare { dest.clone() } else { dest.join(".git") };
        if git_directory.is_file() || (self.bare && self.depth.is_some()) {
            fall_back!("a separate git directory, or a shallow bare repository");
        }
        let checkout = Checkout { args: self, host, git: self.program(host)?, url, dest };
        if self.dest.is_some() && git_directory.join("config").exists() {
            return checkout.plan_update(plan);
        }
        let (kind, commit) = checkout.look_up(None)?;
        host.set_all(json!({"before": null, "after": commit}));
        checkout.show_diff(None, &commit);
        plan.change(move |writer| if self.clone { checkout.make(writer, kind) } else { Ok(()) });
        Ok(())
    }
}

impl Git {
    fn program<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let git = host.tool(self.executable.as_ref().map_or("git", HostPath::as_str))?;
        let git = git.env("GIT_TERMINAL_PROMPT", "0").umask(super::umask(&self.umask)?);
        let version = git.clone().arg("--version").run()?.stdout;
        if !crate::text::is_at_least(version.trim().trim_start_matches("git version "), &[2, 18]) {
            fall_back!("{}", version.trim());
        }
        if host.variable("GIT_SSH_OPTS").is_some() {
            fall_back!("GIT_SSH_OPTS");
        }
        let options = [
            non_empty(&self.ssh_opts).map(str::to_owned),
            self.accept_hostkey.then(|| "-o StrictHostKeyChecking=no".into()),
            self.accept_newhostkey.then(|| "-o StrictHostKeyChecking=accept-new".into()),
            self.key_file
                .as_ref()
                .map(|key| format!("-i {} -o IdentitiesOnly=yes", quote(&disk::resolve(key).to_text()))),
        ];
        let options: Vec<String> = options.into_iter().flatten().collect();
        let ssh = host
            .variable("GIT_SSH_COMMAND")
            .or_else(|| Some(quote(&host.variable("GIT_SSH")?)))
            .unwrap_or("ssh".into());
        Ok(if options.is_empty() {
            git
        } else {
            git.env("GIT_SSH_COMMAND", format!("{ssh} {} -o BatchMode=yes", options.join(" ")))
        })
    }
}

impl<'a> Checkout<'a> {
    fn inside(&self, arguments: &[&str]) -> Command<'a> {
        self.git.clone().directory(&self.dest).args(arguments)
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.inside(arguments).succeed()?.stdout.trim_end().to_owned())
    }

    fn head(&self) -> Result<String> {
        self.ask(&["rev-parse", "HEAD"])
    }

    fn has_ref(&self, name: &str) -> Result<bool> {
        Ok(self.inside(&["show-ref", "--verify", "--quiet", name]).run()?.ok())
    }

    /// What `HEAD` means for a checkout: the branch that it is on, or the remote's default if it is on none.
    fn head_branch(&self) -> Option<String> {
        let target = |name: &str, prefix: &str| {
            Some(self.ask(&["symbolic-ref", "-q", name]).ok()?.strip_prefix(prefix)?.to_owned())
        };
        let remote = format!("refs/remotes/{}/", self.args.remote);
        target("HEAD", "refs/heads/").or_else(|| target(&format!("{remote}HEAD"), &remote))
    }

    /// Asks the remote what the version is, and for its commit.
    fn look_up(&self, head_branch: Option<&str>) -> Result<(VersionKind, String)> {
        self.host.require_slot()?;
        let version = &self.args.version;
        let refs = match version.as_str() {
            "HEAD" => vec![(VersionKind::Head, head_branch.map_or("HEAD".into(), |name| format!("refs/heads/{name}")))],
            _ => vec![
                (VersionKind::Branch, format!("refs/heads/{version}")),
                (VersionKind::Tag, format!("refs/tags/{version}^{{}}")),
                (VersionKind::Tag, format!("refs/tags/{version}")),
            ],
        };
        // A checkout's own configuration may hold what it takes to reach the remote.
        let git = if self.dest.is_dir() { self.inside(&[]) } else { self.git.clone() };
        let listing = git.args(["ls-remote", &self.url]).args(refs.iter().map(|(_, name)| name)).succeed()?.stdout;
        let commit = |name: &str| listing.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'));
        match refs.iter().find_map(|(kind, name)| Some((*kind, commit(name)?.to_owned()))) {
            Some(found) => Ok(found),
            None if version == "HEAD" => fall_back!("a branch that the remote repository does not have"),
            None if self.host.check_mode()
                && self.host.rules.checks_unknown_revisions
                && !(self.dest.is_dir() && self.head().is_ok_and(|head| head.starts_with(version.as_str()))) =>
            {
                fall_back!("predicting whether {version} can be fetched")
            }
            None => Ok((VersionKind::Commit, version.clone())),
        }
    }

    fn show_diff(&self, before: Option<&str>, after: &str) {
        if !self.host.wants_diff() || before == Some(after) {
            return;
        }
        let text = before.map_or(format!(">> Newly checked out {after}"), |before| {
            self.ask(&["diff", before, after, "--"]).unwrap_or(format!(">> Would go from {before} to {after}"))
        });
        self.host.set("diff", json!({"prepared": text}));
    }

    fn depth(&self) -> Option<u32> {
        self.args.depth.filter(|depth| *depth > 0)
    }

    fn make(&self, writer: &Writer, kind: VersionKind) -> Result<()> {
        let (args, refspec) = (self.args, non_empty(&self.args.refspec));
        // A commit may lie anywhere in the history.
        let depth = self.depth().filter(|_| kind != VersionKind::Commit || refspec.is_some());
        if depth != self.depth() {
            writer.warn("Ignoring depth argument: a shallow clone needs HEAD, a branch, a tag or a refspec.");
        }
        let is_narrow = args.single_branch || (depth.is_some() && refspec.is_none());
        let branch =
            Some(&args.version).filter(|_| is_narrow && matches!(kind, VersionKind::Branch | VersionKind::Tag));
        let clone = self.git.clone().arg("clone").flag("--bare", args.bare);
        clone
            .option("--origin", Some(&args.remote).filter(|_| !args.bare))
            .option("--depth", depth)
            .flag("--single-branch", args.single_branch)
            .option("--reference", args.reference.as_ref())
            .option("--branch", branch)
            .args(["--", &self.url])
            .arg(&self.dest)
            .succeed()?;
        if args.bare && args.remote != "origin" {
            self.ask(&["remote", "add", &args.remote, &self.url])?;
        }
        if let Some(refspec) = refspec {
            self.inside(&["fetch"]).option("--depth", depth).args([&args.remote, refspec]).succeed()?;
        }
        self.switch(writer, kind)?;
        self.update_submodules(writer)?;
        let after = self.head()?;
        self.show_diff(None, &after);
        writer.set("after", after);
        Ok(())
    }

    fn plan_update(self, plan: &mut Plan<'a>) -> Result<()> {
        let (args, host) = (self.args, self.host);
        let Ok(before) = self.head() else { fall_back!("a checkout whose HEAD can't be read") };
        host.set_all(json!({"before": before, "after": before}));
        if !args.update {
            return Ok(());
        }
        if !args.bare
            && !self.ask(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"])?.is_empty()
        {
            let message = format!("Local modifications exist in the destination: {}", self.dest.to_text());
            if !args.force {
                bail!("{message} (force=no)."; "before" => before);
            }
            host.set("msg", message);
            let reset = self.inside(&["reset", "--hard", "HEAD"]);
            plan.change(move |_| reset.succeed().map(drop));
        }
        let Ok(current) = self.ask(&["config", &format!("remote.{}.url", args.remote)]) else {
            fall_back!("a checkout that has no remote {}", args.remote)
        };
        let has_moved = current.trim_end_matches('/') != self.url.trim_end_matches('/');
        host.set("remote_url_changed", has_moved);
        if has_moved {
            let set_url = self.inside(&["remote", "set-url", &args.remote, &self.url]);
            plan.change(move |_| set_url.succeed().map(drop));
        }
        let head_branch = self.head_branch();
        if args.version == "HEAD" && head_branch.is_none() {
            fall_back!("a checkout that is on no branch, and whose remote has no default");
        }
        let (kind, commit) = self.look_up(head_branch.as_deref())?;
        let (checkout, start) = (self.clone(), before.clone());
        let predict = || {
            host.set("after", &*commit);
            self.show_diff(Some(&before), &commit);
            Ok(!before.starts_with(&commit))
        };
        plan.attempt(host, predict, move |writer| {
            checkout.fetch(writer, kind)?;
            checkout.switch(writer, kind)?;
            let submodules_changed = checkout.update_submodules(writer)?;
            let after = checkout.head()?;
            checkout.show_diff(Some(&start), &after);
            writer.set("after", &*after);
            Ok(after != start || submodules_changed)
        })
    }

    fn tracking_refspec(&self, branch: &str) -> String {
        format!("+refs/heads/{branch}:refs/remotes/{}/{branch}", self.args.remote)
    }

    fn fetch(&self, _: &Writer, kind: VersionKind) -> Result<()> {
        let Git { remote, version, bare, force, refspec, .. } = self.args;
        let refspec = non_empty(refspec);
        // A shallow fetch names what it wants, since such a clone is set up to fetch one branch.
        let shallow_refspecs = self.depth().and_then(|_| match (refspec, kind) {
            (Some(refspec), _) => Some(vec![refspec.to_owned()]),
            (_, VersionKind::Head) => Some(vec![self.head_branch()?]),
            (_, VersionKind::Branch) if self.head_branch().as_ref() == Some(version) => {
                Some(vec![self.tracking_refspec(version)])
            }
            (_, VersionKind::Branch) => {
                Some(vec![format!("+refs/heads/{version}:refs/heads/{version}"), self.tracking_refspec(version)])
            }
            (_, VersionKind::Tag) => Some(vec![format!("+refs/tags/{version}:refs/tags/{version}")]),
            (_, VersionKind::Commit) => None,
        });
        let fetch = self.inside(&["fetch"]).flag("--force", *force);
        let fetch = match shallow_refspecs {
            Some(refspecs) => fetch.option("--depth", self.depth()).arg(remote).args(refspecs),
            None if *bare => {
                fetch.args([remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).args(refspec)
            }
            None => fetch.args(["--tags", remote]).args(refspec),
        };
        let output = fetch.run()?;
        if !output.ok() {
            let (stdout, stderr) = (output.stdout, output.stderr);
            bail!("Failed to download remote objects and refs: {stdout} {stderr}"; "cmd" => fetch.words());
        }
        Ok(())
    }

    fn switch(&self, _: &Writer, kind: VersionKind) -> Result<()> {
        let Git { remote, version, bare, .. } = self.args;
        if *bare {
            return Ok(());
        }
        let run = |arguments: &[&str]| {
            let command = self.inside(arguments);
            let output = command.run()?;
            if output.ok() {
                Ok(())
            } else {
                Err(output.failure(format!("Failed to checkout {version}")).with("cmd", command.line()))
            }
        };
        let branch = match kind {
            VersionKind::Head => self.head_branch().unwrap_or_else(|| version.clone()),
            VersionKind::Branch => version.clone(),
            VersionKind::Tag | VersionKind::Commit => return run(&["checkout", "--force", version, "--"]),
        };
        let (local, upstream) = (format!("refs/heads/{branch}"), format!("refs/remotes/{remote}/{branch}"));
        if kind == VersionKind::Branch && !self.has_ref(&local)? {
            let Some(depth) = self.depth() else {
                // Not forced, so that git refuses to overwrite an untracked file.
                return run(&["checkout", "--track", "-b", &branch, &upstream]);
            };
            run(&[
                "fetch",
                &format!("--depth={depth}"),
                remote,
                &format!("+{local}:{local}"),
                &self.tracking_refspec(&branch),
            ])?;
        }
        run(&["checkout", "--force", &branch, "--"])?;
        run(&["reset", "--hard", &upstream, "--"])
    }

    /// Says whether any was missing or at another commit. Otherwise they are left alone, edits and all.
    fn update_submodules(&self, writer: &Writer) -> Result<bool> {
        if !self.args.recursive || self.args.bare || !self.dest.join(".gitmodules").exists() {
            return Ok(false);
        }
        if self.ask(&["submodule", "status"])?.lines().all(|line| line.starts_with(' ')) {
            return Ok(false);
        }
        self.ask(&["submodule", "sync"])?;
        self.inside(&["submodule", "update", "--init", "--recursive"]).flag("--force", self.args.force).succeed()?;
        writer.set("submodules_changed", true);
        Ok(true)
    }
}
