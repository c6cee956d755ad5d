//! Starts a recorded program, and looks at a running one from outside.

use crate::product;
use std::io::Write;
use std::net::{TcpStream, ToSocketAddrs};
use std::process::Command;
use std::{fs, io};

/// Makes `shell`, which ends in `sh`, evaluate `syclscope env FLAGS` and run `script`. There `$0` is `syclscope`.
pub fn recording<'a>(shell: &'a mut Command, flags: &[&str], script: &str) -> &'a mut Command {
    let flags = flags.join(" ");
    shell.args(["-ec", &format!(r#"eval "$("$0" env {flags})"; {script}"#)]).arg(product("syclscope"))
}

/// A size in `/proc/PID/status`, such as `VmHWM`.
pub fn memory_kibibytes(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next());
    size.unwrap_or_else(|| panic!("process {pid} has no {field}")).parse().unwrap()
}

/// The body of the response, whatever its status.
pub fn http_get(address: &str, path: &str) -> String {
    http_get_with(address, path, "")
}

/// Each of the `headers` ends in `\r\n`.
pub fn http_get_with(address: &str, path: &str, headers: &str) -> String {
    http(address, &format!("GET {path} HTTP/1.0\r\n{headers}\r\n")).1
}

/// The head and the body of the response to a request in HTTP/1.0.
pub(crate) fn http(address: impl ToSocketAddrs, request: &str) -> (String, String) {
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(request.as_bytes()).unwrap();
    let response = io::read_to_string(connection).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.into(), body.into())
}
