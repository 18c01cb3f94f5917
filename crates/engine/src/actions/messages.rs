//! Actions that speak to the user: `debug`, `assert`, `fail` and `pause`.

use std::time::Instant;

use callsheet_connection::LinkError;
use callsheet_events::Event;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, is_template};
use callsheet_value::{Str, Trust, Value, dict};

use super::Args;
use crate::task::{Call, Plan, Reply, first_false_condition};

pub(super) fn debug(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    if args.get("var").is_some() && args.0.contains("msg") {
        return Err(Error::new("parameters are mutually exclusive: msg|var"));
    }
    if args.number("verbosity")?.is_some_and(|wanted| wanted > f64::from(call.engine().options.verbosity)) {
        return Ok(dict! { "skipped" => true, "skipped_reason" => "Verbosity threshold not met." }.into());
    }
    let result = match args.get("var") {
        None => dict! { "msg" => args.0.get("msg").cloned().unwrap_or_else(|| "Hello world!".into()) },
        Some(Value::Str(expression)) => dict! { expression => evaluated(call, expression)? },
        Some(other) if !call.engine().rules.debug_takes_any_var => {
            let message = format!("argument 'var' is of type {} and must be an expression", other.type_name());
            return Err(Error::new(message).explain(|it| it.hint("leave out the braces, or use `msg`")));
        }
        Some(other) => dict! { format!("<class '{}'>", other.type_name()) => other },
    };
    Ok(Reply::from(result).shown().into())
}

fn evaluated(call: &Call<'_>, expression: &Str) -> Result<Value, Error> {
    let rules = &call.engine().rules;
    if expression.trust() == Trust::Unsafe && rules.results_are_trusted {
        return Ok(expression.derive(["{{", expression, "}}"].concat()).into());
    }
    if expression.trust() != Trust::Trusted && !rules.results_are_trusted {
        return Err(Error::new(
            "Error while resolving `var` expression: Encountered untrusted template or expression.",
        ));
    }
    let expression = expression.with_trust(Trust::Trusted);
    let value = match rules.undefined_placeholder {
        Some(_) => call.scope.evaluate(&expression),
        None => call.scope.evaluate_leniently(&expression).and_then(|value| with_errors_shown(&value, &mut 0)),
    };
    match value {
        Err(error) if error.is_undefined() => Ok(rules
            .undefined_placeholder
            .map_or_else(|| format!("<< error 1 - {} >>", error.message()).into(), Value::from)),
        value => value,
    }
}

/// Puts a numbered note in the place of each undefined member.
fn with_errors_shown(value: &Value, count: &mut usize) -> Result<Value, Error> {
    let Value::Undefined(undefined) = value else {
        return value.try_map(|member| with_errors_shown(member, count).map(Some));
    };
    *count += 1;
    Ok(format!("<< error {count} - {} >>", undefined.error().message()).into())
}

pub(super) fn assert(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    let mut that = args.get("that").cloned().ok_or_else(|| Error::new("missing required arguments: that"))?;
    // One template may stand for the whole list of conditions.
    if let Some(text) =
        that.as_text().filter(|text| is_template(text) && text.trim().starts_with("{{") && text.trim().ends_with("}}"))
    {
        match call.scope.stored(&text.trim().trim_matches(['{', '}', ' ']).into()) {
            Some(list @ Value::List(_)) => that = list,
            _ => that = call.scope.render(&that).ok().filter(|rendered| rendered.as_list().is_some()).unwrap_or(that),
        }
    }
    let mut reply = Reply::from(match first_false_condition(&call.scope, that.one_or_many()) {
        Err(error) => return Ok(call.step.aborted(error).into()),
        Ok(None) => {
            dict! { "changed" => false, "msg" => args.get("success_msg").cloned().unwrap_or_else(|| "All assertions passed".into()) }
        }
        Ok(Some(condition)) => dict! {
            "failed" => true, "evaluated_to" => false, "assertion" => condition.with_trust(Trust::Unsafe),
            "msg" => args.get("fail_msg").or(args.get("msg")).cloned().unwrap_or_else(|| "Assertion failed".into()),
        },
    });
    reply.shown = !args.flag("quiet", false)?;
    Ok(reply.into())
}

pub(super) fn fail(_: &Call<'_>, args: Args) -> Result<Plan, Error> {
    Ok(dict! { "failed" => true, "msg" => args.0.get("msg").cloned().unwrap_or_else(|| "Failed as requested from task".into()) }.into())
}

pub(super) fn pause(call: &Call<'_>, args: Args) -> Result<Reply, Error> {
    let engine = call.engine();
    let echo = args.flag("echo", true)?;
    let now = || jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let (start, began) = (now(), Instant::now());
    let prompt = args.text("prompt").unwrap_or_else(|| "Press enter to continue, Ctrl+C to interrupt".into());
    let prompt = format!("[{}]\n{prompt}{}:", call.info().name, if echo { "" } else { " (output is hidden)" });
    let mut typed = String::new();
    match (args.number("minutes")?, args.number("seconds")?) {
        (Some(_), Some(_)) => return Err(Error::new("parameters are mutually exclusive: minutes|seconds")),
        (None, None) if engine.console.is_interactive() => {
            typed = engine.console.ask(&format!("{prompt}\n"), echo).unwrap_or_default()
        }
        (None, None) => engine.warn(Diagnostic::new("Not waiting for response to prompt as stdin is not interactive")),
        (minutes, seconds) => {
            let seconds = minutes.map(|minutes| minutes.trunc() * 60.0).or(seconds).unwrap_or(0.0).trunc().max(1.0);
            engine.emit(&Event::Said(&format!("Pausing for {seconds} seconds")));
            if args.get("prompt").is_some() {
                engine.emit(&Event::Said(&prompt));
            }
            let limit = call.mode.timeout_seconds as f64;
            if limit > 0.0 && seconds > limit {
                engine.sleep(limit);
                return Ok(call.failed_link(LinkError::TimedOut));
            }
            engine.sleep(seconds);
        }
    }
    let elapsed = began.elapsed().as_secs_f64();
    let (amount, unit) = if args.get("seconds").is_some() { (elapsed, "seconds") } else { (elapsed / 60.0, "minutes") };
    Ok(dict! {
        "changed" => false, "rc" => 0, "stderr" => "", "start" => start, "stop" => now(), "delta" => elapsed as i64, "echo" => echo,
        "stdout" => format!("Paused for {} {unit}", Value::from((amount * 100.0).round() / 100.0)),
        "user_input" => Str::new(typed, Trust::Unsafe, None),
    }
    .into())
}
