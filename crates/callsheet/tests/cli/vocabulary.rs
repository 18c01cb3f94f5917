//! Every keyword, flag and lookup that either reference lists is known to us.

use std::collections::BTreeSet;
use std::process::Command;

use crate::peers;

/// What a command of Ansible's prints, in each reference.
fn answers(program: &str, args: &str) -> [String; 2] {
    ["classic", "modern"].map(|dialect| {
        let mut command = Command::new(format!("{}/{dialect}/bin/{program}", peers()));
        let output = command.args(args.split(' ')).env("LC_ALL", "C.UTF-8").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    })
}

fn documented(args: &str) -> BTreeSet<String> {
    let names = |json: String| serde_json::from_str::<serde_json::Map<_, _>>(&json).unwrap().into_iter();
    answers("ansible-doc", args).into_iter().flat_map(names).map(|(name, _)| name).collect()
}

#[test]
fn every_keyword_is_known() {
    let mut names = documented("-t keyword -l -j");
    assert!(names.len() > 60, "{names:?}");
    // Ansible lists these, but refuses the first kind itself; the second stands for every lookup.
    names.retain(|name| !name.starts_with("accelerate") && !name.starts_with("with_"));
    names.retain(|name| callsheet_playbook::keyword_names().all(|known| known != name));
    assert_eq!(names, BTreeSet::new());
}

#[test]
fn every_builtin_lookup_is_native() {
    let mut names = documented("-t lookup -l -j ansible.builtin");
    assert!(names.len() > 20, "{names:?}");
    names.retain(|name| callsheet_engine::lookup_names().all(|known| *name != format!("ansible.builtin.{known}")));
    assert_eq!(names, BTreeSet::new());
}

#[test]
fn every_flag_is_known() {
    for (program, subcommand) in [("ansible-playbook", "playbook"), ("ansible", "adhoc")] {
        let help = answers(program, "--help").concat();
        let options =
            help.lines().filter(|line| line.starts_with("  -")).filter_map(|line| line.trim().split("  ").next());
        let flags: BTreeSet<_> =
            options.flat_map(|line| line.split([' ', ','])).filter(|word| word.starts_with('-')).collect();
        assert!(flags.len() > 50, "{flags:?}");
        // With no playbook or pattern, nothing runs.
        let is_unknown = |flag: &&&str| {
            let output = Command::new(env!("CARGO_BIN_EXE_callsheet")).args([subcommand, flag]).output().unwrap();
            String::from_utf8_lossy(&output.stderr).contains("unexpected argument")
        };
        assert_eq!(flags.iter().chain([&"--no-such-flag"]).filter(is_unknown).collect::<Vec<_>>(), [&"--no-such-flag"]);
    }
}
