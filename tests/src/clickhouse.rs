//! ClickHouse servers on loopback, secured with the files of `deploy/clickhouse`.

use crate::components::fleet::{CHDB, CLICKHOUSE};
use crate::process::http;
use crate::{output_of, product, repository};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Not 127.0.0.1, where another test could take the port of a server that is down.
pub const HOST: &str = "127.0.0.2";
/// Of `admin`, `syclscope_collector` and `syclscope_reader`. Nobody can log in as `default`.
pub const PASSWORD: &str = "pass: wörd";
const SHARD_PASSWORD: &str = "between shards";

pub struct Server {
    command: Command,
    process: Option<Child>,
    directory: TempDir,
    http_port: u16,
    https_port: u16,
    /// For other shards. It speaks TLS only.
    tcp_port: u16,
}

/// Ports that the system chose, and that are free again.
pub fn free_ports(count: usize) -> Vec<u16> {
    let listeners: Vec<_> = (0..count).map(|_| TcpListener::bind((HOST, 0)).unwrap()).collect();
    listeners.iter().map(|listener| listener.local_addr().unwrap().port()).collect()
}

/// Shards of ClickHouse 18.16, with the schema.
pub fn shards(count: usize) -> Option<Vec<Server>> {
    Some(empty_shards(count)?.into_iter().map(Server::with_schema).collect())
}

pub fn empty_shards(count: usize) -> Option<Vec<Server>> {
    let prefix = CLICKHOUSE.available()?;
    let certified = rcgen::generate_simple_self_signed([HOST.into()]).unwrap();
    let make = |ports: &[u16]| {
        let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|path| prefix.join(path));
        let mut command = Command::new(prefix.join("usr/sbin/clickhouse-server"));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
        command.env("TZ", "UTC").env("TZDIR", prefix.join("usr/share/zoneinfo"));
        let mut server = Server::new(command, ports);
        let config = format!("--config-file={}", server.path("config.xml").display());
        server.command.arg(config);
        server.configure();
        server.write("certificate.pem", certified.cert.pem());
        server.write("key.pem", certified.signing_key.serialize_pem());
        server.write("ca.pem", certified.cert.pem());
        server
    };
    let mut servers = Vec::from_iter(free_ports(3 * count).chunks(3).map(make));
    restart_as_cluster(&mut servers);
    Some(servers)
}

/// Makes these servers, and no others, each other's shards.
pub fn restart_as_cluster(servers: &mut [Server]) {
    let shipped = shipped("cluster.xml").replace("SHARD_PASSWORD", SHARD_PASSWORD);
    let (start, rest) = shipped.split_once("<shard>").unwrap();
    let (shard, end) = (rest.split_once("</shard>").unwrap().0, rest.rsplit_once("</shard>").unwrap().1);
    let shard = format!("<shard>{}</shard>", shard.replace("clickhouse-1.example.org", HOST));
    let shards: String = servers.iter().map(|server| shard.replace("9440", &server.tcp_port.to_string())).collect();
    let end = end.replace("<client>", "<client><caConfig>ca.pem</caConfig>");
    for server in servers {
        server.kill();
        server.write("config.d/cluster.xml", format!("{start}{shards}{end}"));
        server.start();
    }
}

fn shipped(name: &str) -> String {
    fs::read_to_string(repository().join("deploy/clickhouse").join(name)).unwrap()
}

/// The current engine as one shard, with the schema.
pub fn current_engine() -> Option<Server> {
    empty_current_engine().map(Server::with_schema)
}

/// It has no server, so a script speaks HTTP for it.
pub fn empty_current_engine() -> Option<Server> {
    let (mut command, ports) = (Command::new(CHDB.available()?.join("bin/python")), free_ports(3));
    command.arg(repository().join("tests/programs/chdb_server.py")).args([HOST, &ports[0].to_string()]);
    let mut server = Server::new(command, &ports);
    server.start();
    Some(server)
}

