use crate::harness::{Daemon, Puppet, Sandbox, Setup, Spawned, eventually, line_of};
use nix::sys::signal::Signal;
use serde_json::json;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use syclscope_tests::clickhouse::free_ports;
use syclscope_tests::components::monitoring::MONITORING;
use syclscope_tests::{output_of, repository};

/// Rotel, which prints what it gets.
struct Receiver {
    _process: Spawned,
    address: String,
    output: PathBuf,
}

impl Receiver {
    fn start(prefix: &Path, sandbox: &Sandbox, protocol: &str) -> Self {
        Self::start_on(prefix, sandbox, protocol, 0)
    }

    fn start_on(prefix: &Path, sandbox: &Sandbox, protocol: &str, port: u16) -> Self {
        let find = "import rotel; print(rotel.__path__[0], end='/rotel-agent')";
        let mut rotel = Command::new(output_of(Command::new(prefix.join("bin/python")).args(["-c", find])));
        rotel.args(
            "start --exporter blackhole --debug-log metrics --debug-log logs --debug-log-verbosity detailed".split(' '),
        );
        // Not 127.0.0.1, where another test could take the port of a receiver that is down.
        let (host, is_grpc) = (Ipv4Addr::new(127, 0, 0, 2), protocol == "grpc");
        for (flag, is_used) in [("--otlp-grpc-endpoint", is_grpc), ("--otlp-http-endpoint", !is_grpc)] {
            rotel.arg(flag).arg(if is_used { format!("{host}:{port}") } else { "127.0.0.1:0".into() });
        }
        let output = sandbox.path("received");
        let process = Spawned(rotel.stdout(File::create(&output).unwrap()).spawn().unwrap());
        let address = format!("{host}:{}", eventually(|| port_of(process.0.id(), host)));
        Self { _process: process, address, output }
    }

    /// Waits for a data point of this metric that has all of `lines`.
    #[track_caller]
    fn point(&self, metric: &str, lines: &[&str]) {
        eventually(|| {
            let output = fs::read_to_string(&self.output).ok()?;
            let metrics = output.split("-> Name: syclscope_").filter(|text| text.starts_with(&format!("{metric}\n")));
            metrics.flat_map(|text| text.split("DataPoints #")).any(|point| has_all(point, lines)).then_some(())
        })
    }

    /// Waits for a whole export that lacks this metric.
    #[track_caller]
    fn gone(&self, metric: &str) {
        eventually(|| {
            let output = fs::read_to_string(&self.output).ok()?;
            let since = output.rsplit_once(&format!("-> Name: syclscope_{metric}\n"))?.1;
            (since.matches("-> Name: syclscope_collector_info\n").count() > 2).then_some(())
        })
    }

    /// Waits for a log record that has all of `lines`, and returns how many there are.
    #[track_caller]
    fn records(&self, lines: &[&str]) -> usize {
        eventually(|| {
            let output = fs::read_to_string(&self.output).ok()?;
            let records = output.split("LogRecord #").filter_map(|text| text.split_once("Trace ID"));
            Some(records.filter(|(record, _)| has_all(record, lines)).count()).filter(|&count| count > 0)
        })
    }
}

fn has_all(text: &str, lines: &[&str]) -> bool {
    lines.iter().all(|line| text.contains(&format!("{line}\n")))
}

/// Rotel does not say which port it got.
fn port_of(pid: u32, host: Ipv4Addr) -> Option<u16> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    let sockets: Vec<_> = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()).collect();
    fs::read_to_string("/proc/net/tcp").ok()?.lines().find_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let port = columns[1].strip_prefix(&format!("{:08X}:", u32::from_ne_bytes(host.octets())))?;
        sockets.contains(&format!("socket:[{}]", columns[9]).into()).then(|| u16::from_str_radix(port, 16).unwrap())
    })
}

fn exporting<'a>(sandbox: &'a Sandbox, endpoint: &str, protocol: &str, more: &[(&str, &str)]) -> Daemon<'a> {
    Daemon::start_with(sandbox, |collector| {
        collector.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_METRIC_EXPORT_INTERVAL", "500"),
            ("OTEL_BLRP_SCHEDULE_DELAY", "200"),
            ("NO_PROXY", "127.0.0.0/8"),
        ]);
        collector.envs(more.iter().copied());
    })
}

const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];

