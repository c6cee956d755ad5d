//! A local user as the kernel knows them, and opening files with no more than their rights.

use crate::host::container::Container;
use crate::host::loopback;
use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setfsgid, setfsuid};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_thread_groups};
use std::ffi::CString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use tokio::net::UnixStream;

/// The kernel's own limit.
const MAX_GROUPS: usize = 65536;
const NO_GROUP: u32 = 65534;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// The PID in the collector's namespace, if the process is visible there.
    pub pid: Option<u32>,
    /// `None` if it cannot be told, as when the process has ended.
    pub container: Option<Container>,
}

/// Whether we can read other users' journals, and take their rights to open their binaries.
pub fn can_serve_others() -> bool {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    capabilities(None).is_ok_and(|held| held.effective.contains(needed))
}

impl Credentials {
    /// The credentials of a Unix socket's peer. A private collector does not tell containers apart.
    pub fn of_peer(socket: &UnixStream, is_private: bool) -> io::Result<Self> {
        let peer = socket.peer_cred()?;
        let mut groups = Vec::<u32>::with_capacity(MAX_GROUPS);
        let mut bytes = (MAX_GROUPS * size_of::<u32>()) as libc::socklen_t;
        // SAFETY: the kernel writes at most `bytes` to the vector, and says how many it wrote.
        unsafe {
            let list = groups.as_mut_ptr().cast();
            if libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERGROUPS, list, &mut bytes) == 0 {
                groups.set_len(bytes as usize / size_of::<u32>());
            }
        }
        groups.shrink_to_fit();
        let pid = peer.pid().filter(|&pid| pid > 0).map(|pid| pid as u32);
        let container = match pid {
            _ if is_private => Some(Container::NONE),
            // Check after the look-up that the peer is still alive, since its PID may have been reused.
            Some(pid) => Container::of_process(pid).filter(|_| !has_peer_ended(socket)),
            None => Some(Container::UNSEEN),
        };
        Ok(Self { uid: peer.uid(), gid: peer.gid(), groups, pid, container })
    }

    /// Of the client of a TCP connection, if it is a process of this node that came over loopback.
    pub fn of_client(server: SocketAddr, client: SocketAddr) -> Option<Self> {
        let (pid, status) = loopback::client_of(server, client)?;
        let effective = |key| status.numbers(key).get(1).copied();
        let (groups, container) = (status.numbers("Groups"), Container::of_process(pid));
        Some(Self { uid: effective("Uid")?, gid: effective("Gid")?, groups, pid: Some(pid), container })
    }

    /// From the user database, for a process that never connected.
    pub fn of_user(uid: u32) -> Self {
        let user = User::from_uid(uid.into()).ok().flatten();
        let groups = user.as_ref().and_then(|user| getgrouplist(&CString::new(&*user.name).ok()?, user.gid).ok());
        let groups = groups.into_iter().flatten().map(Gid::as_raw).collect();
        Self { uid, gid: user.map_or(NO_GROUP, |user| user.gid.as_raw()), groups, pid: None, container: None }
    }

    pub fn are_ours(&self) -> bool {
        self.uid == geteuid().as_raw()
    }

    /// Runs `work` on a thread with this user's rights to files and no capabilities. `None` if that cannot be set up.
    ///
    /// Only the file-system ids change. If the thread took the user's real id, that user could send it signals.
    pub fn with_their_rights<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Option<T> {
        if self.are_ours() {
            return Some(work());
        }
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups: Vec<_> = self.groups.iter().map(|&gid| rustix::thread::Gid::from_raw_unchecked(gid)).collect();
        let as_them = || {
            set_thread_groups(&groups).ok()?;
            // These calls return the previous id and never an error, so call them twice to check the result.
            let _ = (setfsgid(gid), setfsuid(uid));
            ((setfsgid(gid), setfsuid(uid)) == (gid, uid)).then_some(())?;
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none }).ok()?;
            Some(work())
        };
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, as_them).ok()?.join().ok()?)
    }
}

/// Whether the socket's peer has exited. Always false before Linux 6.5, which lacks `SO_PEERPIDFD`.
fn has_peer_ended(socket: &UnixStream) -> bool {
    const SO_PEERPIDFD: libc::c_int = 77;
    let (mut descriptor, mut bytes): (libc::c_int, _) = (-1, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: the kernel writes one descriptor, which is then ours alone, and `poll` is given one entry.
    unsafe {
        let value = (&raw mut descriptor).cast();
        if libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, SO_PEERPIDFD, value, &mut bytes) != 0 {
            return io::Error::last_os_error().raw_os_error() != Some(libc::ENOPROTOOPT);
        }
        let process = OwnedFd::from_raw_fd(descriptor);
        libc::poll(&mut libc::pollfd { fd: process.as_raw_fd(), events: libc::POLLIN, revents: 0 }, 1, 0) != 0
    }
}
