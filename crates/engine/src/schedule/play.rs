//! A play's prompts, hosts and batches.

use std::sync::Arc;

use callsheet_config::keys;
use callsheet_events::{Event, PlayInfo};
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, Play, Playbook, Prompt};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Str, Trust, Value, dict};
use parking_lot::Mutex;

use super::batch::{Batch, Gathering, PlayPolicy, Strategy};
use super::halt::Halt;
use super::play_hosts::PlayHosts;
use super::program::{Compiler, Instruction, Searching};
use super::state_machine::{HostState, Items};
use super::{recording, strategy};
use crate::Engine;
use crate::task::{flag, number};
use crate::vars::{Layers, PlayVars};

impl Engine {
    /// Runs the plays until one leaves no host of a batch standing. The recap is the caller's to ask for.
    pub fn run(self: &Arc<Self>, playbook: &Playbook) -> Result<(), Halt> {
        // A strategy that we lack is refused before any host is changed.
        for name in
            playbook.plays.iter().filter_map(|play| play.strategy.as_ref()?.as_text()).filter(|name| !name.has_braces())
        {
            Strategy::named(name).map_err(|error| error.at(name.span()))?;
        }
        self.emit(&Event::PlaybookStarted { path: &playbook.path, plays: playbook.plays.len() });
        for play in &playbook.plays {
            // Looking ahead is not worth a prompt.
            recording::check_stop(self, play.prompts.is_empty())?;
            if !self.run_play(play)? {
                break;
            }
        }
        recording::check_stop(self, false)
    }

    /// Forgets the facts of every host, for `--flush-cache`.
    pub fn flush_cache(&self) {
        let store = self.store();
        store
            .inventory
            .hosts()
            .iter()
            .copied()
            .chain(store.inventory.host("localhost"))
            .for_each(|host| store.clear_facts(host));
    }

    /// The play's variables, and the scope in which its own keywords are rendered.
    pub(crate) fn open(&self, play: &Play, prompted: &Dict) -> Result<(Arc<PlayVars>, Scope), Diagnostic> {
        if self.store().dir != play.head.dir {
            Arc::make_mut(&mut self.store.write()).enter_dir(&play.head.dir);
            self.templar.new_epoch();
        }
        let variables = Arc::new(PlayVars::new(play.head.clone(), prompted, &play.roles, self.project.settings.merge));
        let scope =
            Layers::new(self, variables.clone(), &play.context, [play.head.dir.clone()].into()).hostless_scope(self)?;
        Ok((variables, scope))
    }

    /// A play's patterns and the hosts that they match, in the order that it would take them.
    pub fn play_hosts(&self, play: &Play) -> Result<(Vec<String>, Vec<Str>), Halt> {
        let scope = self.open(play, &Dict::new())?.1;
        let (patterns, hosts) = self.matched_hosts(play, &scope)?;
        let (inventory, hosts) = (self.inventory(), self.ordered(play, &scope, hosts)?);
        Ok((patterns, hosts.iter().map(|host| inventory.name(*host).clone()).collect()))
    }

    pub fn play_name(&self, play: &Play) -> Result<Option<String>, Diagnostic> {
        Ok(rendered_name(play, &self.open(play, &Dict::new())?.1))
    }

    fn matched_hosts(&self, play: &Play, scope: &Scope) -> Result<(Vec<String>, Vec<HostId>), Halt> {
        let patterns = patterns(&play.head.hosts, scope)?;
        let hosts = self.select_hosts(&patterns).map_err(|error| error.at(play.head.hosts.span()))?;
        Ok((patterns, hosts))
    }

    fn ordered(&self, play: &Play, scope: &Scope, mut hosts: Vec<HostId>) -> Result<Vec<HostId>, Halt> {
        let inventory = self.inventory();
        let order = text(scope, play.order.as_ref())?.unwrap_or_else(|| "inventory".into());
        match order.as_str() {
            "inventory" | "reverse_inventory" => {}
            "sorted" | "reverse_sorted" => hosts.sort_by_key(|host| inventory.name(*host).as_str()),
            "shuffle" => fastrand::shuffle(&mut hosts),
            _ => {
                let error = Diagnostic::new(format!("Invalid 'order' specified for inventory hosts: {order}"));
                return Err(error
                    .at(play.order.as_ref().and_then(Value::span))
                    .hint("use inventory, reverse_inventory, sorted, reverse_sorted or shuffle")
                    .into());
            }
        }
        if order.starts_with("reverse") {
            hosts.reverse();
        }
        Ok(hosts)
    }

