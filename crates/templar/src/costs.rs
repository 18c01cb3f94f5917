//! What each variable's templates cost, once someone has asked to know.

use std::cell::Cell;
use std::time::{Duration, Instant};

use callsheet_source::Span;
use callsheet_value::{Holds, Str, Value};
use parking_lot::Mutex;

/// The renders of one variable's templates, on all hosts together.
#[derive(Clone, Debug)]
pub struct VariableCost {
    pub name: Str,
    /// Where its costliest template is written.
    pub span: Option<Span>,
    /// Without the time of the other variables that it read.
    pub elapsed: Duration,
    /// Those that the memo answered count too.
    pub renders: u64,
}

/// Goes by template, since the memo renders one without knowing whose it is.
#[derive(Default)]
pub(crate) struct Costs(Mutex<foldhash::HashMap<(u64, Option<Span>), VariableCost>>);

thread_local! {
    /// The time of the renders within the current one.
    static WITHIN: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

impl Costs {
    /// Notes that the templates in `stored` belong to the variable `name`.
    pub(crate) fn name(&self, name: &Str, stored: &Value) {
        match stored {
            _ if !stored.holds().any(Holds::TEMPLATE) => {}
            Value::Str(text) => {
                let cost = VariableCost { name: name.clone(), span: text.span(), elapsed: Duration::ZERO, renders: 0 };
                self.0.lock().entry((text.text_hash(), text.span())).or_insert(cost);
            }
            Value::Dict(dict) => dict.values().for_each(|member| self.name(name, member)),
            _ => stored.as_list().into_iter().flatten().for_each(|member| self.name(name, member)),
        }
    }

    pub(crate) fn time<T>(&self, text: &Str, render: impl FnOnce() -> T) -> T {
        let (before, began) = (WITHIN.take(), Instant::now());
        let result = render();
        let elapsed = began.elapsed();
        let within = WITHIN.replace(before + elapsed);
        if let Some(cost) = self.0.lock().get_mut(&(text.text_hash(), text.span())) {
            cost.elapsed += elapsed.saturating_sub(within);
            cost.renders += 1;
        }
        result
    }

    pub(crate) fn by_variable(&self) -> Vec<VariableCost> {
        let mut templates: Vec<_> = self.0.lock().values().filter(|cost| cost.renders > 0).cloned().collect();
        templates.sort_by(|a, b| a.name.cmp(&b.name).then(b.elapsed.cmp(&a.elapsed)));
        let summed = |parts: &[VariableCost]| VariableCost {
            elapsed: parts.iter().map(|part| part.elapsed).sum(),
            renders: parts.iter().map(|part| part.renders).sum(),
            ..parts[0].clone()
        };
        templates.chunk_by(|a, b| a.name == b.name).map(summed).collect()
    }
}
