//! Finds the process at the other end of a TCP connection over loopback.

use super::procfs::{self, Status};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

/// The client's PID and status. `None` unless the socket is still open in a process that the collector may inspect, and
/// that runs as the user who created the socket.
pub fn client_of(server: SocketAddr, client: SocketAddr) -> Option<(u32, Status)> {
    let ends = [client, server].map(|end| Some((end.ip().to_canonical(), end.port())));
    if !client.ip().to_canonical().is_loopback() || !procfs::is_ours() {
        return None;
    }
    let (uid, inode) = ["tcp", "tcp6"].into_iter().find_map(|table| {
        let rows = fs::read_to_string(format!("/proc/self/net/{table}")).ok()?;
        rows.lines().find_map(|row| match Vec::from_iter(row.split_whitespace())[..] {
            // Skip closed sockets, which the kernel lists with inode 0 and with root as their owner.
            [_, local, remote, _, _, _, _, uid, _, inode, ..]
                if [local, remote].map(address) == ends && inode != "0" =>
            {
                Some((uid.parse::<u32>().ok()?, inode.to_owned()))
            }
            _ => None,
        })
    })?;
    let socket = format!("socket:[{inode}]");
    procfs::pids().find_map(|pid| {
        let status = Status::of(pid).filter(|status| status.numbers("Uid").get(1) == Some(&uid))?;
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        files
            .any(|file| fs::read_link(file.path()).is_ok_and(|link| link == Path::new(&socket)))
            .then_some((pid, status))
    })
}

/// Parses an address of `/proc/net/tcp`, such as `0100007F:24FD`. The IP address is 32-bit words in native byte order.
fn address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(words.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let ip = match words.len() {
        8 => IpAddr::from(word(0)?),
        _ => IpAddr::from(<[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].concat()).ok()?),
    };
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn a_client_is_found_for_as_long_as_it_holds_its_socket() {
        for listener in ["127.0.0.1:0", "[::1]:0"].into_iter().flat_map(TcpListener::bind) {
            let server = listener.local_addr().unwrap();
            let connection = TcpStream::connect(server).unwrap();
            let (_accepted, client) = listener.accept().unwrap();
            assert_eq!(client_of(server, client).map(|(pid, _)| pid), Some(std::process::id()));
            drop(connection);
            assert!(client_of(server, client).is_none());
        }
    }
}