    /// False if no later play may run.
    fn run_play(self: &Arc<Self>, play: &Arc<Play>) -> Result<bool, Halt> {
        let (variables, scope) = self.open(play, &self.prompted(play)?)?;
        let (patterns, matched) = self.matched_hosts(play, &scope)?;
        let hosts = self.ordered(play, &scope, matched.clone())?;
        self.pass_on_warnings();
        let policy = self.policy(play, &scope, &variables)?;

        let mut info = PlayInfo {
            name: rendered_name(play, &scope).unwrap_or_else(|| patterns.join(",")),
            written_name: play.head.written_title(),
            pattern: patterns.join(","),
            hosts: Vec::new(),
            span: play.head.span,
            check: flag(&scope, &play.context, Keyword::CheckMode).ok().flatten().unwrap_or(self.options.check),
            lockstep: policy.strategy == Strategy::Linear,
        };
        if hosts.is_empty() {
            self.emit(&Event::PlayStarted(&info));
            self.after_play_started(play, &variables);
            self.emit(&Event::NoHostsMatched);
            return Ok(true);
        }
        let sizes = batch_sizes(&scope, play, hosts.len())?;
        drop(scope);
        let program = Compiler { engine: self, variables: &variables }.play(play, policy.force_handlers)?;
        let inventory = self.inventory();
        let names = matched.iter().map(|host| inventory.name(*host)).collect();
        let mut matched_in = Arc::downgrade(&inventory);
        drop(inventory);
        let play_hosts = Arc::new(Mutex::new(PlayHosts::new(patterns, names)));
        let mut run = self.run_state.lock();
        let once_unreachable = run.once_unreachable.clone();
        run.unreachable.extend(once_unreachable);
        drop(run);
        let (mut rest, mut is_last_play) = (hosts.as_slice(), false);
        for size in sizes.iter().chain(sizes.last().into_iter().cycle()) {
            if rest.is_empty() {
                break;
            }
            let ids;
            (ids, rest) = rest.split_at(rest.len().min(*size));
            // The batches are fixed, but each lists the hosts that match by then.
            if !matched_in.ptr_eq(&Arc::downgrade(&self.inventory())) {
                play_hosts.lock().match_again(self)?;
                matched_in = Arc::downgrade(&self.inventory());
            }
            let lost_before = self.run_state.lock().count_lost();
            let start = self.starting_state(play, &program, rest.len() + ids.len() == hosts.len());
            info.hosts = ids.iter().map(|id| self.inventory().name(*id).clone()).collect();
            self.emit(&Event::PlayStarted(&info));
            let variables = self.after_play_started(play, &variables);
            let batch = Batch::new(self, play, policy, variables, play_hosts.clone(), ids, &start);
            strategy::run(&batch, &start)?;
            let ends_play = batch.state.lock().ends_play;
            let run = &mut *self.run_state.lock();
            if ends_play {
                break;
            }
            if run.count_lost() == lost_before + ids.len() {
                return Ok(false);
            }
            // Exceeding it fails the whole batch, so the count above is off only if a host was lost twice.
            is_last_play |= run.exceeded_max_fail_percentage;
            run.once_unreachable.extend(&run.unreachable);
        }
        Ok(!is_last_play)
    }

    /// Where a batch's hosts begin: at the top, or just before the task that `--start-at-task` names. Tasks behind a
    /// dynamic include are not seen.
    fn starting_state(&self, play: &Play, program: &Items<Instruction>, is_first: bool) -> HostState<Instruction> {
        let mut state = HostState::new(program.clone());
        let seeking = self.run_state.lock().seeking.clone();
        let Some(pattern) = seeking else {
            if is_first {
                self.warm_up_python(play);
            }
            return state.after_gathering();
        };
        let named = |name: String| name == pattern || callsheet_regex::fnmatch(&pattern, &name);
        loop {
            let before = state.clone();
            match state.advance(&Searching, &mut Vec::new()) {
                Some(Instruction::Task(task)) if named(task.own_title()) || named(task.titled(task.own_title())) => {
                    self.run_state.lock().seeking = None;
                    return before.after_gathering();
                }
                Some(_) => {}
                None => return state,
            }
        }
    }

    /// The task that `--start-at-task` names, if no play has had it.
    pub fn unmatched_start_task(&self) -> Option<String> {
        self.run_state.lock().seeking.clone()
    }

    fn policy(&self, play: &Play, scope: &Scope, variables: &Arc<PlayVars>) -> Result<PlayPolicy, Halt> {
        let switch = |name: &str, value: &Option<Value>| {
            let invalid =
                |value: &str| Error::new(format!("`{name}` must be a boolean, not '{value}'")).at(play.head.span);
            text(scope, value.as_ref())?
                .map(|value| Value::from(value.as_str()).as_bool_like().ok_or_else(|| invalid(&value)))
                .transpose()
        };
        let strategy =
            text(scope, play.strategy.as_ref())?.or(self.config.text(keys::DEFAULT_STRATEGY)).unwrap_or_default();
        let setting = self.config.text(keys::DEFAULT_GATHERING).unwrap_or_default();
        let gathers = switch("gather_facts", &play.gather_facts)?.unwrap_or(setting != "explicit")
            && Compiler { engine: self, variables }.selects(&play.gathering)?;
        Ok(PlayPolicy {
            strategy: Strategy::named(&strategy).map_err(|error| error.at(play.head.span))?,
            debugs_failures: callsheet_source::short_name(&strategy) == "debug"
                || self.config.flag(keys::ENABLE_TASK_DEBUGGER),
            force_handlers: switch("force_handlers", &play.force_handlers)?
                .unwrap_or(self.config.flag(keys::DEFAULT_FORCE_HANDLERS)),
            gathering: match (gathers, setting.as_str()) {
                (false, _) => Gathering::Never,
                (true, "smart") => Gathering::IfUnknown,
                (true, _) => Gathering::Always,
            },
            max_fail_percentage: number(scope, "max_fail_percentage", play.max_fail_percentage.as_ref())?,
        })
    }

