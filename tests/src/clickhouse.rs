//! ClickHouse servers on loopback.

use crate::components::fleet::{CHDB, CLICKHOUSE};
use crate::process::http;
use crate::{output_of, product, repository};
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Not 127.0.0.1, where another test could take the port of a server that is down.
pub const HOST: &str = "127.0.0.2";
/// Of the users `writer` and `reader`. `default` has none.
pub const PASSWORD: &str = "pass: wörd";

pub struct Server {
    command: Command,
    process: Option<Child>,
    directory: TempDir,
    http_port: u16,
}

/// Ports that the system chose, and that are free again.
pub fn free_ports(count: usize) -> Vec<u16> {
    let listeners: Vec<_> = (0..count).map(|_| TcpListener::bind((HOST, 0)).unwrap()).collect();
    listeners.iter().map(|listener| listener.local_addr().unwrap().port()).collect()
}

/// Shards of ClickHouse 18.16, with the schema. `more` is added to the configuration of each.
pub fn shards(count: usize, more: &str) -> Option<Vec<Server>> {
    let (prefix, ports) = (CLICKHOUSE.available()?, free_ports(2 * count));
    let (http_ports, tcp_ports) = ports.split_at(count);
    let cluster: String = tcp_ports
        .iter()
        .map(|port| format!("<shard><replica><host>{HOST}</host><port>{port}</port></replica></shard>"))
        .collect();
    let user = |name, password, profile| {
        format!(
            "<{name}><password>{password}</password><profile>{profile}</profile><quota>default</quota>
            <networks><ip>127.0.0.0/8</ip></networks></{name}>"
        )
    };
    let users = user("default", "", "default") + &user("writer", PASSWORD, "default") + &user("reader", PASSWORD, "ro");
    let start = |(&http_port, tcp_port)| {
        let directory = tempfile::tempdir().unwrap();
        // Its zone is not UTC, to show that no answer depends on it.
        let config = format!(
            "<yandex><logger><level>warning</level><console>1</console></logger><path>{}/data/</path>
            <listen_host>{HOST}</listen_host><http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port>
            <timezone>Asia/Tokyo</timezone><mark_cache_size>268435456</mark_cache_size>
            <profiles><default/><ro><readonly>1</readonly></ro></profiles><quotas><default/></quotas>
            <users>{users}</users><remote_servers><syclscope>{cluster}</syclscope></remote_servers>{more}</yandex>",
            directory.path().display()
        );
        fs::write(directory.path().join("config.xml"), config).unwrap();
        let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|path| prefix.join(path));
        let mut command = Command::new(prefix.join("usr/sbin/clickhouse-server"));
        command.arg("--config-file=config.xml").env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
        command.env("TZ", "UTC").env("TZDIR", prefix.join("usr/share/zoneinfo"));
        Server::with_schema(command, directory, http_port)
    };
    Some(http_ports.iter().zip(tcp_ports).map(start).collect())
}

/// The current engine as one shard, with the schema. It has no server, so a script speaks HTTP for it.
pub fn current_engine() -> Option<Server> {
    let (mut command, port) = (Command::new(CHDB.available()?.join("bin/python")), free_ports(1)[0]);
    command.arg(repository().join("tests/programs/chdb_server.py")).args([HOST, &port.to_string()]);
    Some(Server::with_schema(command, tempfile::tempdir().unwrap(), port))
}

impl Server {
    fn with_schema(mut command: Command, directory: TempDir, http_port: u16) -> Self {
        let log = File::create(directory.path().join("log")).unwrap();
        command.current_dir(&directory).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { command, process: None, directory, http_port };
        server.start();
        output_of(&mut server.fleet(&["schema", "--apply"]));
        server
    }

    /// Returns once it listens.
    pub fn start(&mut self) {
        let (process, began) = (self.process.insert(self.command.spawn().unwrap()), Instant::now());
        while TcpStream::connect((HOST, self.http_port)).is_err() {
            let has_failed = process.try_wait().unwrap().is_some() || began.elapsed() > Duration::from_secs(300);
            assert!(!has_failed, "no server:\n{}", fs::read_to_string(self.directory.path().join("log")).unwrap());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn url(&self) -> String {
        format!("http://{HOST}:{}", self.http_port)
    }

    /// `syclscope fleet`, asking this server.
    pub fn fleet(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(product("syclscope"));
        command.arg("fleet").args(arguments).env_clear().env("SYCLSCOPE_CLICKHOUSE_URL", self.url());
        command
    }

    /// The answer to a statement that must succeed, separated by tabs.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let head = format!("POST /?database=syclscope HTTP/1.0\r\nContent-Length: {}\r\n\r\n", statement.len());
        let (head, body) = http((HOST, self.http_port), &(head + statement));
        assert_eq!(head.split(' ').nth(1), Some("200"), "{statement}\n{body}");
        body.trim_end().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
