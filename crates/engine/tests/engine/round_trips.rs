//! What a task costs on a slow network.

use callsheet_value::Dialect;
use serde_json::{Value as Json, json};

use crate::rig::Run;

/// The round trips of one host that echoes its arguments and changes nothing. Both dialects must agree.
fn trips(tasks: &str) -> Vec<Vec<Json>> {
    let [classic, modern] = [Dialect::Classic, Dialect::Modern].map(|dialect| {
        let site = format!("- hosts: all\n  gather_facts: false\n  tasks:{tasks}");
        let files = [("site.yml", site.as_str()), ("more.yml", "- debug: {msg: more}"), ("motd.j2", "{{ 1 + 1 }}")];
        let files = files.map(|(name, text)| (name.to_owned(), text.to_owned())).into();
        let record = Run { dialect, hosts: vec!["h".into()], forks: 5, files }
            .against(|_, args| Some(json!({"changed": false, "ping": args["data"]})));
        assert_eq!(record.ending, Default::default(), "{:?}", record.finished);
        record.trips
    });
    assert_eq!(classic.iter().map(Vec::len).collect::<Vec<_>>(), modern.iter().map(Vec::len).collect::<Vec<_>>());
    classic
}

fn sizes(tasks: &str) -> Vec<usize> {
    trips(tasks).iter().map(Vec::len).collect()
}

#[test]
fn a_converged_task_is_one_round_trip() {
    let tasks = "
    - file: {path: /srv/a, state: directory}
    - copy: {src: motd.j2, dest: /srv/b}
    - copy: {content: text, dest: /srv/c}
    - template: {src: motd.j2, dest: /srv/d}
    - lineinfile: {path: /srv/d, line: x}
    - {user: {name: ada}, become: true}
    - package: {name: jq}
    - service: {name: cron, state: started}
    - command: {cmd: make, creates: /srv/a}";
    assert_eq!(sizes(tasks), [1; 9]);
}

#[test]
fn a_loop_of_independent_items_is_one_round_trip() {
    let tasks = "
    - {template: {src: motd.j2, dest: '/srv/{{ item }}'}, loop: [a, b, c]}
    - {ping: {data: '{{ item }}'}, loop: [a, b, c, d], when: item != 'b', register: all, changed_when: all.ping == 'c'}
    - assert: {that: \"all.results | map(attribute='changed') | list == [false, false, true, false]\"}";
    assert_eq!(sizes(tasks), [3, 3]);
}

#[test]
fn a_loop_that_reads_its_own_register_waits_for_each_item() {
    let tasks = r#"
    - {ping: {data: "{{ last.ping | default('') }}{{ item }}"}, loop: [a, b, c], register: last}
    - ping: {data: "{{ indirect }}{{ item }}"}
      loop: [x, y, z]
      register: previous
      vars: {indirect: "{{ previous.ping | default('') }}"}"#;
    let sent: Vec<_> =
        trips(tasks).iter().map(|trip| json!(trip.iter().map(|args| &args["data"]).collect::<Vec<_>>())).collect();
    assert_eq!(json!(sent), json!([["a"], ["ab"], ["abc"], ["x"], ["xy"], ["xyz"]]));
}

#[test]
fn skipped_and_controller_only_tasks_cost_nothing() {
    let tasks = "
    - {ping: {}, when: false}
    - {ping: {}, loop: [1, 2], when: item > 2}
    - {ping: {}, loop: []}
    - set_fact: {a: 1}
    - debug: {var: a}
    - assert: {that: a == 1}
    - include_tasks: more.yml
    - group_by: {key: some}
    - add_host: {name: other}
    - set_stats: {data: {a: 1}}
    - meta: flush_handlers";
    assert!(trips(tasks).is_empty());
}
