//! How many hosts are worked on at once.

use crate::printed;

/// Notes its start and end. The first `$WIDTH` to start wait for each other, so that as many overlap as may.
const OVERLAP: &str = r#"cat >overlap <<'END'
echo 1 >>steps
for _ in $(seq 600); do [ "$(grep -cx 1 steps)" -ge "$WIDTH" ] && break; sleep 0.1; done
sleep "${HOLD:-0.1}"; echo -1 >>steps
END
most() { awk '{ now += $1; if (now > most) most = now } END { print most }' steps; rm steps; }
hosts=$(seq -s, -f h%g 12); export WIDTH=5"#;

#[test]
fn five_hosts_are_disturbed_at_once_unless_forks_is_set() {
    let script = r#"
        play $hosts '{shell: sh overlap, changed_when: false}'; most
        play $hosts '{command: {cmd: sh overlap, creates: absent}}'; most
        play $hosts '{script: overlap, args: {executable: sh}, loop: [1, 2]}'; most
        play $hosts '{raw: sh overlap}' 'strategy: free'; most
        play $hosts '{command: sh overlap, async: 90, poll: 1}'; most
        play $hosts '{shell: "sh overlap {{ lookup(\"pipe\", \"sh overlap\") }}", loop: [1, 2]}'; most
        WIDTH=2 play $hosts '{shell: sh overlap, throttle: 2}'; most
        export WIDTH=12 ANSIBLE_FORKS=12; play $hosts '{shell: sh overlap}'; most"#;
    assert_eq!(printed(&format!("{OVERLAP}{script}")), "5\n5\n5\n5\n5\n5\n2\n12\n");
}

#[test]
fn file_edits_and_waits_need_no_slot() {
    // Under `free`, each host waits for the last one's file, which five at a time would never get to.
    let script = r#"play "$(seq -s, -f h%g 12)" '{copy: {content: "", dest: "{{ inventory_hostname }}"}},
        {wait_for: {path: h12, timeout: 60}}' 'strategy: free'; grep -c failed=0 said"#;
    assert_eq!(printed(script), "12\n");
}

#[test]
fn a_run_that_mostly_waited_for_slots_names_the_setting() {
    let script = r#"
        HOLD=1 play $hosts '{shell: sh overlap}'; grep -c 'set `forks`' said
        play $hosts '{ping: {}}'; grep -c 'set `forks`' said || true"#;
    assert_eq!(printed(&format!("{OVERLAP}{script}")), "1\n0\n");
}

#[test]
fn ansible_forks_is_five_unless_it_is_set() {
    let script = "play a, '{debug: {var: ansible_forks}}'; export ANSIBLE_FORKS=50; grep -o 'forks.*' said
        play a, '{debug: {var: ansible_forks}}'; grep -o 'forks.*' said";
    assert_eq!(printed(script), "forks\": 5\nforks\": 50\n");
}
