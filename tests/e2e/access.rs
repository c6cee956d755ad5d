//! Who may see and write what: other users on the socket, and tokens over TCP.

use crate::assert_has;
use crate::harness::{Daemon, Puppet, Sandbox, Setup, Spawned, assert_fails, eventually, has, json_lines};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::Command;
use syclscope_tests::{in_ci, output_of, product};

pub const OWNER: u32 = 40_001;
const STRANGER: u32 = 40_002;
pub const READER: u32 = 40_003;

/// A sandbox that other users can enter. Only root can act as them.
pub fn shared_sandbox() -> Option<Sandbox> {
    let is_root = nix::unistd::geteuid().is_root();
    assert!(is_root || !in_ci(), "the tests of several users need root");
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    is_root.then_some(sandbox)
}

pub fn as_user(sandbox: &Sandbox, uid: u32) -> Command {
    let mut command = sandbox.command("setpriv");
    command.args([format!("--reuid={uid}"), format!("--regid={uid}"), format!("--groups={}", uid + 1000)]);
    command
}

/// The build and the runtimes may lie in root's home. The collector does not count this right as the user's.
pub fn with_our_files<'a>(user: &'a mut Command, daemon: &Daemon, program: impl AsRef<OsStr>) -> &'a mut Command {
    user.args(["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]).arg(program);
    user.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint)
}

pub fn node_collector(sandbox: &Sandbox) -> Daemon<'_> {
    fs::write(sandbox.path("c.toml"), format!("listen = 'unix:c.sock'\nreaders_group = '{}'", READER + 1000)).unwrap();
    Daemon::start(sandbox, &["--config", "c.toml"])
}

/// A command for bash that prints the metrics.
pub fn scraping(daemon: &Daemon) -> String {
    format!(
        r"exec 3<>/dev/tcp/{}; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3",
        daemon.metrics.replace(':', "/")
    )
}

#[test]
fn users_have_only_their_own_processes_and_root_and_the_group_read_all() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let daemon = node_collector(&sandbox);
    let mut shell = as_user(&sandbox, OWNER);
    setup.recording(with_our_files(&mut shell, &daemon, "sh"), r#"exec "$1" obey"#).arg(setup.program("endings.cpp"));
    let mut puppet = Puppet::start(&mut shell);
    let pid = puppet.pid().to_string();
    let process = daemon.wait_for(puppet.pid(), json!({"uid": OWNER, "allocations": 1}));
    let live = daemon.query("ListAllocations", json!({"process": {"pid": puppet.pid()}}));
    let address = format!("{:#x}", live[0]["allocations"][0]["address"].as_str().unwrap().parse::<u64>().unwrap());

    let cli = |uid, arguments: &[&str]| {
        let mut command = as_user(&sandbox, uid);
        with_our_files(&mut command, &daemon, product("syclscope")).args(arguments);
        command
    };
    for arguments in [&["ps"][..], &["show"], &["show", &pid], &["events"], &["whois", &address]] {
        for (uid, sees) in [(OWNER, true), (READER, true), (STRANGER, false)] {
            let shown = String::from_utf8(cli(uid, arguments).output().unwrap().stdout).unwrap();
            assert_eq!(shown.contains(&pid), sees, "{uid} {arguments:?}: {shown}");
        }
    }
    for (uid, sees, restricted) in [(0, true, 0), (READER, true, 0), (OWNER, true, 1), (STRANGER, false, 1)] {
        let page = output_of(as_user(&sandbox, uid).args(["bash", "-c", &scraping(&daemon)]));
        assert_eq!(page.contains("endings"), sees, "{uid}: {page}");
        assert!(page.contains(&format!("\nsyclscope_scrape_restricted {restricted}\n")), "{uid}: {page}");
        assert!(page.contains("\nsyclscope_collector_allocations_total 1\n"), "{uid}: {page}");
    }
    for (uid, name) in [(STRANGER, "stranger"), (READER, "reader"), (OWNER, "owner")] {
        cli(uid, &["mark", name]).output().unwrap();
    }
    daemon.wait_for(puppet.pid(), json!({"marks": [{"name": "owner"}]}));

    let record = |identity: Value| {
        let open = json!({"open": {"formatVersion": 1, "identity": identity}}).to_string();
        let (grpcurl, mut command) =
            (daemon.grpcurl(&["-d", &open], "syclscope.v1.IngestService/Record"), as_user(&sandbox, STRANGER));
        with_our_files(&mut command, &daemon, grpcurl.get_program()).args(grpcurl.get_args());
        command
    };
    assert_fails(&mut record(json!({"streamId": process["id"], "uid": OWNER})), "somebody else's");
    output_of(&mut record(json!({"streamId": "f".repeat(32), "pid": 5_000_000, "uid": OWNER})));
    daemon.wait_for(5_000_000, json!({"uid": STRANGER}));

    let journal = format!("c.sock.spool/{}.journal", process["id"].as_str().unwrap());
    for (words, said) in [
        (&["ls", "c.sock.spool"][..], "denied"),
        (&["cat", &journal], "denied"),
        (&["rm", "-f", &journal], "not permitted"),
        (&["rm", "-f", "c.sock"], "denied"),
        (&["ls", "syclscope/collector"], "denied"),
    ] {
        assert_fails(as_user(&sandbox, STRANGER).args(words).env("LC_ALL", "C"), said);
    }
    puppet.allocate(3, 10);
    puppet.process.signal(Signal::SIGKILL);
    daemon.wait_for(puppet.pid(), json!({"allocations": 4, "findings": [{"kind": "held_at_death"}, {}]}));
}

