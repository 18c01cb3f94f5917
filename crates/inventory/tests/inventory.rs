use std::fs;
use std::sync::Arc;

use callsheet_config::{Config, Environment};
use callsheet_inventory::{HostId, Inventory, Options, Owner, parse_address};
use callsheet_value::{Dialect, Dict, dict};
use callsheet_yaml::Loader;
use tempfile::TempDir;

/// Files whose names have no slash are the sources.
fn load(files: &[(&str, &str)]) -> (Inventory, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
        fs::write(dir.path().join(name), content).unwrap();
    }
    let variables = [("HOME".to_owned(), dir.path().display().to_string())].into();
    let config = Arc::new(Config::read(Environment { variables, directory: dir.path().to_owned() }).unwrap());
    let loader = Arc::new(Loader::new(Arc::default(), Dialect::Classic));
    let options = Options { loader, config, dialect: Dialect::Classic, extra_vars: Dict::new(), python: None };
    let sources: Vec<_> = files.iter().map(|(name, _)| name.to_string()).filter(|name| !name.contains('/')).collect();
    (Inventory::load(&sources, &options).unwrap(), dir)
}

fn names(inventory: &Inventory, hosts: &[HostId]) -> String {
    hosts.iter().map(|host| inventory.name(*host).as_str()).collect::<Vec<_>>().join(" ")
}

fn selected(inventory: &Inventory, pattern: &str) -> String {
    names(inventory, &inventory.select(pattern).unwrap().hosts)
}

fn variable(inventory: &Inventory, host: &str, name: &str) -> String {
    inventory.variables(inventory.host(host).unwrap()).unwrap().get(name).map_or("-".into(), |value| value.repr())
}

#[test]
fn every_format_and_habit_gives_the_same_inventory() {
    for source in [
        ("hosts", "[web]\nw[1:2]:22 n=1\n[site:children]\nweb\n[site:vars]\nz=a"),
        (
            "hosts",
            "\u{feff}[ web ] ; note\r\nw[1:2]:22\tn=1 ; note\r\n[site:children]\r\nweb # it\r\n[site:vars]\r\nz = a\r\n",
        ),
        ("hosts.yml", "site: {vars: {z: a}, children: {web: {hosts: {'w[1:2]:22': {n: 1}}}}}"),
        ("hosts.toml", "[web.hosts]\n'w[1:2]:22' = {n = 1}\n[site]\nchildren = ['web']\nvars = {z = 'a'}"),
    ] {
        let (inventory, _dir) = load(&[source]);
        assert_eq!(inventory.take_warnings(), []);
        assert_eq!(selected(&inventory, "site"), "w1 w2");
        assert_eq!(["n", "z", "ansible_port"].map(|name| variable(&inventory, "w2", name)), ["1", "'a'", "22"]);
    }
}

#[test]
fn a_doubtful_or_broken_line_is_named() {
    for (content, line, words) in [
        ("a\nb\u{a0}x=1", 2, "non-breaking space"),
        ("[g]\n[g:vars]\nx=y # note", 3, "part of this value"),
        ("a\nb x = 1", 2, "key=value"),
        ("a x='1", 1, "never closed"),
        ("[g:children]\nnosuch", 2, "not defined"),
        ("[a:children]\nb\n[b:children]\na", 4, "loop"),
    ] {
        let warnings = load(&[("hosts", content)]).0.take_warnings();
        assert!(warnings[0].message.contains(words) && warnings[0].span.unwrap().line == line, "{warnings:?}");
    }
}

#[test]
fn patterns_choose_hosts_in_order() {
    let numbered: String = (1..=8).map(|group| format!("[{group}]\nn{group}\n")).collect();
    let (inventory, dir) = load(&[("hosts", &format!("[web]\nw3\nw1\nw2.x\n[db]\nd1\nw1\n{numbered}"))]);
    for (pattern, hosts) in [
        ("db:web", "d1 w1 w3 w2.x"),
        ("!d1:&db:web", "w1"),
        ("web[-1], web[0:1]", "w2.x w3 w1"),
        ("web[1:0], web[2:1], web[7:0]", "w1"),
        ("~[wd]1", "w1 d1"),
        ("*.x", "w2.x"),
        ("localhost", "localhost"),
        ("1:2:3:4:5:6:7:8", "n1 n2 n3 n4 n5 n6 n7 n8"),
    ] {
        assert_eq!(selected(&inventory, pattern), hosts, "{pattern}");
    }
    assert_eq!(inventory.select("web:!nosuch").unwrap().unmatched, ["nosuch"]);
    assert!(inventory.select("web[9]").is_err());
    for (lines, hosts) in [("d1\r\n\r\nw3\r\n", "d1 w3"), ("", "")] {
        fs::write(dir.path().join("chosen"), lines).unwrap();
        assert_eq!(names(&inventory, &inventory.limit("@chosen").unwrap().hosts), hosts);
    }
    assert_eq!(["[::1]:22", "::1", "a b"].map(parse_address), [Some(("::1", Some(22))), Some(("::1", None)), None]);
}

