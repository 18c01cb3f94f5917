//! The memo must save work, and change nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Function, Hosts, Kind, LookupResult, Plugins, Scope, Settings, Templar, Variables};
use callsheet_value::{Dialect, Dict, List, Value, dict};

use crate::{DIALECTS, trusted, with_large_stack, yaml};

/// Counts calls: of the pure filter `counted`, or of the impure lookup `tick`.
#[derive(Clone, Default)]
struct Counter(Arc<AtomicI64>);

impl Plugins for Counter {
    fn lookup(&self, name: &str, terms: &[Value], _: &Dict, scope: &Scope) -> Result<LookupResult, Error> {
        let value = match name {
            "tick" => self.0.fetch_add(1, SeqCst).into(),
            "vars" => scope.variable(&terms[0].to_text())?.into(),
            _ => scope.with(dict! { "v0" => &terms[1] }).render(&trusted(&format!("{{{{ {} }}}}", terms[0])))?,
        };
        Ok(LookupResult { values: Value::list([value]), repeatable: name != "tick" })
    }

    fn function(&self, _: Kind, name: &str) -> Option<Arc<dyn Function>> {
        (name == "counted").then(|| Arc::new(self.clone()) as _)
    }

    fn warn(&self, _: Diagnostic) {}
}

impl Function for Counter {
    fn call(&self, args: &[Value], _: &Dict, _: &Scope) -> Result<Value, Error> {
        self.0.fetch_add(1, SeqCst);
        Ok(args[0].clone())
    }

    fn is_pure(&self) -> bool {
        true
    }
}

/// Each host's variables at one moment.
struct Snapshot(Dict);

impl Hosts for Snapshot {
    fn names(&self) -> List {
        self.0.keys().collect()
    }

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>> {
        Some(Arc::new(self.0.get(host)?.as_dict()?.clone()))
    }
}

struct Cluster {
    templar: Arc<Templar>,
    calls: Counter,
    hosts: Dict,
}

impl Cluster {
    fn new(settings: Settings, size: usize, common: &Dict) -> Self {
        let host = |index: usize| common.merged(&dict! { "me" => format!("h{index}"), "rack" => index % 2 }, false);
        let calls = Counter::default();
        let hosts = (0..size).map(|index| (format!("h{index}"), host(index))).collect();
        Self { templar: Templar::new(settings, Arc::new(calls.clone())), calls, hosts }
    }

    fn scope(&self, index: usize) -> Scope {
        let hosts = Arc::new(Snapshot(self.hosts.clone()));
        Scope::new(self.templar.clone(), hosts.variables(&format!("h{index}")).unwrap(), Some(hosts), Arc::new([]))
    }

    fn set(&mut self, index: usize, name: &str, value: Value) {
        let Some(Value::Dict(variables)) = self.hosts.get_mut(&format!("h{index}")) else { panic!("no such host") };
        variables.insert(name, value);
        self.templar.wrote(name);
    }

    fn add_host(&mut self) {
        self.hosts.insert(format!("h{}", self.hosts.len()), self.hosts.get("h0").unwrap().clone());
        self.templar.new_epoch();
    }

    fn calls(&self) -> i64 {
        self.calls.0.load(SeqCst)
    }
}

const TOPOLOGY: &str = r#"
port: {address: "10.0.0.{{ me[1:] }}"}
side: "{{ 'left' if me[1:] | int < 10 else 'right' }}"
table: "{% set t = {} %}{% for h in hostvars %}{{ t.update({h: hostvars[h].port}) }}{% endfor %}{{ [side | counted, t] }}"
"#;

#[test]
fn a_table_is_computed_once_for_each_outlook_and_again_after_a_write() {
    for dialect in DIALECTS {
        let mut cluster = Cluster::new(Settings::new(dialect), 40, &yaml(TOPOLOGY));
        let all = |cluster: &Cluster, expected: &str| {
            std::thread::scope(|threads| {
                for scope in (0..40).map(|index| cluster.scope(index)) {
                    threads.spawn(move || {
                        assert_eq!(scope.render(&trusted("{{ table[1].h3.address }}")).unwrap(), expected.into())
                    });
                }
            });
        };
        let serial =
            |cluster: &Cluster| (0..40).for_each(|index| drop(cluster.scope(index).variable("table").unwrap()));
        serial(&cluster);
        assert_eq!(cluster.calls(), 2);
        cluster.set(3, "unrelated", 1.into());
        all(&cluster, "10.0.0.3");
        assert_eq!(cluster.calls(), 2);
        cluster.set(3, "port", dict! { "address" => "moved" }.into());
        all(&cluster, "moved");
    }
}