#[test]
fn users_who_share_a_torchrun_id_have_a_launch_each() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let daemon = node_collector(&sandbox);
    let _ranks = [(OWNER, "0"), (STRANGER, "1")].map(|(uid, rank)| {
        let mut shell = as_user(&sandbox, uid);
        shell.envs([("TORCHELASTIC_RUN_ID", "job"), ("RANK", rank), ("WORLD_SIZE", "2")]);
        setup
            .recording(with_our_files(&mut shell, &daemon, "sh"), r#"exec "$1" obey"#)
            .arg(setup.program("endings.cpp"));
        let rank = Puppet::start(&mut shell);
        daemon.wait_for(rank.pid(), json!({}));
        rank
    });
    let listed = output_of(&mut daemon.cli(&["ps"]));
    assert!([OWNER, STRANGER].iter().all(|uid| listed.contains(&format!("{uid}): 1 of 2 ranks"))), "{listed}");
}

#[test]
fn a_binary_is_read_only_if_its_user_could_and_is_found_in_a_container() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let daemon = node_collector(&sandbox);
    for (directory, mode) in [("public", 0o755), ("private", 0o700), ("container", 0o755)] {
        fs::create_dir(sandbox.path(directory)).unwrap();
        fs::set_permissions(sandbox.path(directory), Permissions::from_mode(mode)).unwrap();
    }
    for (directory, is_named) in [("public", true), ("private", false), ("container", true)] {
        let mount = if directory == "container" { "mount -t tmpfs none container;" } else { "" };
        let script = format!(r#"{mount} cp "$0" {directory}/app; exec "$@""#);
        let mut user = as_user(&sandbox, OWNER);
        setup.recording(with_our_files(&mut user, &daemon, "sh"), &format!("exec {directory}/app obey"));
        let mut command = sandbox.command("unshare");
        command.args(["--mount", "sh", "-ec", &script]).arg(setup.program("endings.cpp"));
        command.arg(user.get_program()).args(user.get_args());
        command.envs(user.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut puppet = Puppet::start(&mut command);
        let pid = puppet.pid();
        daemon.wait_for(pid, json!({"allocations": 1}));
        // From a stack that the collector first sees once the container is gone.
        puppet.allocate(1, 5);
        puppet.finish();
        let process = daemon.wait_for(pid, json!({"end": "exited"}));
        let frames = process["findings"][0]["stack"].as_array().unwrap().iter();
        let in_app: Vec<_> = frames.filter(|frame| frame["module"].as_str().unwrap_or("").ends_with("app")).collect();
        assert_eq!(in_app.iter().any(|frame| frame["function"] == "main"), is_named, "{process}");
    }
    assert!(!sandbox.path("container/app").exists());
}

#[test]
fn a_journal_is_its_files_owners_and_a_link_is_not_followed() {
    let (Some(setup), Some(sandbox)) = (Setup::any(), shared_sandbox()) else { return };
    let endpoint = format!("unix:{}", sandbox.path("c.sock").display());
    let [given, hidden] = [(); 2].map(|()| {
        let puppet = Puppet::sending_to(&setup, &sandbox, &endpoint);
        let pid = puppet.pid();
        puppet.finish();
        let journal = fs::read_dir(sandbox.path("c.sock.spool")).unwrap().next().unwrap().unwrap();
        fs::rename(journal.path(), sandbox.path("").join(journal.file_name())).unwrap();
        (pid, sandbox.path("").join(journal.file_name()), journal.path())
    });
    chown(&given.1, Some(STRANGER), None).unwrap();
    fs::rename(&given.1, &given.2).unwrap();
    symlink(&hidden.1, &hidden.2).unwrap();
    let daemon = node_collector(&sandbox);
    daemon.wait_for(given.0, json!({"end": "exited", "uid": STRANGER}));
    eventually(|| daemon.log().contains("cannot take in").then_some(()));
    assert_has!(json_lines(&output_of(&mut daemon.cli(&["ps", "--json"]))), [{"processes": [{"pid": given.0}]}]);
}

#[test]
fn a_default_directory_that_somebody_else_made_is_refused() {
    let Some(sandbox) = shared_sandbox() else { return };
    fs::create_dir(sandbox.path("syclscope")).unwrap();
    chown(sandbox.path("syclscope"), Some(STRANGER), None).unwrap();
    for arguments in [&["env"][..], &["collector", "--metrics", "off", "--data-dir", "data"]] {
        assert_fails(&mut sandbox.syclscope(arguments), "not a directory of this user's");
    }
    let script = r#"mount -t tmpfs none /run; mkdir -m 777 /run/syclscope; exec "$0" env"#;
    assert_fails(
        sandbox.command("unshare").args(["--mount", "sh", "-ec", script]).arg(product("syclscope")),
        "chmod 755",
    );
}

#[test]
fn no_argument_and_no_other_variable_is_recorded() {
    let Some(setup) = Setup::any() else { return };
    let sandbox = Sandbox::new();
    let mut shell = setup.program_under_env(&sandbox, "endings.cpp", &["leak", "secret-argument"]);
    output_of(shell.env("API_KEY", "secret-variable").env("SLURM_JOB_ID", "job-77"));
    // All that a collector ever gets is in the journal, and uncompressed.
    let journal = fs::read_dir(sandbox.path("syclscope/collector.sock.spool")).unwrap().next().unwrap().unwrap();
    let text = String::from_utf8_lossy(&fs::read(journal.path()).unwrap()).into_owned();
    assert!(text.contains("job-77") && !text.contains("secret-"));
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o077, 0);
}