#[test]
fn hosts_share_their_groups_layer_and_each_definition_is_known() {
    let (inventory, _dir) = load(&[
        ("hosts", "[a]\nn[00001:10000]\n[broken]\nb\n[a:vars]\nv=inline"),
        ("group_vars/all.yml", "\nv: all"),
        ("group_vars/broken.yml", "{"),
        ("host_vars/n00002/main.yml", "v: own"),
    ]);
    let [first, second, broken] = ["n00001", "n00002", "b"].map(|name| inventory.host(name).unwrap());
    let shared = &inventory.layers(first).unwrap()[0];
    assert!(
        inventory.select("a").unwrap().hosts.iter().all(|host| inventory.layers(*host).unwrap()[0].is_same(shared))
    );
    assert!(inventory.group_names(first).is_same(&inventory.group_names(second)));
    assert_eq!(shared.entry("v").unwrap().0.span().unwrap().line, 2);
    let owners: Vec<_> = inventory.definitions(second, "v").unwrap().into_iter().map(|it| it.owner).collect();
    assert_eq!(owners, [Owner::Group("a".into()), Owner::Group("all".into()), Owner::Host]);
    assert!(inventory.layers(broken).is_err());
}

#[test]
fn what_tasks_add_survives_a_refresh_and_ids_stay() {
    let (mut inventory, dir) = load(&[("hosts", "gone\nkept")]);
    let (kept, original) = (inventory.host("kept").unwrap(), inventory.clone());
    for expected in [true, false] {
        assert_eq!(inventory.add_host("added", &["new"], dict! { "x" => 1 }).unwrap(), expected);
        assert_eq!(inventory.add_to_group(kept, "child", &["new"]).unwrap(), expected);
    }
    fs::write(dir.path().join("hosts"), "fresh\nkept").unwrap();
    inventory.refresh().unwrap();
    assert_eq!((inventory.host("kept"), inventory.host("gone")), (Some(kept), None));
    assert_eq!([selected(&inventory, "new"), selected(&inventory, "ungrouped")], ["added kept", "fresh"]);
    assert_eq!(selected(&original, "ungrouped"), "gone kept");
}

#[test]
fn constructed_derives_variables_and_groups() {
    let rules = "plugin: constructed\ncompose: {twice: n * 2, lost: nosuch}\ngroups: {big: twice | int > 2}
keyed_groups: [{key: tags, prefix: tag, parent_group: tagged}]";
    let (inventory, _dir) = load(&[("hosts", "a n=1 tags=\"{'os': 'el 9'}\"\nb n=2"), ("rules.yml", rules)]);
    assert_eq!([variable(&inventory, "b", "twice"), variable(&inventory, "b", "lost")], ["'4'", "-"]);
    assert_eq!(["big", "tag_os_el_9", "tagged"].map(|group| selected(&inventory, group)), ["b", "a", "a"]);
}

#[test]
fn a_node_set_counts_where_ansibles_pattern_names_nothing() {
    let (inventory, _dir) = load(&[("hosts", "node[001:006]\nr[1:2]n[8:11]-ib\n7\n[web]\nweb[1:4]")]);
    for (pattern, expected) in [
        ("node[002-003,005]", "node002 node003 node005"),
        ("node[002-003]", "node002 node003"),
        ("node[001,006],web1", "node001 node006 web1"),
        ("node*:!node[001-002,004,006]", "node003 node005"),
        ("node*,&node[005,006]", "node005 node006"),
        ("r[1,2]n[9-10]-ib", "r1n9-ib r1n10-ib r2n9-ib r2n10-ib"),
        ("web[1,4]", "web1 web4"),
        ("node[0-99999999999]", ""),
        // Ansible's meanings: positions in a group, a set of characters, and a host between two commas.
        ("web[1-2]", "web2 web3"),
        ("r[1-2]n8-ib", "r1n8-ib r2n8-ib"),
        ("web[1,7,4]", "7"),
    ] {
        assert_eq!(selected(&inventory, pattern), expected, "{pattern}");
    }
    assert_eq!(inventory.limit("node[005-009]").unwrap().unmatched, ["node007"]);
}
