//! The command line. Called by one of Ansible's names, it acts as that program.

mod adhoc;
#[cfg(target_os = "linux")]
mod allocator;
mod check;
mod cliargs;
mod completion;
mod config;
mod console;
mod debug_log;
mod doc;
mod doctor;
mod drift;
mod explain;
mod explanation;
mod failure;
mod flags;
mod galaxy;
mod inventory;
mod link;
mod listing;
mod manuals;
mod output;
mod pager;
mod playbook;
mod preview;
mod pull;
mod repl;
mod report;
mod resume;
mod retry;
mod run;
mod sarif;
mod setup;
mod signals;
mod stragglers;
mod undo;
mod vault;
mod verify;
mod version;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::failure::Exit;

/// Runs Ansible playbooks unchanged, about as fast as SSH can log in.
#[derive(Parser)]
#[command(name = "callsheet", infer_long_args = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run playbooks, as ansible-playbook does
    Playbook(playbook::Flags),
    /// Run one task on some hosts, as ansible does
    Adhoc(adhoc::Flags),
    /// Run tasks on some hosts as they are typed, as ansible-console does
    Console(repl::Flags),
    /// Check a repository out and run its playbook on this machine, as ansible-pull does
    Pull(pull::Flags),
    /// Describe a native module or filter; anything else goes to ansible-doc
    Doc(doc::Flags),
    /// Show hosts, groups and their variables, as ansible-inventory does
    Inventory(inventory::Flags),
    /// Encrypt, edit and decrypt secrets, as ansible-vault does
    Vault(vault::Flags),
    /// Show and check settings, as ansible-config does
    Config(config::Flags),
    /// List installed roles and collections; anything else goes to ansible-galaxy
    Galaxy(galaxy::Flags),
    /// Show a variable's value, where it was defined and what it was computed from
    Explain(explain::Flags),
    /// Show what is in use here, and what would stop a run on some hosts
    Doctor(doctor::Flags),
    /// Find faults in playbooks, and what differs between dialects, with no connection
    Check(check::Flags),
    /// Show what differs for each host between two git revisions or two inventories, with no connection
    Preview(preview::Flags),
    /// Run the installed Ansible and callsheet in check mode, and compare what each would do
    Verify(verify::Flags),
    /// Say which hosts have left their configuration, and how
    Drift(drift::Flags),
    /// Take back a run that was made with --undoable
    Undo(undo::Flags),
    /// List past runs, or write one as a page of HTML
    Report(report::Flags),
    /// Make the names ansible, ansible-playbook and so on for this program, or remove them
    Link(link::Flags),
    /// Write man pages and shell completions
    Manuals(manuals::Flags),
}

impl Command {
    fn run(self) -> Exit {
        match self {
            Self::Playbook(flags) => playbook::run(&flags),
            Self::Adhoc(flags) => adhoc::run(&flags),
            Self::Console(flags) => repl::run(&flags),
            Self::Pull(flags) => pull::run(&flags),
            Self::Doc(flags) => doc::run(&flags),
            Self::Inventory(flags) => inventory::run(&flags),
            Self::Vault(flags) => vault::run(&flags),
            Self::Config(flags) => config::run(&flags),
            Self::Galaxy(flags) => galaxy::run(&flags),
            Self::Explain(flags) => explain::run(&flags),
            Self::Doctor(flags) => doctor::run(&flags),
            Self::Check(flags) => check::run(&flags),
            Self::Preview(flags) => preview::run(&flags),
            Self::Verify(flags) => verify::run(flags),
            Self::Drift(flags) => drift::run(flags),
            Self::Undo(flags) => undo::run(flags),
            Self::Report(flags) => report::run(&flags),
            Self::Link(flags) => link::run(&flags),
            Self::Manuals(flags) => manuals::run(&flags, Cli::command()),
        }
    }
}

fn start() -> u8 {
    completion::answer_if_asked(Cli::command);
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let called = args.first().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or("callsheet").to_owned();
    if let Some(subcommand) = link::subcommand(&called) {
        args.insert(1, subcommand.into());
    }
    let exit = if let Err(error) = debug_log::start() {
        Err(error.into())
    } else if args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--version") {
        version::show(&called)
    } else {
        let command = Cli::command().mut_subcommands(|command| command.infer_long_args(true).args_override_self(true));
        Cli::from_arg_matches(&command.get_matches_from(args)).unwrap_or_else(|error| error.exit()).command.run()
    };
    exit.unwrap_or_else(|failure| failure.report())
}

fn main() -> ExitCode {
    if let Some(code) = callsheet_transport::askpass_main() {
        return code;
    }
    #[cfg(target_os = "linux")]
    callsheet_connection::set_idle_hook(allocator::lend_pages);
    // Templates, includes and roles recurse further than the main thread's stack allows.
    let thread = std::thread::Builder::new().stack_size(callsheet_engine::STACK_BYTES).spawn(start);
    let code = thread.map_or_else(|_| start(), |thread| thread.join().unwrap_or(failure::CRASHED));
    // Signals come to this thread first, so by now it has handled one that cost the run its connections.
    let code = if code != 0 && signals::were_received() { failure::INTERRUPTED } else { code };
    callsheet_python::stop_all();
    ExitCode::from(code)
}
