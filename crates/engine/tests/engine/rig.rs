use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use callsheet_config::{Config, Environment};
use callsheet_connection::{Endpoint, Link, LinkError, Login, RawOutput, Request};
use callsheet_engine::{Engine, Options, Parts, RunOutcome, STACK_BYTES, Unattended};
use callsheet_events::{Event, HostStats, Sink};
use callsheet_inventory::Inventory;
use callsheet_playbook::{Project, Settings};
use callsheet_search::{Catalog, Places};
use callsheet_value::{Dialect, Dict};
use callsheet_vault::Keyring;
use callsheet_yaml::Loader;
use parking_lot::Mutex;
use serde_json::Value as Json;

/// Gives a host's result for a module's arguments, or `None` if the host is unreachable.
type Script = Box<dyn Fn(&str, &Json) -> Option<Json> + Send + Sync>;

struct Hosts {
    script: Script,
    trips: Mutex<Vec<Vec<Json>>>,
}

impl Link for Hosts {
    fn run(&self, endpoint: &Endpoint, requests: Vec<Request>, reply: &mut dyn FnMut(Result<Vec<u8>, LinkError>)) {
        let Login::Ssh(ssh) = &*endpoint.login else { panic!("a task ran on the controller") };
        let all: Vec<Json> = requests.iter().map(|request| serde_json::from_str(&request.call.args).unwrap()).collect();
        self.trips.lock().push(all.clone());
        for args in all {
            match (self.script)(&ssh.host, &args) {
                Some(result) => reply(Ok(result.to_string().into_bytes())),
                None => return reply(Err(LinkError::Unreachable("gone".into()))),
            }
        }
    }

    fn raw(&self, _: &Endpoint, command: &str, _: &[u8], _: Option<Duration>) -> Result<RawOutput, LinkError> {
        panic!("a round trip outside the agent: {command}")
    }

    fn reset(&self, _: &Login) {}

    fn close(&self) {}
}

#[derive(Default)]
pub struct Record {
    /// Each result that was reported, as its host and its task's name.
    pub finished: Vec<(String, String)>,
    pub recap: BTreeMap<String, HostStats>,
    pub ending: RunOutcome,
    /// The arguments of the modules that each round trip carried.
    pub trips: Vec<Vec<Json>>,
}

struct Recorder(Arc<Mutex<Record>>);

impl Sink for Recorder {
    fn emit(&mut self, event: &Event<'_>) {
        match event {
            Event::Finished(outcome) => {
                self.0.lock().finished.push((outcome.host.to_string(), outcome.task.name.clone()))
            }
            Event::Recap(recap) => self.0.lock().recap = recap.hosts.clone(),
            _ => {}
        }
    }
}

pub struct Run {
    pub dialect: Dialect,
    pub hosts: Vec<String>,
    pub forks: usize,
    /// By name. The playbook is `site.yml`.
    pub files: Vec<(String, String)>,
}

impl Run {
    pub fn against(self, script: impl Fn(&str, &Json) -> Option<Json> + Send + Sync + 'static) -> Record {
        let hosts = Arc::new(Hosts { script: Box::new(script), trips: Mutex::default() });
        let (sender, receiver) = mpsc::channel();
        let play = move || {
            let dir = tempfile::tempdir().unwrap();
            self.files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
            let record = Arc::<Mutex<Record>>::default();
            let engine = self.engine(dir.path(), hosts.clone(), Recorder(record.clone()));
            let playbook = engine.loading().playbook(dir.path().join("site.yml").to_str().unwrap()).unwrap();
            engine.run(&playbook).unwrap();
            let (ending, trips) = (engine.recap(), hosts.trips.lock().clone());
            sender.send(Record { ending, trips, ..std::mem::take(&mut *record.lock()) }).unwrap();
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(play).unwrap();
        receiver.recv_timeout(Duration::from_secs(120)).expect("the run ends")
    }

    fn engine(&self, dir: &Path, hosts: Arc<Hosts>, recorder: Recorder) -> Arc<Engine> {
        let dialect = self.dialect;
        std::fs::write(dir.join("ansible.cfg"), format!("[defaults]\nforks = {}\n", self.forks)).unwrap();
        let name = if dialect == Dialect::Modern { "modern" } else { "classic" };
        let variables = [("CALLSHEET_DIALECT", name), ("CALLSHEET_PYTHON", "none"), ("HOME", dir.to_str().unwrap())];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let config = Arc::new(Config::read(Environment { variables, directory: dir.to_owned() }).unwrap());
        let loader = Arc::new(Loader::new(Arc::new(Keyring::new()), dialect));
        let catalog = Arc::new(Catalog::new(Places::default(), loader.clone(), callsheet_engine::native));
        let reading = callsheet_inventory::Options {
            loader: loader.clone(),
            config: config.clone(),
            dialect,
            extra_vars: Dict::new(),
            python: None,
        };
        let settings = Settings {
            roles_path: Vec::new(),
            merge: false,
            private_role_vars: false,
            public_includes: false,
            strict_includes: true,
            max_depth: 50,
        };
        Engine::new(Parts {
            config,
            dialect,
            options: Options::default(),
            project: Project { loader, catalog, settings },
            inventory: Inventory::load(&[self.hosts.join(",") + ","], &reading).unwrap(),
            link: hosts,
            console: Box::new(Unattended),
            sink: Box::new(recorder),
            cache: None,
        })
        .unwrap()
    }
}
