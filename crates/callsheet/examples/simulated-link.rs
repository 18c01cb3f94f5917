//! The engine and its usual output over hosts that are only recorded replies, for `tools/bench-scale`.
//!
//!     simulated-link REPLIES INVENTORY PLAYBOOK
//!
//! `REPLIES` is a JSON list of `[module, text in its arguments, reply]`. In a reply, `@HOST@` becomes the host's own
//! name.

use std::sync::Arc;
use std::time::Duration;

use callsheet_config::{Config, Environment};
use callsheet_connection::{Endpoint, Link, LinkError, Login, RawOutput, Request};
use callsheet_engine::{Engine, Options, Parts, STACK_BYTES, Unattended};
use callsheet_events::Sink;
use callsheet_inventory::Inventory;
use callsheet_output::{Masked, Palette, Screen, Text, TextOptions};
use callsheet_playbook::{Project, Settings};
use callsheet_protocol::Program;
use callsheet_search::{Catalog, Places};
use callsheet_source::Diagnostic;
use callsheet_value::{Dialect, Dict};
use callsheet_vault::Keyring;
use callsheet_yaml::Loader;

#[path = "../src/allocator.rs"]
mod allocator;

/// Long enough that as many threads wait as would for real hosts.
const ROUND_TRIP: Duration = Duration::from_millis(20);

struct Recorded(Vec<(String, String, String)>);

impl Link for Recorded {
    fn run(&self, endpoint: &Endpoint, requests: Vec<Request>, reply: &mut dyn FnMut(Result<Vec<u8>, LinkError>)) {
        let Login::Ssh(ssh) = &*endpoint.login else { return reply(Err(LinkError::Failed("not simulated".into()))) };
        callsheet_connection::while_blocked(|| std::thread::sleep(ROUND_TRIP));
        for Request { call, .. } in requests {
            let is_for = |module: &str| matches!(&call.program, Program::Native(name) if name == module);
            let found = self.0.iter().find(|(module, text, _)| is_for(module) && call.args.contains(text));
            let found = found.ok_or_else(|| LinkError::Failed(format!("not recorded: {call:?}")));
            reply(found.map(|(.., json)| json.replace("@HOST@", &ssh.host).into_bytes()));
        }
    }

    fn raw(&self, _: &Endpoint, _: &str, _: &[u8], _: Option<Duration>) -> Result<RawOutput, LinkError> {
        Err(LinkError::Failed("not simulated".into()))
    }

    fn reset(&self, _: &Login) {}

    fn close(&self) {}
}

fn run(link: Recorded, inventory: &str, playbook: &str) -> Result<(), Diagnostic> {
    let directory = std::env::current_dir().unwrap_or_default();
    let config = Arc::new(Config::read(Environment { variables: std::env::vars().collect(), directory })?);
    let dialect = Dialect::Modern;
    let loader = Arc::new(Loader::new(Arc::new(Keyring::new()), dialect));
    let catalog = Arc::new(Catalog::new(Places::default(), loader.clone(), callsheet_engine::native));
    let (extra_vars, python) = (Dict::new(), None);
    let reading =
        callsheet_inventory::Options { loader: loader.clone(), config: config.clone(), dialect, extra_vars, python };
    let settings = Settings {
        roles_path: Vec::new(),
        merge: false,
        private_role_vars: false,
        public_includes: false,
        strict_includes: true,
        max_depth: 50,
    };
    let screen = Screen::new(Palette::new([]), 79, None);
    let text = Box::new(Text::new(screen.clone(), TextOptions::default()));
    let engine = Engine::new(Parts {
        config,
        dialect,
        options: Options::default(),
        inventory: Inventory::load(&[inventory.to_owned()], &reading)?,
        link: Arc::new(link),
        console: Box::new(Unattended),
        sink: Box::new(Masked::new(vec![text as Box<dyn Sink>], loader.keyring().clone())),
        project: Project { loader, catalog, settings },
        cache: None,
    })?;
    let playbook = engine.loading().playbook(playbook).map_err(|error| Diagnostic::new(format!("{error:?}")))?;
    engine.run(&playbook).map_err(|halt| Diagnostic::new(format!("{halt:?}")))?;
    engine.recap();
    screen.flush();
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [replies, inventory, playbook] =
        <[_; 3]>::try_from(arguments).map_err(|_| "usage: simulated-link REPLIES INVENTORY PLAYBOOK")?;
    callsheet_connection::set_idle_hook(allocator::lend_pages);
    let link = Recorded(serde_json::from_slice(&std::fs::read(replies)?)?);
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(link, &inventory, &playbook))?;
    Ok(thread.join().map_err(|_| "the run panicked")?.map_err(|problem| problem.message.clone())?)
}
