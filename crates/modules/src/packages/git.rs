use crate::disk;
use crate::host::Command;
use crate::prelude::*;
use crate::text::{non_empty, quote};

/// Keeps a checkout of a Git repository at a version, through the host's `git`.
#[derive(Args)]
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
    track_submodules: bool,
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
    _archive_prefix: Option<String>,
}

/// What `version` is in the remote repository.
#[derive(Clone)]
enum Target {
    Branch(String),
    Tag,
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
        // Only by URL does git make a shallow clone of a local repository.
        let url = Some(host.expand(&self.repo))
            .filter(|path| path.starts_with('/'))
            .map_or(self.repo.clone(), |path| format!("file://{path}"));
        let dest = self.dest.as_deref().map(disk::resolve).unwrap_or_default();
        let exists = self.dest.is_some() && dest.join(if self.bare { "config" } else { ".git" }).exists();
        let checkout = Checkout { args: self, host, git: self.program(host)?, url, dest };
        if exists {
            return checkout.plan_update(plan);
        }
        let (target, commit) = checkout.look_up()?;
        host.set_all(json!({"before": null, "after": commit}));
        checkout.show_diff(None, &commit);
        plan.change(move |writer| if self.clone { checkout.make(writer, &target) } else { Ok(()) });
        Ok(())
    }
}

impl Git {
    fn program<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let git = host.tool(self.executable.as_ref().map_or("git", HostPath::as_str))?;
        let git = git.env("GIT_TERMINAL_PROMPT", "0").umask(super::umask(&self.umask)?);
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

