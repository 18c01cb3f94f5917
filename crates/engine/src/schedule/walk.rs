//! A set of hosts going through blocks, roles and tasks in step.

use std::sync::Arc;

use callsheet_events::Event;
use callsheet_playbook::{Block, Keyword, Node, RoleBody, Task, is_identifier};
use callsheet_source::{Diagnostic, Span};
use callsheet_templar::Scope;
use callsheet_value::Value;

use super::absence::Absence;
use super::batch::{Batch, Seat};
use super::commit::Occasion;
use super::passage::Passage;
use super::{Flow, Halt, Stop};
use crate::actions::bypasses_host_loop;
use crate::pool::Gate;
use crate::slots::SLOT_COUNT;
use crate::task::{Report, Step, flag, holds_back, keyword, number};

pub(super) struct Walker<'a> {
    pub batch: &'a Batch,
    /// Whether a failure here leads to a `rescue`.
    pub rescuing: bool,
    /// Whether a failure here leads to an `always`. Ansible then leaves it out of `max_fail_percentage`.
    pub before_always: bool,
    /// The tasks whose failure has been fatal for all.
    pub fatal_tasks: Vec<Option<Span>>,
    pub in_handlers: bool,
    /// Which of the play's sections is being walked.
    pub section: usize,
    pub absences: Vec<Absence>,
    /// The id of the task to start at.
    start: Option<u64>,
}

impl<'a> Walker<'a> {
    pub fn new(batch: &'a Batch, start: Option<u64>) -> Self {
        let (rescuing, before_always, fatal_tasks, in_handlers, section, absences) = Default::default();
        Self { batch, rescuing, before_always, fatal_tasks, in_handlers, section, absences, start }
    }

    pub fn play(&mut self, seats: Vec<Seat>) -> Flow<()> {
        let first = &self.batch.play.sections[0];
        let gathered = self.gather(seats)?;
        self.note_missed(0, first);
        self.sections(gathered.going, 0, first)?;
        self.catch_up()
    }

    /// Walks `rest`, which is what remains of the section `from`, and then the later sections.
    pub fn sections(&mut self, seats: Vec<Seat>, from: usize, rest: &[Node]) -> Flow<()> {
        let batch = self.batch;
        let mut passage = Passage::of(seats);
        let later = batch.play.sections[from + 1..].iter().map(Vec::as_slice);
        for (offset, section) in [rest].into_iter().chain(later).enumerate() {
            self.section = from + offset;
            passage.failed.clear();
            passage.then(|seats| self.nodes(section, seats))?;
            if !batch.terms.force_handlers {
                passage.failed.clear();
            }
            passage.then_regardless(|seats| self.flush(seats))?;
        }
        Ok(())
    }

