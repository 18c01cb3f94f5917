//! `pull`, `console`, `doc`, `adhoc`'s folded view, `preview`'s options and completion.

use crate::printed;

const REPOSITORY: &str = r#"git init -q -b main origin; cd origin
    commit() { git add -A; git -c user.name=t -c user.email=t@example.org commit -qm change; }"#;

#[test]
fn pull_runs_the_checkouts_playbook_without_python() {
    let script = r#"write '{shell: "echo {{ word }} >>~/log"}'; sed s/all/localhost/ play.yml >local.yml; commit; cd ..
        pull() { cs pull -U "file://$PWD/origin" -d 'the copy' "$@" >said 2>&1; }
        pull -e word=first; pull -o -e word=unchanged; tail -n 1 said
        (cd origin; echo >more; commit); pull -o -e word=changed --purge; test ! -e 'the copy'
        pull missing.yml || echo $?; cat log"#;
    assert_eq!(
        printed(&format!("{REPOSITORY}\n{script}")),
        "Repository has not changed, quitting.\n5\nfirst\nchanged\n"
    );
}

#[test]
fn the_console_keeps_facts_and_outlasts_failures() {
    let script = r#"printf '%s\n' 'set_fact word=kept' false 'cd nowhere' 'cd b' 'check yes' 'echo >ran' 'check no' \
            '!echo {{ word }} {{ inventory_hostname }}' list exit | cs console -c local -i a,b >said 2>&1
        test ! -e ran; grep -o 'no host matched\|^kept .*\|@b (1). b$' said"#;
    assert_eq!(printed(script), "no host matched\nkept b\n@b (1)$ b\n");
}

#[test]
fn doc_describes_what_is_native_and_names_what_the_rest_needs() {
    let script = r#"cs link bin >/dev/null; bin/ansible-doc ansible.builtin.file | grep '^> \|^= '
        cs doc -t filter regex_findall | tail -n 1
        PATH=$PWD/bin "$PROGRAM" doc community.general.jira 2>&1 | /bin/grep -o 'needs ansible-doc'"#;
    let expected = "> MODULE ansible.builtin.file (native)\n= path (path)\n  \
        value | regex_findall(regex, multiline=false, ignorecase=false)\nneeds ansible-doc\n";
    assert_eq!(printed(script), expected);
}

#[test]
fn adhoc_on_a_terminal_folds_equal_output() {
    let script = r#"echo 'echo same; [ $1 = n3 ] && echo odd || echo usual' >say
        run="$PROGRAM adhoc all -c local -i n1,n2,n3,n4 -a 'sh say {{ inventory_hostname }}'"
        ANSIBLE_NOCOLOR=1 script -qec "$run" /dev/null </dev/null | tr -d '\r'; sh -c "$run --diff-hosts" | tail -n 5"#;
    let expected = "n[1-2,4] (3) | CHANGED | rc=0 >>\nsame\nusual\nn3 | CHANGED | rc=0 >>\nsame\nodd\n\
        n3 | CHANGED | rc=0 >> (as it differs)\n@@ -1,2 +1,2 @@\n same\n-usual\n+odd\n";
    assert_eq!(printed(script), expected);
}

#[test]
fn the_command_for_the_failed_hosts_can_be_pasted() {
    let script = r#"write '{fail: {}, when: inventory_hostname != "n1"}'
        again() { CALLSHEET_VIEW=folded cs playbook -c local "$@" play.yml | sed -n 's/^To run the failed.*start: //p'; }
        again -i n1,n2,n3 -l all >command; grep -o ' -c .*' command; sh -c "$(cat command) --list-hosts" | grep -c ' n[23]$'
        printf '[n]\nn1\nn2\nn3\nn4\n' >hosts; again -i hosts | grep -o -- '--limit.*'"#;
    assert_eq!(printed(script), " -c local -i 'n1,n2,n3' play.yml --limit 'n[2-3]'\n2\n--limit 'n2,n3,n4'\n");
}

#[test]
fn preview_takes_tags_and_facts_and_an_inventory_outside_the_repository() {
    let script = r#"printf '[web]\nw1 ansible_connection=local\n' >../hosts; printf '[defaults]\ninventory=../hosts\n' >ansible.cfg
        tasks() { write "{copy: {dest: /a, content: '$1 {{ ansible_system }}'}, tags: a}, {command: echo $1, tags: b}"; }
        tasks old; commit; cs preview play.yml | tail -n 1
        tasks new; cs preview play.yml --gather-facts -t a | grep '^ *[-+]\|^task'"#;
    let expected = "0 of 1 hosts differ\n      -old Linux\n      +new Linux\n";
    assert_eq!(printed(&format!("{REPOSITORY}\n{script}")), expected);
}

#[test]
fn completion_offers_hosts_groups_and_tags_under_ansibles_names_too() {
    let script = r#"cs manuals share; mkdir bin; ln -s "$PROGRAM" bin/callsheet; PATH=$PWD/bin:$PATH
        printf '[web]\nweb1\nw$(x)\ndb1\n' >hosts; write '{debug: {}, tags: [deploy, other]}'
        offer() { bash -c '. share/bash-completion/completions/$1; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMP_TYPE=9
            $(complete -p $1 | grep -o "_clap[^ ]*") $1 "${!#}"; echo "${COMPREPLY[*]}"' - "$@"; }
        offer callsheet playbook -i hosts -l db1,w; offer ansible -i hosts d; offer ansible-playbook play.yml --tags d
        offer callsheet pla"#;
    assert_eq!(printed(script), "db1,web db1,web1\ndb1\ndeploy\nplaybook\n");
}