#[test]
fn metrics_and_findings_reach_a_receiver() {
    let (Some(setup), Some(prefix)) = (Setup::any_soft_gpu(), MONITORING.available()) else { return };
    for protocol in PROTOCOLS {
        let sandbox = Sandbox::new();
        let receiver = Receiver::start(&prefix, &sandbox, protocol);
        let more = [("OTEL_RESOURCE_ATTRIBUTES", "cluster=test"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")];
        let daemon = exporting(&sandbox, &format!("http://{}", receiver.address), protocol, &more);
        let trainer = Puppet::start(setup.program_under_env(&sandbox, "trainer.cpp", &[]).env("SLURM_JOB_ID", "4711"));
        let mut steady = Puppet::under_env(&setup, &sandbox);
        steady.allocate(5, 300);

        let (endings, job) = ("executable: Str(endings)", "job_id: Str(4711)");
        receiver.point("live_bytes", &[endings, &format!("pid: Str({})", steady.pid()), "Value: 1300"]);
        receiver.point("allocations_total", &[endings, "Value: 6"]);
        receiver.point("allocation_size_bytes", &[endings, "Count: 6", "Sum: 2500", "#1, Count: 5", "#2, Count: 1"]);
        receiver.point("growth_bytes_per_second", &[job, "function: Str(remember_batch)"]);
        let stack =
            format!("code.stacktrace: Str(remember_batch at {}/tests/programs/trainer.cpp", repository().display());
        let growth = [
            "finding: Str(growth)",
            "SeverityText: WARN",
            job,
            &format!("{stack}:{}", line_of("trainer.cpp", "remember")),
        ];
        receiver.records(&growth);
        let scrape = daemon.scrape();
        for name in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE syclscope_")?.split(' ').next()) {
            receiver.point(name, &[]);
        }

        trainer.finish();
        steady.finish();
        receiver.records(&["finding: Str(leak)", endings, "bytes: Int(300)", "code.function.name: Str(main)"]);
        assert_eq!(receiver.records(&growth), 1);
        receiver.gone("growth_bytes_per_second");
        let output = fs::read_to_string(&receiver.output).unwrap();
        assert!(has_all(&output, &["service.name: Str(syclscope)", "cluster: Str(test)"]));
    }
}

/// The records that wait in the outbox.
fn backlog(sandbox: &Sandbox) -> String {
    let files = fs::read_dir(sandbox.path("syclscope/collector/otlp/outbox")).unwrap();
    files.filter_map(|file| fs::read_to_string(file.ok()?.path()).ok()).collect()
}

#[test]
fn findings_and_withdrawals_outlast_an_outage_and_a_restart() {
    let (Some(setup), Some(prefix)) = (Setup::any_soft_gpu(), MONITORING.available()) else { return };
    for protocol in PROTOCOLS {
        let (sandbox, port) = (Sandbox::new(), free_ports(1)[0]);
        let leak =
            |job| output_of(setup.program_under_env(&sandbox, "endings.cpp", &["leak"]).env("SLURM_JOB_ID", job));
        let earlier = Daemon::start(&sandbox, &[]);
        leak("before");
        eventually(|| (sandbox.journals() == 0).then_some(()));
        drop(earlier);

        let start = || exporting(&sandbox, &format!("http://127.0.0.2:{port}"), protocol, &[]);
        let daemon = start();
        let mut trainer = Puppet::start(&mut setup.program_under_env(&sandbox, "trainer.cpp", &[]));
        leak("outage");
        let position = sandbox.path("syclscope/collector/otlp/position.json");
        eventually(|| fs::read_to_string(&position).unwrap().contains("remember_batch").then_some(()));
        eventually(|| daemon.log().contains("is held up").then_some(()));
        assert!(!daemon.log().contains("will be lost"), "{}", daemon.log());
        drop(daemon);
        leak("unseen");

        let receiver = Receiver::start_on(&prefix, &sandbox, protocol, port);
        let _daemon = start();
        let growth = ["finding: Str(growth)", "code.function.name: Str(remember_batch)"];
        receiver.records(&growth);
        trainer.tell("stay level");
        receiver.records(&[growth[0], growth[1], "SeverityText: INFO"]);
        eventually(|| backlog(&sandbox).is_empty().then_some(()));
        for job in ["job_id: Str(outage)", "job_id: Str(unseen)"] {
            assert_eq!(receiver.records(&["finding: Str(leak)", job]), 1, "{job}");
        }
        assert_eq!(receiver.records(&["finding: Str(leak)"]), 2, "what ended before OTLP was set up is no news");
        let output = fs::read_to_string(&receiver.output).unwrap();
        let id =
            output.split("growth: withdrawn in remember_batch").nth(1).unwrap().split("finding_id").nth(1).unwrap();
        assert_eq!(receiver.records(&[&format!("finding_id{}", id.lines().next().unwrap())]), 2);
    }
}

#[test]
fn records_that_a_receiver_rejects_block_no_others() {
    let Some(setup) = Setup::any() else { return };
    let (sandbox, receiver) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", receiver.local_addr().unwrap());
    let daemon = exporting(&sandbox, &endpoint, "http/protobuf", &[("OTEL_METRICS_EXPORTER", "none")]);
    output_of(&mut setup.program_under_env(&sandbox, "endings.cpp", &["leak"]));
    receiver.set_nonblocking(true).unwrap();
    // A wrong token can be mended, so the records come again.
    for status in [401, 400] {
        let (mut connection, _) = eventually(|| receiver.accept().ok());
        assert!(connection.read(&mut [0; 1024]).unwrap() > 0);
        write!(connection, "HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        let _ = connection.read_to_end(&mut Vec::new());
    }
    eventually(|| (daemon.log().contains("rejected 1 record") && backlog(&sandbox).is_empty()).then_some(()));
}

#[test]
fn the_last_export_goes_out_at_a_stop_and_over_tls() {
    let Some(prefix) = MONITORING.available() else { return };
    for (protocol, alpn) in PROTOCOLS.into_iter().zip(["h2", "http/1.1"]) {
        let sandbox = Sandbox::new();
        let receiver = Receiver::start(&prefix, &sandbox, protocol);
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let [certificate, key] =
            [("certificate", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(name, pem)| {
                fs::write(sandbox.path(name), pem).unwrap();
                name
            });
        let mut front = sandbox.command(prefix.join("bin/python"));
        front.arg(repository().join("tests/e2e/monitoring/tls_front.py")).args([
            certificate,
            key,
            alpn,
            &receiver.address,
        ]);
        let mut front = Spawned(front.stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(front.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let more = [
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate),
            ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", certificate),
            ("OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY", key),
            ("OTEL_LOGS_EXPORTER", "none"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "3600000"),
            ("OTEL_SERVICE_NAME", "renamed"),
        ];
        // On a loaded machine a stop may not wait for the handshake.
        eventually(|| {
            let mut daemon = exporting(&sandbox, &format!("https://127.0.0.1:{port}"), protocol, &more);
            assert!(daemon.process.signal(Signal::SIGTERM).success());
            fs::read_to_string(&receiver.output).ok()?.contains("service.name: Str(renamed)").then_some(())
        });
    }
}

#[test]
fn a_receiver_that_never_answers_holds_up_nothing() {
    let Some(setup) = Setup::any() else { return };
    for protocol in PROTOCOLS {
        let (sandbox, mute) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        // Anything that waited for it would hang.
        let more = [("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")];
        let mut daemon = exporting(&sandbox, &format!("http://{}", mute.local_addr().unwrap()), protocol, &more);
        mute.set_nonblocking(true).unwrap();
        let _connection = eventually(|| mute.accept().ok());
        let mut program = Puppet::under_env(&setup, &sandbox);
        let pid = program.pid();
        program.allocate(10_000, 64);
        program.finish();
        daemon.wait_for(pid, json!({"end": "exited", "allocations": 10_001, "dropped_events": 0}));
        assert!(daemon.scrape().contains("syclscope_collector_allocations_total 10001\n"));
        assert!(daemon.process.signal(Signal::SIGTERM).success());
    }
}

#[test]
fn a_bad_variable_stops_the_collector_with_its_cause() {
    for (endpoint, certificate, cause) in
        [("127.0.0.1:1", "", "http://"), ("https://127.0.0.1:1", "nowhere.pem", "cannot read nowhere.pem")]
    {
        let sandbox = Sandbox::new();
        let mut collector = sandbox.syclscope(&["collector", "--metrics", "off"]);
        collector.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint), ("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate)]);
        let output = collector.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains("OTEL_") && said.contains(cause), "{said}");
    }
}