    fn gather(&mut self, seats: Vec<Seat>) -> Flow<Passage> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        let policy = engine.config.text("DEFAULT_GATHERING").unwrap_or_default();
        if !batch.terms.gather_facts.unwrap_or(policy != "explicit") {
            return Ok(Passage::of(seats));
        }
        let is_known = |seat: &Seat| {
            policy == "smart"
                && engine.world().learned(batch.hosts[*seat]).facts.raw.contains("_ansible_facts_gathered")
        };
        let (known, unknown): (Vec<_>, Vec<_>) = seats.into_iter().partition(is_known);
        let start = self.start.take();
        let mut passage = Passage::of(unknown);
        passage.then(|seats| self.task(&batch.play.gathering, seats))?;
        self.start = start;
        passage.join(Passage::of(known));
        Ok(passage)
    }

    pub fn nodes(&mut self, nodes: &[Node], seats: Vec<Seat>) -> Flow<Passage> {
        let mut passage = Passage::of(seats);
        for (index, node) in nodes.iter().enumerate() {
            let known = self.absences.len();
            passage.then(|seats| match node {
                Node::Task(task) => self.task(task, seats),
                Node::Block(block) => self.block(block, seats),
                Node::Role(body) => self.role(body, seats),
            })?;
            self.note_missed(known, &nodes[index + 1..]);
        }
        Ok(passage)
    }

    /// Whether the tags leave anything of these. A `rescue` of which they leave nothing rescues nobody.
    fn has_tasks(&self, nodes: &[Node]) -> bool {
        let engine = &self.batch.engine;
        nodes.iter().any(|node| match node {
            Node::Task(_) if self.in_handlers => true,
            Node::Task(task) => {
                engine.tags(&self.batch.variables(), &task.context).map_or(true, |it| engine.selects(&it))
            }
            Node::Block(block) => [&block.tasks, &block.rescue, &block.always].iter().any(|part| self.has_tasks(part)),
            Node::Role(_) => true,
        })
    }

    fn block(&mut self, block: &Block, seats: Vec<Seat>) -> Flow<Passage> {
        let (has_rescue, has_always) = (self.has_tasks(&block.rescue), self.has_tasks(&block.always));
        let recorder = self.batch.engine.recorder().filter(|_| has_rescue);
        let (outer, began) = ((self.rescuing, self.before_always), recorder.map(|recorder| recorder.now()));
        self.rescuing |= has_rescue;
        self.before_always |= has_always;
        let known = self.absences.len();
        let mut passage = self.nodes(&block.tasks, seats)?;
        self.rescuing = outer.0;
        if self.start.is_some() || !has_rescue && !has_always {
            self.before_always = outer.1;
            return Ok(passage);
        }
        let mut state = self.batch.state.lock();
        let mut doomed: Vec<_> =
            passage.failed.extract_if(.., |seat| std::mem::take(&mut state.seats[*seat].doomed)).collect();
        drop(state);
        if has_rescue {
            let mut failed = std::mem::take(&mut passage.failed);
            failed.sort();
            self.apart(&mut passage, |walker| {
                let rescued = walker.nodes(&block.rescue, failed)?;
                if let (Some(recorder), Some(began)) = (recorder, began) {
                    rescued.going.iter().for_each(|seat| recorder.rescued(&walker.batch.names[*seat], began));
                }
                Ok(rescued)
            })?;
            doomed.drain(..).for_each(|seat| self.fail(seat, &mut passage));
        }
        self.before_always = outer.1;
        self.note_missed(known, &block.always);
        passage.then_regardless(|seats| self.nodes(&block.always, seats))?;
        if has_always && !passage.failed.is_empty() {
            let state = self.batch.state.lock();
            let forgiven: Vec<_> = passage.failed.extract_if(.., |seat| state.seats[*seat].forgiven).collect();
            drop(state);
            passage.join(Passage::of(forgiven));
        }
        passage.failed.extend(doomed);
        Ok(passage)
    }

    fn role(&mut self, body: &RoleBody, seats: Vec<Seat>) -> Flow<Passage> {
        let definition = &body.role.definition;
        let known = self.absences.len();
        let mut passage = self.nodes(&body.dependencies, seats)?;
        self.note_missed(known, &body.tasks);
        let state = self.batch.state.lock();
        let has_run = |seat: &mut Seat| {
            !definition.allow_duplicates && state.seats[*seat].roles.get(&definition.key) == Some(&true)
        };
        let mut done = Passage::of(passage.going.extract_if(.., has_run).collect());
        drop(state);
        self.apart(&mut done, |walker| {
            passage.then(|seats| walker.nodes(&body.tasks, seats))?;
            let left = std::mem::take(&mut passage.left_role);
            passage.join(Passage::of(left));
            let mut state = walker.batch.state.lock();
            for seat in &passage.going {
                state.seats[*seat].roles.entry(definition.key.clone()).and_modify(|ended| *ended = true);
            }
            Ok(passage)
        })?;
        Ok(done)
    }

    pub fn task(&mut self, task: &Arc<Task>, seats: Vec<Seat>) -> Flow<Passage> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        if engine.is_interrupted() {
            return Err(Halt::Interrupted.into());
        }
        if engine.console.is_gone() {
            return Err(Diagnostic::new("standard output was closed, so no further task was started").into());
        }
        if let Some(stop) = batch.state.lock().stop.clone() {
            return Err(stop);
        }
        self.start.take_if(|start| *start == task.id);
        let variables = batch.variables();
        let tags = engine.tags(&variables, &task.context)?;
        if self.start.is_some() || !(self.in_handlers || engine.selects(&tags)) {
            return Ok(Passage::of(seats));
        }
        let (mut step, scope) =
            Step::new(engine, variables, task, tags, batch.hosts[seats[0]]).map_err(Halt::Invalid)?;
        // One host stands for all, so that the cost does not grow with their number.
        if batch.is_lockstep() || seats[0] == 0 {
            engine.warn_of_reserved(&step.target(batch.hosts[seats[0]])?.variables);
        }
        if task.context.values(Keyword::Notify).next().is_some() && engine.config.flag("ERROR_ON_MISSING_HANDLER") {
            step.handlers = Some(self.known_handlers());
        }
        if task.native() == Some("meta") {
            drop(scope);
            return self.meta(step, seats);
        }
        if !self.is_wanted(&step.info.name) {
            return Ok(Passage::of(seats));
        }
        check_register(task)?;
        let (occasion, limit) = self.occasion(&step, &scope)?;
        drop(scope);
        let runners = if occasion.once { &seats[..1] } else { &seats[..] };
        let at_once = limit.min(if batch.is_lockstep() { runners.len() } else { batch.hosts.len() });
        step.needs_slots = engine.slots.is_some() && at_once > SLOT_COUNT;
        let info = step.info.clone();
        engine.emit(&Event::TaskStarted { task: &info, hosts: runners.len() });
        let reports = self.dispatch(step, runners, limit)?;
        engine.emit(&Event::TaskEnded(&info));
        if engine.is_interrupted() {
            return Err(Halt::Interrupted.into());
        }
        let (passage, includes) = self.commit(task, &info, occasion, seats, reports)?;
        self.include(task, &info, includes, passage, occasion.fatal)
    }

    /// How the task concerns other hosts, and how many may run it at once.
    fn occasion(&self, step: &Step, scope: &Scope) -> Result<(Occasion, usize), Diagnostic> {
        let (engine, task, context) = (&step.engine, &step.task, &step.task.context);
        let bypasses = task.resolved.as_deref().is_some_and(bypasses_host_loop);
        let run_once = flag(scope, context, Keyword::RunOnce)? == Some(true);
        let once = bypasses || holds_back(engine, scope, context, Keyword::RunOnce)? == Some(true);
        let fatal = holds_back(engine, scope, context, Keyword::AnyErrorsFatal)?
            .unwrap_or_else(|| engine.config.flag("ANY_ERRORS_FATAL"));
        let throttle = number(scope, "throttle", keyword(scope, context, Keyword::Throttle)?.as_ref())?;
        let limit = throttle
            .filter(|throttle| *throttle >= 1.0)
            .map_or(engine.width, |throttle| engine.width.min(throttle as usize));
        if self.batch.is_lockstep() {
            let ignores_errors = flag(scope, context, Keyword::IgnoreErrors).is_ok_and(|on| on == Some(true));
            return Ok((Occasion { once, run_once, fatal, ignores_errors }, limit));
        }
        if bypasses {
            let error = format!(
                "The '{}' module bypasses the host loop, which is not supported in the free strategy",
                task.action
            );
            return Err(Diagnostic::new(error).at(task.span).hint("move it to a play with the linear strategy"));
        }
        for keyword in [run_once.then_some("run_once"), fatal.then_some("any_errors_fatal")].into_iter().flatten() {
            engine.warn(
                Diagnostic::new(format!(
                    "Using {keyword} with the free strategy is not supported; each host runs on its own"
                ))
                .at(task.span),
            );
        }
        Ok((Occasion::default(), limit))
    }

    /// Runs the task for the hosts. The step is gone afterwards, so that effects need copy nothing.
    fn dispatch(&self, step: Step, seats: &[Seat], limit: usize) -> Flow<Vec<Report>> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        let hosts: Vec<_> = seats.iter().map(|seat| batch.hosts[*seat]).collect();
        if !batch.is_lockstep() {
            let run = || batch.in_flight.pass(|| step.run(hosts[0]).map_err(Halt::Invalid));
            if limit == engine.width {
                return Ok(vec![run()?]);
            }
            let throttle = batch
                .state
                .lock()
                .throttles
                .entry(step.task.span)
                .or_insert_with(|| Arc::new(Gate::new(limit)))
                .clone();
            return Ok(vec![throttle.pass(run)?]);
        }
        let reports = engine.pool.map(hosts.len(), limit, move |index| {
            if step.engine.is_interrupted() {
                Err(Stop::Halt(Halt::Interrupted))
            } else {
                Ok(step.run(hosts[index]).map_err(Halt::Invalid)?)
            }
        });
        reports.into_iter().collect()
    }

    /// Asks, under `--step`.
    fn is_wanted(&self, name: &str) -> bool {
        let engine = &self.batch.engine;
        if !engine.options.step || !engine.ledger.lock().stepping {
            return true;
        }
        let question = format!("Perform task: TASK: {name} (N)o/(y)es/(c)ontinue: ");
        let answer = engine.console.ask(&question, true).unwrap_or_default();
        engine.emit(&Event::Said(&format!("\n{question:*<77}***")));
        let answer = answer.trim().to_lowercase();
        let continues = matches!(answer.as_str(), "c" | "continue");
        engine.ledger.lock().stepping = !continues;
        continues || Value::from(answer).as_bool_like() == Some(true)
    }
}

fn check_register(task: &Task) -> Result<(), Diagnostic> {
    let Some(name) = &task.register else { return Ok(()) };
    if name.as_dict().is_some() || name.as_str().is_some_and(|name| name.is_empty() || is_identifier(name)) {
        return Ok(());
    }
    let error = Diagnostic::new(format!("Invalid variable name in 'register' specified: '{name}'"));
    Err(error.at(task.span).hint("use letters, digits and underscores, and start with a letter"))
}
