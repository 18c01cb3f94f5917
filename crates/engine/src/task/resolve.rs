//! From a task as written to a call: its condition, delegate, mode and arguments.

use std::sync::{Arc, OnceLock};

use callsheet_config::keys;
use callsheet_connection::Login;
use callsheet_events::Delegate;
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, parse_pairs};
use callsheet_search::Resolved;
use callsheet_source::Span;
use callsheet_templar::{Error, Scope, is_template};
use callsheet_value::{Dict, Str, Value, dict};

use super::connection::TargetHost;
use super::step::{keyword, resolved};
use super::{Call, Mode, Step, flag, number, omit};
use crate::actions::ActionSpec;

/// The first condition that does not hold.
pub(crate) fn first_false_condition<'c>(scope: &Scope, conditions: &'c [Value]) -> Result<Option<&'c Value>, Error> {
    first_false_condition_near(scope, conditions, None)
}

/// As `first_false_condition`, for the conditions of the task at `place`.
pub(super) fn first_false_condition_near<'c>(
    scope: &Scope,
    conditions: &'c [Value],
    place: Option<Span>,
) -> Result<Option<&'c Value>, Error> {
    for condition in conditions {
        let holds = scope.condition_near(condition, place).map_err(|error| {
            error.explain(|mut cause| {
                cause.message = format!("The conditional check '{condition}' failed. The error was: {}", cause.message);
                cause.at(condition.span())
            })
        })?;
        if !holds {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

pub(super) fn skipped(condition: &Value) -> Dict {
    dict! { "changed" => false, "skipped" => true, "skip_reason" => "Conditional result was False", "false_condition" => condition }
}

impl Step {
    /// When it cannot be told, the result is hidden.
    pub(super) fn hides(&self, scope: &Scope) -> Result<bool, Error> {
        Ok(flag(scope, &self.task.context, Keyword::NoLog)?.unwrap_or(self.engine.defaults.no_log))
    }

    pub(crate) fn call(&self, host: HostId, own: TargetHost) -> Result<Call<'_>, Error> {
        let (task, options) = (&self.task, &self.engine.options);
        let mut scope = own.scope.clone();
        // It is rendered before the task runs, so it can't read the task's own result.
        flag(&scope, &task.context, Keyword::IgnoreErrors)?;
        let timeout = number(&scope, "timeout", keyword(&scope, &task.context, Keyword::Timeout)?.as_ref())?;
        if let (Some(timeout), Some(max)) = (timeout, self.engine.rules.max_timeout)
            && !(0.0..=max).contains(&timeout)
        {
            return Err(Error::new(format!("Timeout {timeout} is invalid, it must be between 0 and {max}.")));
        }
        let mode = Mode {
            check: flag(&scope, &task.context, Keyword::CheckMode)?.unwrap_or(options.check),
            diff: flag(&scope, &task.context, Keyword::Diff)?.unwrap_or(options.diff),
            no_log: self.hides(&scope)?,
            timeout_seconds: timeout.map_or(self.engine.defaults.task_timeout, |seconds| seconds as u64),
            async_seconds: number(&scope, "async", task.async_limit.as_ref())?.unwrap_or(0.0) as u64,
        };
        let item = own.item.clone();
        let (mut target, mut delegate, mut facts_for, mut moves_facts) = (own, None, None, false);
        if let Some(name) = self.delegate_name(&scope)? {
            let id;
            let own_variables = target.variables.clone();
            (target, id) = self.delegate(name, &target)?;
            let address = target.address().ok().flatten().filter(|address| *address != *target.name);
            scope = scope.with(own_variables.implied_by_delegate(&target.name, &target.variables, &target.scope)?);
            scope = scope.with(dict! { "ansible_delegated_vars" => dict! { &target.name => target.scope.as_value() } });
            moves_facts = flag(&scope, &task.context, Keyword::DelegateFacts)? == Some(true);
            facts_for = id.filter(|_| moves_facts);
            let mut known = Delegate { address, ..Delegate::named(target.name.clone()) };
            if let Some(route) = options.is_for_runner.then(|| target.route(self, &scope).ok()).flatten() {
                if let Login::Ssh(ssh) = &*route.endpoint.login {
                    (known.user, known.port) = (ssh.user.clone(), ssh.port);
                }
                known.connection = Some(route.connection);
            }
            delegate = Some(known);
        }
        let action = resolved(&self.engine, task, &scope)?;
        Ok(Call {
            step: self,
            host,
            mode,
            spec: ActionSpec::of(&action),
            args: self.arguments(&scope, &action)?,
            scope,
            action,
            target,
            item,
            delegate,
            loses_facts: moves_facts && facts_for.is_none(),
            facts_for,
            route: OnceLock::new(),
            environment: OnceLock::new(),
            operations: Default::default(),
        })
    }

    /// A template that gives no name is an error: the task was not meant for its own host.
    pub(super) fn delegate_name(&self, scope: &Scope) -> Result<Option<Str>, Error> {
        for written in self.task.context.values(Keyword::DelegateTo).take_while(|written| written.is_truthy()) {
            let name = scope.render(written);
            let problem =
                match name.map_err(|error| error.explain(|it| it.note("needed by the `delegate_to` keyword")))? {
                    Value::Omit => continue,
                    empty if !empty.is_truthy() => format!("Empty hostname produced from delegate_to: \"{written}\""),
                    many @ (Value::List(_) | Value::Dict(_)) => format!("delegate_to must name one host, not {many}"),
                    name => return Ok(Some(name.to_text().into())),
                };
            let error = Error::new(problem).at(written.span());
            return Err(error.explain(|it| it.hint("give one host's name, or `omit` for the task's own host")));
        }
        Ok(None)
    }

    /// A delegate sees the play's and the task's variables over its own. One that is in no inventory has those of
    /// `all`.
    fn delegate(&self, name: Str, own: &TargetHost) -> Result<(TargetHost, Option<HostId>), Error> {
        let store = &self.layers.store;
        let id = store.inventory.host(&name);
        let mut variables = self.layers.variables(&self.engine, id.map(|id| store.host(id)))?;
        if id.is_none() {
            variables.of_all = Some(store.inventory.group_variables("all")?);
        }
        let variables = Arc::new(variables);
        let mut overlay = own.overlay.clone();
        // Facts that earlier items set belong to the task's own host.
        overlay.retain(|name, _| {
            !name.as_str().is_some_and(|name| name.starts_with("ansible_") && !name.starts_with("ansible_loop"))
        });
        // As in Ansible, so that a task's `vars` can still reach its own host's through `hostvars`.
        overlay.insert("inventory_hostname", &own.name);
        let scope = self.layers.scope(&self.engine, variables.clone());
        let scope = scope.watched_by(own.scope.lookahead().cloned()).with(overlay.clone());
        Ok((TargetHost { name, variables, scope, overlay, item: None, held: own.held.clone() }, id))
    }

    fn arguments(&self, scope: &Scope, action: &Resolved) -> Result<Dict, Error> {
        let task = &self.task;
        let mut written = task.args.clone();
        let spec = ActionSpec::of(action);
        let raw: Dict = spec.unrendered.iter().filter_map(|name| Some((*name, written.remove(name)?))).collect();
        let mut args = scope.render_args(&written)?;
        if args.keys().any(|name| name.as_text().is_some_and(is_template)) {
            args = args.iter().map(|(name, value)| Ok((scope.render(name)?, value))).collect::<Result<_, Error>>()?;
        }
        let mut weaker = self.module_defaults(scope, action)?;
        for template in &task.arg_templates {
            match scope.render(template)? {
                Value::Dict(more) => weaker.extend(more.iter().filter(|(_, value)| !matches!(value, Value::Omit))),
                Value::Omit => {}
                Value::Str(text) if text.trust() == callsheet_value::Trust::Trusted && text.contains('=') => {
                    weaker.extend(parse_pairs(&text, false)?.iter())
                }
                other => {
                    let error = Error::new(format!("invalid or malformed argument: '{other}'")).at(template.span());
                    return Err(error
                        .explain(|it| it.hint("write each option as key=value, and quote values that hold spaces")));
                }
            }
        }
        // An argument that is omitted takes its default away with it.
        if !weaker.is_empty() {
            weaker.retain(|name, _| task.args.get_any(name).is_none());
            args = weaker.merged(&args, false);
        }
        args = if spec.reaches_host() { omit::for_host(&args)? } else { omit::without_keys(&args) };
        if !raw.is_empty() {
            args.extend(raw.iter());
        }
        Ok(args)
    }

    pub(crate) fn module_defaults(&self, scope: &Scope, action: &Resolved) -> Result<Dict, Error> {
        let (context, catalog) = (&self.task.context, &self.engine.project.catalog);
        let is_member = |group: &str| {
            let in_collections = context
                .collections
                .iter()
                .filter(|_| !group.contains('.'))
                .map(|collection| format!("{collection}.{group}"));
            let checks = self.engine.config.flag(keys::VALIDATE_ACTION_GROUP_METADATA);
            let mut found = in_collections.chain([group.to_owned()]).map(|group| catalog.action_group(&group, checks));
            let members = found.find(|members| !members.is_empty());
            catalog.take_warnings().into_iter().for_each(|warning| self.engine.warn(warning));
            members.is_some_and(|members| members.contains(&action.name))
        };
        // A short name stands for the builtin module too, even where the project has its own.
        let is_named = |name: &str| {
            action.name.strip_prefix("ansible.builtin.") == Some(name.trim_start_matches("ansible.legacy."))
                || catalog.action(name, &context.collections).is_ok_and(|named| named.name == action.name)
        };
        // By group, then for the module itself. An inner entry replaces the outer one whole.
        let (mut groups, mut own) = (Dict::new(), None);
        for (key, defaults) in context.module_defaults.iter().flat_map(Dict::iter) {
            let name = key.to_text();
            match name.strip_prefix("group/") {
                Some(group) if is_member(group) => drop(groups.insert(key, defaults)),
                None if is_named(&name) => own = Some(defaults),
                _ => {}
            }
        }
        let mut merged = Dict::new();
        for defaults in groups.values().chain(own) {
            let rendered = match defaults {
                Value::Dict(defaults) => scope.render_args(defaults)?.into(),
                template => scope.render(template)?,
            };
            merged.extend(rendered.as_dict().into_iter().flat_map(Dict::iter));
        }
        Ok(omit::without_keys(&merged))
    }
}