    fn prompted(&self, play: &Play) -> Result<Dict, Halt> {
        let mut answers = Dict::new();
        for prompt in play.prompts.iter().filter(|prompt| !self.options.extra_vars.contains(&prompt.name)) {
            answers.insert(prompt.name.as_str(), self.answer(prompt, &self.open(play, &Dict::new())?.1)?);
        }
        Ok(answers)
    }

    fn answer(&self, prompt: &Prompt, scope: &Scope) -> Result<Value, Halt> {
        let options = scope.render_args(&prompt.options)?;
        let option = |name| options.get(name).filter(|value| !value.is_none());
        let is_on = |name, default| option(name).and_then(Value::as_bool_like).unwrap_or(default);
        let question = match (option("prompt"), option("default")) {
            (Some(text), Some(default)) => format!("{text} [{default}]: "),
            (Some(text), None) => format!("{text}: "),
            (None, _) => format!("{}: ", prompt.name),
        };
        let (mut typed, echo) = (None, !is_on("private", true));
        self.emit(&Event::Prompting { name: &prompt.name, is_private: !echo });
        let asks = self.console.is_interactive() && self.options.offline.is_none();
        while asks && self.console.is_interactive() {
            typed = self.console.ask(&question, echo);
            if typed.is_none()
                || !is_on("confirm", false)
                || typed == self.console.ask(&format!("confirm {question}"), echo)
            {
                break;
            }
            self.emit(&Event::Said("***** VALUES ENTERED DO NOT MATCH ****"));
        }
        if !asks {
            self.warn(Diagnostic::new("Not prompting as we are not in interactive mode"));
        }
        let answer = match (typed, option("default")) {
            (Some(typed), default) if !typed.is_empty() || default.is_none() => typed,
            (_, default) => default.cloned().unwrap_or_default().to_text(),
        };
        if !echo {
            self.conceal(&answer);
        }
        let Some(scheme) = option("encrypt") else {
            return Ok(
                Str::new(answer, if is_on("unsafe", false) { Trust::Unsafe } else { Trust::Trusted }, None).into()
            );
        };
        let given =
            dict! { "answer" => answer, "scheme" => scheme, "salt" => option("salt"), "size" => option("salt_size") };
        let hashing =
            Str::new("answer | ansible.builtin.password_hash(scheme, salt=salt, salt_size=size)", Trust::Trusted, None);
        Ok(scope.with(given).evaluate(&hashing)?)
    }
}

fn text(scope: &Scope, value: Option<&Value>) -> Result<Option<String>, Error> {
    Ok(value
        .map(|value| scope.render(value))
        .transpose()?
        .filter(|value| !matches!(value, Value::Omit | Value::None))
        .map(|value| value.to_text()))
}

fn rendered_name(play: &Play, scope: &Scope) -> Option<String> {
    let name = play.head.name.as_ref()?;
    Some(scope.render(name).unwrap_or_else(|_| name.clone()).to_text()).filter(|name| !name.is_empty())
}

/// A play's `hosts`, rendered. A blank pattern is refused, since it would stand for every host.
fn patterns(written: &Value, scope: &Scope) -> Result<Vec<String>, Error> {
    let hosts = scope.render(written).map_err(|error| error.explain(|it| it.note("needed by the play's `hosts`")))?;
    let pattern = |member: &Value| match member.as_str() {
        Some(text) if text.trim().is_empty() => Err("is required, and cannot have empty values".to_owned()),
        Some(text) => Ok(text.to_owned()),
        None => Err(format!("must be a pattern or a list of them, and holds {}", member.repr())),
    };
    let members = if hosts.is_none() { &[] } else { hosts.one_or_many() };
    let patterns: Result<_, _> = members.iter().filter(|member| !matches!(member, Value::Omit)).map(pattern).collect();
    patterns.map_err(|problem| Error::new(format!("the field 'hosts' {problem}")).at(written.span()))
}

/// The last size repeats.
fn batch_sizes(scope: &Scope, play: &Play, hosts: usize) -> Result<Vec<usize>, Error> {
    let serial = play.serial.as_ref().map(|serial| scope.render(serial)).transpose()?.unwrap_or_default();
    let size = |size: &Value| {
        let amount = number(scope, "serial", Some(size)).map_err(|error| error.at(play.head.span))?.unwrap_or(0.0);
        Ok(match size.as_str().is_some_and(|text| text.ends_with('%')) {
            true => ((amount / 100.0 * hosts as f64) as usize).max(1),
            false if amount < 1.0 => hosts,
            false => amount as usize,
        })
    };
    match serial.as_list() {
        Some([]) => Ok(vec![hosts]),
        sizes => sizes.unwrap_or(std::slice::from_ref(&serial)).iter().map(size).collect(),
    }
}
