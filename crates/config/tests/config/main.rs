mod reference;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use callsheet_config::{Config, Environment, Origin, dialect, installed, keys, python};
use callsheet_source::Result;
use callsheet_value::Dialect;

fn read_in(dir: &Path, variables: &[(&str, &str)]) -> Result<Config> {
    let given = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let variables = [("HOME".to_owned(), "/home/me".to_owned())].into_iter().chain(given).collect();
    Config::read(Environment { variables, directory: dir.to_owned() })
}

fn read(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("ansible.cfg"), file).unwrap();
    read_in(dir.path(), variables)
}

#[test]
fn a_file_as_people_write_it_gives_its_value() {
    for file in [
        "[defaults]\nforks=17",
        "\u{feff}[defaults]\r\nForks: 17 ; note\r\n",
        "[defaults]\nforks = 17 # note\n",
        "[defaults]\ntimeout = 3\n[other]\n[defaults]\nforks = '17'\n",
        "[ defaults ]\nremote_user = me\n  forks = 17\n",
        "[DEFAULT]\nforks = 17\n[defaults]\ntimeout = 3\n",
    ] {
        assert_eq!(read(file, &[]).unwrap().int(keys::DEFAULT_FORKS), Some(17), "{file}");
    }
}

#[test]
fn a_mistake_names_its_line() {
    for (file, line, words) in [
        ("forks = 1", 1, "before any section"),
        ("[defaults]\nforks = many", 2, "whole number"),
        ("[defaults]\nforks = 1\nforks = 2", 3, "twice"),
        ("[defaults]\n\nforks", 3, "key = value"),
        ("[defaults]\ngathering = lazy", 2, "explicit, implicit, smart"),
    ] {
        let error = read(file, &[]).unwrap_err();
        assert!(error.message.contains(words) && error.span.unwrap().line == line, "{error:?}");
    }
}

#[test]
fn the_environment_beats_the_file_and_paths_start_from_it() {
    let file = "[defaults]\ntimeout = 3\nforks = 4\nroles_path = a/../roles:~/r:$X/y\n[ssh_connection]\ntimeout = 5";
    let config = read(file, &[("ANSIBLE_FORKS", "8"), ("X", "/x"), ("ANSIBLE_HOME", "/h")]).unwrap();
    assert_eq!(
        (config.int(keys::DEFAULT_FORKS), config.origin(keys::DEFAULT_FORKS)),
        (Some(8), &Origin::Environment("ANSIBLE_FORKS"))
    );
    assert_eq!((config.int(keys::DEFAULT_TIMEOUT), config.int(keys::ssh::TIMEOUT)), (Some(3), Some(5)));
    let beside = config.file().unwrap().with_file_name("roles");
    assert_eq!(config.paths(keys::DEFAULT_ROLES_PATH), [beside, "/home/me/r".into(), "/x/y".into()]);
    assert_eq!(
        config.paths(keys::COLLECTIONS_PATHS),
        ["/h/collections", "/usr/share/ansible/collections"].map(Path::new)
    );
    assert!(!config.is_set(keys::HOST_KEY_CHECKING) && config.flag(keys::HOST_KEY_CHECKING));
}

#[test]
fn a_setting_that_is_not_honoured_warns_or_is_refused() {
    let count = |line: &str| {
        let config = read(format!("[defaults]\n{line}"), &[]).unwrap();
        (config.warnings().len(), config.refusals().len())
    };
    assert_eq!(count("cow_selection = tux"), (1, 0));
    assert_eq!(count("force_handlers = True # note"), (1, 0));
    assert_eq!(count("error_on_undefined_vars = false"), (0, 1));
    assert_eq!(count("error_on_undefined_vars = true\njinja2_extensions = jinja2.ext.do"), (0, 0));
}

#[test]
fn a_file_in_a_world_writable_folder_must_be_named() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("ansible.cfg"), "[defaults]\nforks = 17").unwrap();
    fs::set_permissions(dir.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let config = read_in(dir.path(), &[]).unwrap();
    assert!(config.int(keys::DEFAULT_FORKS) != Some(17) && config.warnings()[0].message.contains("world writable"));
    assert_eq!(read_in(dir.path(), &[("ANSIBLE_CONFIG", ".")]).unwrap().int(keys::DEFAULT_FORKS), Some(17));
}

#[test]
fn the_dialect_is_that_of_the_installed_ansible() {
    let dir = tempfile::tempdir().unwrap();
    let write = |path: &str, content: &str| {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    };
    let interpreter = dir.path().join("venv/bin/python3");
    write("ours/ansible-playbook", "\x7fELF");
    write("venv/bin/ansible-playbook", &format!("#!{}\n", interpreter.display()));
    write("venv/lib/python3.12/site-packages/ansible/release.py", "__version__ = '2.19.0rc1'\n");

    let config = read_in(dir.path(), &[("PATH", "ours:venv/bin")]).unwrap();
    assert_eq!((dialect(&config).0, python(&config)), (Dialect::Modern, Some(interpreter)));
    assert_eq!(installed(&config).unwrap().version, "2.19.0rc1");
    assert!(!config.list(keys::INVENTORY_IGNORE_EXTS).contains(&".ini".to_owned()));
    let config =
        read_in(dir.path(), &[("PATH", "venv/bin"), ("CALLSHEET_DIALECT", "classic"), ("CALLSHEET_PYTHON", "none")])
            .unwrap();
    assert_eq!((dialect(&config).0, python(&config)), (Dialect::Classic, None));
    assert_eq!(dialect(&read_in(dir.path(), &[("PATH", "ours")]).unwrap()).0, Dialect::Classic);
}

#[test]
fn of_several_ansibles_in_one_prefix_the_scripts_python_decides() {
    let dir = tempfile::tempdir().unwrap();
    let cores = [("3.8", "2.13.1"), ("3.9", "2.15.1"), ("3.11", "2.17.1"), ("3.12", "2.20.0.dev0")];
    for (python, core) in cores {
        let package = dir.path().join(format!("lib/python{python}/site-packages/ansible"));
        fs::create_dir_all(&package).unwrap();
        fs::write(package.join("release.py"), format!("__version__ = '{core}'")).unwrap();
    }
    let script = dir.path().join("bin/ansible-playbook");
    fs::create_dir(script.parent().unwrap()).unwrap();
    for (python, core) in cores {
        fs::write(&script, format!("#!/opt/bin/python{python}\n")).unwrap();
        fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        let config = read_in(dir.path(), &[("PATH", "bin")]).unwrap();
        assert!(core.starts_with(&installed(&config).unwrap().number.to_string()), "{python}");
    }
}
