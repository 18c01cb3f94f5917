//! An undo logs in as the run did. The log holds no passwords, so those come from the flags and the project again.

use std::sync::Arc;

use callsheet_connection::{Endpoint, Login, Password};
use callsheet_engine::{Engine, Options, VariableContext};
use callsheet_playbook::Play;
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use callsheet_value::dict;

use crate::failure::Failure;
use crate::flags::Running;
use crate::setup::Setup;
use crate::{playbook, run};

const LOGIN_VARIABLES: [&str; 3] = ["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
const BECOME_VARIABLES: [&str; 2] = ["ansible_become_pass", "ansible_become_password"];

/// With the variables and hosts of each play, and last those of the inventory alone.
type Project = (Arc<Engine>, Vec<(VariableContext, Vec<String>)>);

pub struct Logins<'a> {
    setup: &'a Setup,
    flags: &'a Running,
    playbooks: Vec<String>,
    /// From the flags: the login's, and that for `become`.
    given: [Option<String>; 2],
    /// Loaded only if a password is needed: an undo must work after its playbook is gone.
    project: Option<Option<Project>>,
}

impl<'a> Logins<'a> {
    pub fn new(setup: &'a Setup, flags: &'a Running, playbooks: Vec<String>) -> Result<Self, Diagnostic> {
        Ok(Self { setup, flags, playbooks, given: run::passwords(setup, flags)?, project: None })
    }

    fn load(&self) -> Result<Project, Failure> {
        let sinks = vec![Box::new(self.setup.notices.clone()) as _];
        let engine = run::engine(self.setup, self.flags, Options::offline(true), sinks, false)?;
        let playbooks = self.playbooks.iter().filter_map(|name| playbook::load(&engine, name).ok());
        let mut plays: Vec<_> = playbooks.flat_map(|playbook| playbook.plays).collect();
        plays.push(engine.loading().lone_play(&dict! { "hosts" => "all:localhost" }, &absolute("."))?);
        let context = |play: &Arc<Play>| {
            let hosts = engine.play_hosts(play).ok()?.1.iter().map(ToString::to_string).collect();
            Some((engine.variable_context(play, None).ok()??, hosts))
        };
        let contexts = plays.iter().filter_map(context).collect();
        Ok((engine, contexts))
    }

    fn variable(&mut self, host: &str, names: &[&str]) -> Option<String> {
        if self.project.is_none() {
            self.project =
                Some(self.load().inspect_err(|failure| self.setup.notices.warning(&failure.diagnostic)).ok());
        }
        let (engine, plays) = self.project.as_ref()?.as_ref()?;
        let mut contexts = plays.iter().filter(|(_, hosts)| hosts.iter().any(|it| it == host));
        contexts.find_map(|(context, _)| names.iter().find_map(|name| engine.text_of(context, host, name)))
    }

    /// The run's own way, and then the same with what the flags say of a login.
    pub fn ways(&mut self, host: &str, recorded: &Endpoint) -> Vec<Endpoint> {
        let (mut login, mut escalation) = ((*recorded.login).clone(), recorded.escalation.clone());
        if let Some(escalation) = escalation.as_mut().filter(|it| it.password.is_some()) {
            let own = format!("ansible_{}_pass", escalation.method);
            let found = self.variable(host, &[&own, BECOME_VARIABLES[0], BECOME_VARIABLES[1]]);
            escalation.password = found.or(self.given[1].clone()).map(Password);
        }
        let mut logins = Vec::new();
        if let Login::Ssh(ssh) = &mut login {
            if ssh.password.is_some() {
                ssh.password = self.variable(host, &LOGIN_VARIABLES).or(self.given[0].clone()).map(Password);
            }
            let (mut other, flags) = (ssh.clone(), &self.flags.connection);
            other.password = self.given[0].clone().map(Password).or(other.password);
            other.user = flags.user.clone().or(other.user);
            other.private_key_file =
                flags.private_key.as_ref().map(callsheet_bytes::from_os).or(other.private_key_file);
            other.timeout_seconds = flags.timeout.unwrap_or(other.timeout_seconds);
            other.common_args = flags.ssh_common_args.clone().unwrap_or(other.common_args);
            other.extra_args = flags.ssh_extra_args.clone().unwrap_or(other.extra_args);
            logins.extend((other != *ssh).then_some(Login::Ssh(other)));
        }
        let endpoint = |login| Endpoint { login: Arc::new(login), escalation: escalation.clone() };
        [login].into_iter().chain(logins).map(endpoint).collect()
    }
}
