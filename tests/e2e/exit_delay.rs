//! How long the library holds up a program's exit when the collector does not answer.

use crate::harness::{Daemon, Sandbox, source_of};
use syclscope_tests::{output_of, recording, repository};

#[test]
fn an_exit_waits_for_a_stopped_collector_under_a_second_and_only_if_it_cannot_read_the_journal() {
    for (is_over_tcp, milliseconds) in [(false, 0..1), (true, 1..1000)] {
        let sandbox = Sandbox::new();
        let mut compiler = sandbox.command("gcc");
        compiler.arg(source_of("exit_delay.c")).arg("-I").arg(repository().join("include"));
        output_of(compiler.args(["-rdynamic", "-ldl", "-o", "app"]));
        let daemon = if is_over_tcp { Daemon::over_tcp(&sandbox) } else { Daemon::start(&sandbox, &[]) };
        daemon.suspend();
        let mut shell = sandbox.command("sh");
        shell.env("SYCLSCOPE_ENDPOINT", &daemon.endpoint).env("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest");
        // Only a wait with no limit can take so long.
        let printed = output_of(recording(&mut shell, &[], "exec timeout 60 ./app </dev/null"));
        let waited: u64 = printed.lines().last().unwrap().parse().unwrap();
        assert!(milliseconds.contains(&waited), "it waited for {waited} ms; over TCP: {is_over_tcp}");
        assert_eq!(sandbox.journals(), usize::from(!is_over_tcp));
    }
}
