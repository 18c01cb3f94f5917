//! What an undo would do on each host, and doing it.

use std::collections::BTreeMap;

use callsheet_connection::{Endpoint, Link, Login};
use callsheet_protocol::undo::{Action, Item, RecordId, Report, Verdict};
use callsheet_source::Diagnostic;
use parking_lot::Mutex;

use crate::hosts::{Problem, WIDTH, ask, in_parallel};
use crate::log::{Entry, Log};

pub struct Finding {
    pub host: String,
    pub outcome: Outcome,
}

pub enum Outcome {
    Item(Item),
    /// The record could not be used, for this reason.
    Failed(String),
    Unreachable(String),
}

/// A record that its host has described.
struct Found {
    index: usize,
    host: String,
    endpoint: Endpoint,
    id: RecordId,
    report: Report,
}

/// The records on one machine, which may have several users and several names in the inventory.
#[derive(Default)]
struct Machine {
    records: Vec<Found>,
    problems: Vec<(String, Problem)>,
}

pub struct Plan<'a> {
    log: Mutex<&'a mut Log>,
    link: &'a dyn Link,
    machines: Vec<Machine>,
}

impl Finding {
    fn of_problem(host: &str, Problem { message, is_unreachable }: Problem) -> Self {
        Self {
            host: host.into(),
            outcome: if is_unreachable { Outcome::Unreachable(message) } else { Outcome::Failed(message) },
        }
    }

    fn of_item(found: &Found, item: Item) -> Self {
        Self { host: found.host.clone(), outcome: Outcome::Item(item) }
    }
}

fn address(log: &Log, host: &str) -> Option<(String, Option<u16>)> {
    match &*log.records[log.latest[host]].endpoints.last()?.login {
        Login::Local => None,
        Login::Ssh(ssh) => Some((ssh.host.clone(), ssh.port)),
    }
}

impl<'a> Plan<'a> {
    /// `ways` turns an endpoint of the run, which lacks its passwords, into those to try for a host.
    pub fn make(
        log: &'a mut Log,
        link: &'a dyn Link,
        is_chosen: impl Fn(&str) -> bool,
        mut ways: impl FnMut(&str, &Endpoint) -> Vec<Endpoint>,
        diff: bool,
    ) -> Self {
        let chosen = log.open_records().filter(|(_, record)| is_chosen(&record.host));
        let chosen: Vec<(_, _, Vec<_>)> = chosen
            .map(|(index, it)| (index, it, it.endpoints.iter().rev().flat_map(|way| ways(&it.host, way)).collect()))
            .collect();
        let answers = in_parallel(&chosen, WIDTH, |(index, record, endpoints)| {
            let (id, mut problem) = (log.record_id(*index), None);
            for endpoint in endpoints {
                match ask(link, (endpoint, &id), Action::Describe { diff }, None) {
                    Ok(report) if report.has_record => {
                        let (index, host, endpoint) = (*index, record.host.clone(), endpoint.clone());
                        return Ok(Some(Found { index, host, endpoint, id, report }));
                    }
                    Ok(_) if !record.must_exist => return Ok(None),
                    Ok(_) => problem = Some(Problem::from("its record has expired, or was removed".to_owned())),
                    Err(error) => problem = problem.or(Some(error)),
                }
            }
            problem.map_or(Ok(None), Err)
        });
        let mut machines: BTreeMap<_, Machine> = BTreeMap::new();
        for ((_, record, _), answer) in chosen.iter().zip(answers) {
            let machine = machines.entry(address(log, &record.host)).or_default();
            match answer {
                Ok(found) => machine.records.extend(found),
                Err(problem) => machine.problems.push((record.host.clone(), problem)),
            }
        }
        Self { log: Mutex::new(log), link, machines: machines.into_values().collect() }
    }

    /// What the hosts expect.
    pub fn findings(&self) -> Vec<Finding> {
        self.machines.iter().flat_map(Machine::expected).collect()
    }

    /// Undoes up to `width` machines at a time, and tells what came of it.
    pub fn carry_out(&self, width: usize, force: bool) -> Result<Vec<Finding>, Diagnostic> {
        self.log.lock().add(Entry::Undoing)?;
        Ok(in_parallel(&self.machines, width, |machine| self.undo(machine, force)).into_iter().flatten().collect())
    }

    fn undo(&self, machine: &Machine, force: bool) -> Vec<Finding> {
        let mut findings: Vec<Vec<Finding>> = machine.records.iter().map(|_| Vec::new()).collect();
        let mut steps = machine.restores(force);
        let has_restarts = |at: &usize| machine.records[*at].report.items.iter().any(|item| item.is_restart);
        steps.extend((0..machine.records.len()).filter(has_restarts).map(|at| (at, Action::Restart { force })));
        for (position, (at, action)) in steps.iter().enumerate() {
            let (found, own) = (&machine.records[*at], &mut findings[*at]);
            match ask(self.link, (&found.endpoint, &found.id), action.clone(), None) {
                Ok(report) if report.has_record => {
                    own.extend(report.items.into_iter().map(|it| Finding::of_item(found, it)))
                }
                Ok(_) => own.push(Finding::of_problem(&found.host, "its record was removed".to_owned().into())),
                Err(problem) => own.push(Finding::of_problem(&found.host, problem)),
            }
            // At once, since a later step may remove the record's user.
            let is_done = |finding: &Finding| matches!(&finding.outcome, Outcome::Item(item) if item.verdict.is_done());
            if steps[position + 1..].iter().all(|(later, _)| later != at)
                && own.iter().all(is_done)
                && self.log.lock().add(Entry::Undone { record: found.index }).is_ok()
            {
                // Otherwise it expires.
                let _ = ask(self.link, (&found.endpoint, &found.id), Action::Forget, None);
            }
        }
        machine.problem_findings().chain(findings.into_iter().flatten()).collect()
    }
}

impl Machine {
    fn problem_findings(&self) -> impl Iterator<Item = Finding> {
        self.problems.iter().map(|(host, problem)| Finding::of_problem(host, problem.clone()))
    }

    fn expected(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.problem_findings().collect();
        for found in &self.records {
            let others = || self.records.iter().filter(|it| it.index != found.index).flat_map(|it| &it.report.items);
            for mut item in found.report.items.iter().cloned() {
                // Another user's part of the same run, which is undone first, looks like a later change.
                let explains = |other: &Item| {
                    other.sequence > item.sequence
                        && !other.verdict.is_done()
                        && other
                            .name
                            .strip_prefix(&item.name)
                            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                if item.verdict == Verdict::ChangedSince && others().any(explains) {
                    item.verdict = Verdict::Pending;
                }
                findings.push(Finding::of_item(found, item));
            }
        }
        findings
    }

    /// The run's calls backwards, as stretches that are each in one record.
    fn restores(&self, force: bool) -> Vec<(usize, Action)> {
        let of_record = |(at, found): (usize, &Found)| {
            let sequences = &found.report.sequences;
            sequences.iter().copied().chain(sequences.is_empty().then_some(0)).map(|it| (it, at)).collect::<Vec<_>>()
        };
        let mut calls: Vec<_> = self.records.iter().enumerate().flat_map(of_record).collect();
        calls.sort_unstable();
        let stretches = calls.chunk_by(|one, other| one.1 == other.1).rev();
        stretches.map(|it| (it[0].1, Action::Restore { sequences: it[0].0..=it[it.len() - 1].0, force })).collect()
    }
}