fn with_secrets<'a>(command: &'a mut Command, [ingest, query, authority]: [&str; 3]) -> &'a mut Command {
    let names = ["SYCLSCOPE_INGEST_TOKEN_FILE", "SYCLSCOPE_QUERY_TOKEN_FILE", "SYCLSCOPE_CA_FILE"];
    command.envs(names.into_iter().zip([ingest, query, authority].map(Path::new)))
}

#[test]
fn tcp_needs_a_token_and_off_loopback_tls_or_the_collector_does_not_start() {
    let sandbox = Sandbox::new();
    sandbox.configure_tcp(false);
    fs::write(sandbox.path("short"), "1234").unwrap();
    let collector = |flags: &[&str]| {
        let mut command = sandbox.syclscope(&["collector", "--metrics", "off"]);
        command.args(flags);
        command
    };
    assert_fails(&mut collector(&["--listen", "127.0.0.1:0"]), "needs a token");
    assert_fails(&mut collector(&["--config", "c.toml", "--listen", "0.0.0.0:0"]), "off loopback gRPC needs TLS");
    for (keys, words) in [
        ("ingest_token_file = 'ingest'\nquery_token_file = 'ingest'", "must differ"),
        ("query_token_file = 'short'", "16 characters"),
        ("query_token_file = 'missing'", "cannot read missing"),
        ("query_token_file = 'query'\nkey_file = 'key.pem'", "both certificate_file and key_file"),
        ("query_token_file = 'query'\nkey_file = 'query'\ncertificate_file = 'certificate.pem'", "must be a pair"),
    ] {
        fs::write(sandbox.path("c.toml"), format!("listen = '127.0.0.1:0'\n[tcp]\n{keys}")).unwrap();
        assert_fails(&mut collector(&["--config", "c.toml"]), words);
    }
}

#[test]
fn each_token_opens_its_own_service_only() {
    let Some(setup) = Setup::any() else { return };
    for with_tls in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.configure_tcp(with_tls);
        let daemon = Daemon::start(&sandbox, &["--config", "c.toml"]);
        assert_eq!(daemon.endpoint.starts_with("https://"), with_tls);
        let start = |token| {
            let mut shell = setup.program_under_env(&sandbox, "endings.cpp", &["obey"]);
            Puppet::start(with_secrets(
                shell.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint),
                [token, "", "certificate.pem"],
            ))
        };
        for token in ["", "query"] {
            let said = start(token).finish();
            assert!(said.lines().count() == 1 && said.contains("needs the collector's ingest token"), "{said}");
        }
        let mut puppet = start("ingest");
        let pid = puppet.pid();
        puppet.allocate(1000, 64);
        let listed = || output_of(with_secrets(&mut daemon.cli(&["ps", "--json"]), ["", "query", "certificate.pem"]));
        eventually(|| listed().contains(&pid.to_string()).then_some(()));
        assert_eq!(puppet.finish(), "");

        for token in ["", "ingest"] {
            assert_fails(with_secrets(&mut daemon.cli(&["ps"]), ["", token, "certificate.pem"]), "query token");
        }
        if with_tls {
            assert_fails(with_secrets(&mut daemon.cli(&["ps"]), ["", "query", ""]), "certificate");
        }
        let exact = json!([{"processes": [{"pid": pid, "end": "exited", "allocations": 1001, "incomplete": false}]}]);
        eventually(|| has(&json_lines(&listed()), &exact).then_some(()));
    }
}

#[test]
fn metrics_are_on_loopback_unless_told_otherwise() {
    let sandbox = Sandbox::new();
    let mut collector = sandbox.command("unshare");
    collector.args(["--map-root-user", "--net"]).arg(product("syclscope")).arg("collector");
    let log = fs::File::create(sandbox.path("log")).unwrap();
    let _collector = Spawned(collector.stderr(log).spawn().unwrap());
    let log = eventually(|| fs::read_to_string(sandbox.path("log")).ok().filter(|log| log.contains("listening on")));
    assert!(log.contains("127.0.0.1:9469"), "{log}");
}
