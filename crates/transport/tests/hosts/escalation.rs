use callsheet_connection::Link;

use crate::rig::*;

#[test]
fn a_password_reaches_the_prompt_and_nothing_else() {
    let rig = Rig::new();
    rig.on_host("echo root:swordfish | chpasswd; sed -i /pam_faildelay/d /etc/pam.d/*; sed -i 's/^auth.*pam_unix.so/& nodelay/' /etc/pam.d/*");
    let operator = rig.login("operator1");
    for method in ["sudo", "su"] {
        let with = |password| becoming(&operator, method, "root", password);
        assert!(rig.error(&with(None)).contains(&format!("Missing {method} password")));
        assert!(rig.error(&with(Some("wrong"))).contains(&format!("Incorrect {method} password")));
        assert_eq!(rig.stdout_of(&with(Some("swordfish")), "id -un; cat"), "root");
        let raw = rig.transport.raw(&with(Some("swordfish")), "id -un", b"", None).unwrap();
        assert_eq!(String::from_utf8_lossy(&raw.stdout), "root\r\n");
    }
    let unasked = becoming(&rig.login("deploy"), "sudo", "root", Some("unused"));
    assert_eq!(rig.transport.raw(&unasked, "cat", b"input", None).unwrap().stdout, b"input");

    rig.on_host("echo 'Defaults requiretty' >>/etc/sudoers");
    let mut on_terminal = becoming(&operator, "sudo", "root", Some("swordfish"));
    assert_eq!(rig.stdout_of(&on_terminal, "id -un"), "root");
    on_terminal.escalation.as_mut().unwrap().flags = Some("-i".into());
    assert_eq!(rig.stdout_of(&on_terminal, "pwd"), "/root");
}

#[test]
fn each_become_task_is_as_a_fresh_one() {
    let rig = Rig::new();
    let deploy = rig.login("deploy");
    let user = |name| becoming(&deploy, "sudo", name, None);
    assert_eq!(rig.stdout_of(&user("deploy"), "echo \"<$SUDO_USER>\""), "<>");
    assert_eq!(rig.stdout_of(&user("nobody"), "id -un"), "nobody");
    assert!(rig.error(&user("nosuchuser")).contains("unknown user"));
    let agent = rig.stdout_of(&user("root"), "echo $PPID");
    assert_eq!(rig.stdout_of(&user("root"), "echo $PPID"), agent);

    assert_eq!(rig.stdout_of(&user("operator1"), "id -Gn"), "operator1");
    rig.on_host("usermod -aG audio operator1");
    assert_eq!(
        rig.stdout_of(&user("operator1"), "id -Gn; ls -A ~ /var/tmp"),
        "operator1 audio\n/home/operator1:\n.ssh\n\n/var/tmp:"
    );
    rig.stdout_of(&user("root"), "userdel operator1; rm /etc/sudoers.d/fleet");
    assert!(rig.error(&user("root")).starts_with("Failed"));
}

#[test]
fn a_password_that_is_asked_for_on_a_terminal_takes_one_try() {
    let rig = Rig::new();
    rig.on_host("echo 'Defaults logfile=/srv/sudo.log' >>/etc/sudoers");
    let mut operator = becoming(&rig.login("operator1"), "sudo", "root", Some("swordfish"));
    operator.escalation.as_mut().unwrap().flags = Some("-H".into());
    assert_eq!(rig.stdout_of(&operator, "grep -c operator1 /srv/sudo.log"), "1");
}