impl Server {
    fn new(mut command: Command, ports: &[u16]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let log = File::create(directory.path().join("log")).unwrap();
        command.current_dir(&directory).stdout(log.try_clone().unwrap()).stderr(log);
        Self { command, process: None, directory, http_port: ports[0], https_port: ports[1], tcp_port: ports[2] }
    }

    fn configure(&self) {
        let Self { http_port, https_port, tcp_port, .. } = self;
        // Its zone is not UTC, to show that no answer depends on it.
        let config = format!(
            "<yandex><logger><level>warning</level><console>1</console></logger><path>{}/</path>
            <listen_host>{HOST}</listen_host><http_port>{http_port}</http_port><https_port>{https_port}</https_port>
            <tcp_port_secure>{tcp_port}</tcp_port_secure><users_config>{}</users_config>
            <timezone>Asia/Tokyo</timezone><mark_cache_size>268435456</mark_cache_size>
            <openSSL><server><certificateFile>certificate.pem</certificateFile><privateKeyFile>key.pem</privateKeyFile>
            <verificationMode>none</verificationMode></server></openSSL></yandex>",
            self.path("data").display(),
            self.path("users.xml").display()
        );
        self.write("config.xml", config);
        let user = |name, password, network| {
            format!(
                "<{name}><password>{password}</password><profile>default</profile><quota>default</quota>
                <networks>{network}</networks></{name}>"
            )
        };
        let users = user("default", "known to nobody", "") + &user("admin", PASSWORD, "<ip>127.0.0.0/8</ip>");
        let users = format!("<profiles><default/></profiles><quotas><default/></quotas><users>{users}</users>");
        self.write("users.xml", format!("<yandex>{users}</yandex>"));
        let hash = |password| format!("{:x}", Sha256::digest(password));
        let users = shipped("users.xml").replace("SHARD_HASH", &hash(SHARD_PASSWORD));
        let users = users.replace("COLLECTOR_HASH", &hash(PASSWORD)).replace("READER_HASH", &hash(PASSWORD));
        self.write("users.d/users.xml", users.replace("</database>", "</database><database>site-2</database>"));
    }

    fn with_schema(self) -> Self {
        output_of(&mut self.fleet(&["schema", "--apply"]));
        self
    }

    /// In its own directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, contents: String) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Returns once it listens.
    pub fn start(&mut self) {
        // The current engine has no other port.
        let ports = &[self.http_port, self.tcp_port][..if self.path("users.xml").exists() { 2 } else { 1 }];
        let (process, began) = (self.process.insert(self.command.spawn().unwrap()), Instant::now());
        while ports.iter().any(|&port| TcpStream::connect((HOST, port)).is_err()) {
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

    pub fn https_url(&self) -> String {
        format!("https://{HOST}:{}", self.https_port)
    }

    /// Gives a command the variables that lead to this server, and no others.
    pub fn as_user<'a>(&self, user: &str, command: &'a mut Command) -> &'a mut Command {
        let url = self.url();
        let settings = [("URL", &*url), ("USER", user), ("PASSWORD", PASSWORD)];
        command.env_clear().envs(settings.map(|(name, value)| (format!("SYCLSCOPE_CLICKHOUSE_{name}"), value)))
    }

    /// `syclscope fleet`, asking this server with no more rights than it needs.
    pub fn fleet(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(product("syclscope"));
        let user = if arguments[0] == "schema" { "admin" } else { "syclscope_reader" };
        self.as_user(user, command.arg("fleet").args(arguments));
        command
    }

    /// The answer to a statement that must succeed, separated by tabs.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let database = if statement.contains("CREATE DATABASE") { "default" } else { "syclscope" };
        let (login, length) = (BASE64_STANDARD.encode(format!("admin:{PASSWORD}")), statement.len());
        let head = format!(
            "POST /?database={database} HTTP/1.0\r\nAuthorization: Basic {login}\r\nContent-Length: {length}\r\n\r\n"
        );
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