#[test]
fn the_memo_keeps_within_its_bound() {
    let cluster = Cluster::new(Settings { memo_bytes: 1000, ..Settings::new(Dialect::Modern) }, 40, &yaml(TOPOLOGY));
    (0..5).for_each(|index| drop(cluster.scope(index).variable("table").unwrap()));
    assert_eq!(cluster.calls(), 5);
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn constant(&mut self) -> Value {
        [1.into(), true.into(), 1.0.into(), "1".into(), 0.into(), Value::None, Value::list([1])][self.below(7)].clone()
    }

    /// It mostly reads variables below `level`, so that few are loops.
    fn expression(&mut self, level: usize, depth: usize) -> String {
        let bound = if self.below(40) == 0 { 8 } else { level };
        let name = format!("v{}", self.below(bound));
        let host = self.below(5);
        match self.below(if depth == 0 { 13 } else { 19 }) {
            0..=2 => name,
            3 => ["rack", "me", "late | d(0)", "vars | length"][self.below(4)].into(),
            4 => format!("hostvars.h{host}.{name} | d('-')"),
            5 => format!("hostvars[me].{name} | d('-')"),
            6 => format!("hostvars | map('extract', hostvars, '{name}') | select('defined') | list"),
            7 => format!("[hostvars.h0 | length, 'late' in hostvars.h1, 'h4' in hostvars][{}]", self.below(3)),
            8 => format!("{name}.a | d({name} | type_debug)"),
            9 => format!("lookup('vars', '{name}')"),
            10 => format!("lookup('within', '{name}', rack)"),
            11 => format!("vars.{name}"),
            12 => ["lookup('tick')", "late", "1"][self.below(3)].into(),
            choice => {
                let [a, b, c] = [(); 3].map(|()| self.expression(level, depth - 1));
                if choice < 16 { format!("({a} if {b} else {c})") } else { format!("[{a}, {b}]") }
            }
        }
    }

    fn definition(&mut self, level: usize) -> Value {
        let (a, b) = (self.expression(level, 2), self.expression(level, 1));
        match self.below(5) {
            0 => dict! { "a" => trusted(&format!("{{{{ {a} }}}}")), "b" => trusted(&format!("{{{{ {b} }}}}")) }.into(),
            1 => trusted(&format!("{{% set l = [{a}] %}}{{% set _ = l.append({b}) %}}{{{{ l }}}}")),
            2 => trusted(&format!("{{% for _ in 'ab' %}}{{{{ {b} }}}}{{% endfor %}}")),
            _ => trusted(&format!("{{{{ {a} }}}}")),
        }
    }
}

/// Everything that a generated run shows, and how many impure lookups it made.
fn generated_run(seed: u64, settings: Settings) -> Vec<String> {
    let mut dice = Dice(seed);
    let mut common = dict! { "v0" => dice.constant() };
    common.extend((1..6).map(|level| (format!("v{level}"), dice.definition(level))));
    let mut cluster = Cluster::new(settings, 4, &common);
    let (mut shown, mut earlier) = (Vec::new(), cluster.scope(0));
    for _ in 0..60 {
        let (host, level) = (dice.below(4), dice.below(6));
        match dice.below(16) {
            0 => cluster.set(host, &format!("v{level}"), dice.constant()),
            1 => cluster.set(host, &format!("v{}", level + 1), dice.definition(level + 1)),
            2 => cluster.set(host, "late", dice.constant()),
            3 if cluster.hosts.len() < 6 => cluster.add_host(),
            4 => earlier = cluster.scope(host),
            choice => {
                let scope = if choice == 5 { earlier.clone() } else { cluster.scope(host) };
                let result = scope.render(&trusted(&format!("{{{{ v{level} }}}}")));
                shown.push(format!(
                    "{} after {}",
                    result.map_or_else(|error| error.to_string(), |it| it.repr()),
                    cluster.calls()
                ));
            }
        }
    }
    shown
}

#[test]
fn generated_runs_are_alike_with_and_without_it() {
    with_large_stack(|| {
        for (seed, dialect) in (0..60).flat_map(|seed| DIALECTS.map(|dialect| (seed, dialect))) {
            let [on, off] = [true, false].map(|memo| generated_run(seed, Settings { memo, ..Settings::new(dialect) }));
            on.iter().zip(off).for_each(|(on, off)| assert_eq!(*on, off, "seed {seed}, {}", dialect.name()));
        }
    });
}

#[test]
fn a_hosts_variable_may_be_named_like_a_method() {
    for dialect in DIALECTS {
        let cluster = Cluster::new(Settings::new(dialect), 1, &dict! { "copy" => "a", "update" => "b" });
        let found =
            cluster.scope(0).render(&trusted("{{ hostvars.h0.copy ~ hostvars.h0.update ~ hostvars.h0.get('me') }}"));
        assert_eq!(found.unwrap(), "abh0".into());
    }
}

#[test]
fn a_scope_made_late_from_an_old_snapshot_shares_nothing_stale() {
    let mut cluster = Cluster::new(Settings::new(Dialect::Modern), 2, &Dict::new());
    let (moment, old) = (cluster.templar.now(), Arc::new(Snapshot(cluster.hosts.clone())));
    cluster.add_host();
    let late = Scope::new(cluster.templar.clone(), old.variables("h0").unwrap(), Some(old), Arc::new([])).as_of(moment);
    let count = trusted("{{ hostvars | length }}");
    assert_eq!(late.render(&count).unwrap(), 2.into());
    assert_eq!(cluster.scope(1).render(&count).unwrap(), 3.into());
}