    /// What the version is, and its commit.
    fn look_up(&self) -> Result<(Target, String)> {
        self.host.require_slot()?;
        let version = &self.args.version;
        let names = [
            "HEAD".into(),
            format!("refs/heads/{version}"),
            format!("refs/tags/{version}^{{}}"),
            format!("refs/tags/{version}"),
        ];
        // A checkout's own configuration may hold what it takes to reach the remote.
        let git = if self.dest.is_dir() { self.inside(&[]) } else { self.git.clone() };
        let listing = git.args(["ls-remote", "--symref", &self.url]).args(&names).succeed()?.stdout;
        let rows: Vec<(&str, &str)> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
        let commit = |name: &str| {
            rows.iter().find(|(id, known)| *known == name && !id.starts_with("ref:")).map(|(id, _)| (*id).to_owned())
        };
        let default =
            rows.iter().find_map(|(id, name)| id.strip_prefix("ref: refs/heads/").filter(|_| *name == "HEAD"));
        Ok(match (commit(&names[1]), commit(&names[2]).or(commit(&names[3]))) {
            _ if version == "HEAD" => (
                default.map_or(Target::Commit, |branch| Target::Branch(branch.into())),
                commit("HEAD").unwrap_or_default(),
            ),
            (Some(commit), _) => (Target::Branch(version.clone()), commit),
            (_, Some(commit)) => (Target::Tag, commit),
            _ => (Target::Commit, version.clone()),
        })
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

    /// A bare commit may lie anywhere in the history.
    fn depth(&self, target: &Target) -> Option<u32> {
        let reachable = !matches!(target, Target::Commit) || self.args.refspec.is_some();
        if self.args.depth.is_some() && !reachable {
            self.host.warn("Ignoring depth argument: a shallow clone needs HEAD, a branch, a tag or a refspec.");
        }
        self.args.depth.filter(|depth| *depth > 0 && reachable)
    }

    fn make(&self, writer: &Writer, target: &Target) -> Result<()> {
        let (args, depth) = (self.args, self.depth(target));
        let narrow =
            (depth.is_some() || args.single_branch) && args.version != "HEAD" && !matches!(target, Target::Commit);
        let clone = self
            .git
            .clone()
            .arg("clone")
            .flag("--bare", args.bare)
            .option("--origin", Some(&args.remote).filter(|_| !args.bare));
        let clone = clone
            .option("--depth", depth)
            .flag("--single-branch", args.single_branch)
            .option("--reference", args.reference.as_ref());
        clone.option("--branch", narrow.then_some(&args.version)).args(["--", &self.url]).arg(&self.dest).succeed()?;
        if args.bare && args.remote != "origin" {
            self.ask(&["remote", "add", &args.remote, &self.url])?;
        }
        if let Some(refspec) = &args.refspec {
            self.inside(&["fetch"]).option("--depth", depth).args([&args.remote, refspec]).succeed()?;
        }
        self.switch(writer, target)?;
        writer.set("after", self.head()?);
        Ok(())
    }

    fn plan_update(self, plan: &mut Plan<'a>) -> Result<()> {
        let (args, host, before) = (self.args, self.host, self.head()?);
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
        let current = self.ask(&["config", &format!("remote.{}.url", args.remote)]).ok();
        let moved = current
            .as_ref()
            .is_none_or(|url| url.trim_start_matches("file://") != self.url.trim_start_matches("file://"));
        host.set("remote_url_changed", moved);
        if moved {
            let point =
                self.inside(&["remote", if current.is_some() { "set-url" } else { "add" }, &args.remote, &self.url]);
            plan.change(move |_| point.succeed().map(drop));
        }
        let ((target, commit), checkout, start) = (self.look_up()?, self.clone(), before.clone());
        let predict = || {
            host.set("after", &*commit);
            self.show_diff(Some(&before), &commit);
            Ok(!before.starts_with(&commit))
        };
        plan.attempt(host, predict, move |writer| checkout.update(writer, &target, &start))
    }

    fn submodules(&self) -> Result<String> {
        let has_some = self.args.recursive && self.dest.join(".gitmodules").exists();
        if has_some { self.ask(&["submodule", "status", "--recursive"]) } else { Ok(String::new()) }
    }

    fn update(&self, writer: &Writer, target: &Target, before: &str) -> Result<bool> {
        let Git { remote, version, bare, force, refspec, .. } = self.args;
        let (depth, submodules) = (self.depth(target), self.submodules()?);
        let mut refspecs = match target {
            _ if *bare => vec!["+refs/heads/*:refs/heads/*".into(), "+refs/tags/*:refs/tags/*".into()],
            // Named, since a shallow or single-branch clone fetches no others.
            Target::Branch(branch) => vec![format!("+refs/heads/{branch}:refs/remotes/{remote}/{branch}")],
            Target::Tag if depth.is_some() => vec![format!("+refs/tags/{version}:refs/tags/{version}")],
            Target::Tag | Target::Commit => Vec::new(),
        };
        if depth.is_none() && !*bare && (refspecs.is_empty() || !self.args.single_branch) {
            refspecs = vec![format!("+refs/heads/*:refs/remotes/{remote}/*")];
        }
        let fetch =
            self.inside(&["fetch"]).option("--depth", depth).flag("--tags", depth.is_none()).flag("--force", *force);
        let fetched = fetch.arg(remote).args(refspecs).args(refspec).run()?;
        if !fetched.ok() {
            bail!("Failed to download remote objects and refs: {} {}", fetched.stdout, fetched.stderr);
        }
        self.switch(writer, target)?;
        let (after, submodules_changed) = (self.head()?, submodules != self.submodules()?);
        self.show_diff(Some(before), &after);
        writer.set("after", &*after);
        if submodules_changed {
            writer.set("submodules_changed", true);
        }
        Ok(after != before || submodules_changed)
    }

    fn switch(&self, _: &Writer, target: &Target) -> Result<()> {
        let Git { remote, version, bare, force, recursive, track_submodules, .. } = self.args;
        if *bare {
            return Ok(());
        }
        let checkout = match target {
            Target::Branch(branch) => {
                self.inside(&["checkout", "--force", "-B", branch, &format!("refs/remotes/{remote}/{branch}"), "--"])
            }
            Target::Tag | Target::Commit => self.inside(&["checkout", "--force", version, "--"]),
        };
        let output = checkout.run()?;
        if !output.ok() {
            return Err(output.failure(format!("Failed to checkout {version}")).with("cmd", checkout.line()));
        }
        if *recursive && self.dest.join(".gitmodules").exists() {
            self.ask(&["submodule", "sync"])?;
            self.inside(&["submodule", "update", "--init", "--recursive"])
                .flag("--remote", *track_submodules)
                .flag("--force", *force)
                .succeed()?;
        }
        Ok(())
    }
}
