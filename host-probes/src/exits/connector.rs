//! The netlink process connector, by which the kernel announces every thread's start and end.
//!
//! It is offered in the host's PID and network namespaces only, and before Linux 6.6 needs `CAP_NET_ADMIN`.

use super::recent::{Exit, Recent};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::SystemTime;

// An event is a `nlmsghdr`, a `cn_msg` and a `proc_event`. These are indexes of its 32-bit words.
const WHAT: usize = 9;
const DATA: usize = 13;

pub struct Connector {
    pub began: SystemTime,
    recent: Mutex<Recent>,
    watched: Mutex<HashMap<u32, Weak<Heard>>>,
}

/// What has been heard of one process.
#[derive(Default)]
pub struct Heard {
    pid: u32,
    status: OnceLock<i32>,
    /// The main thread has ended with status 0. The process may still go on, after `pthread_exit` or in an `exec`.
    main_has_left: AtomicBool,
}

impl Connector {
    pub fn start() -> io::Result<Arc<Self>> {
        let mut socket = subscribe()?;
        let connector =
            Arc::new(Self { began: SystemTime::now(), recent: Mutex::default(), watched: Mutex::default() });
        let listener = Arc::downgrade(&connector);
        std::thread::Builder::new().name("exits".into()).spawn(move || {
            loop {
                let mut message = [0; 4 * (DATA + 6)];
                let read = socket.read(&mut message);
                let Some(connector) = listener.upgrade() else { return };
                match read.map_err(|error| error.raw_os_error()) {
                    Ok(_) => {
                        connector.hear(std::array::from_fn(|word| u32::from_ne_bytes(message.as_chunks().0[word])))
                    }
                    // After an overrun some statuses stay unknown.
                    Err(Some(libc::ENOBUFS | libc::EINTR)) => {}
                    Err(_) => return,
                }
            }
        })?;
        Ok(connector)
    }

    pub fn watch(&self, pid: u32) -> Arc<Heard> {
        let mut watched = self.watched.lock().unwrap_or_else(PoisonError::into_inner);
        watched.retain(|_, heard| heard.upgrade().is_some_and(|heard| heard.status.get().is_none()));
        watched.get(&pid).and_then(Weak::upgrade).unwrap_or_else(|| {
            let heard = Arc::new(Heard { pid, ..Heard::default() });
            watched.insert(pid, Arc::downgrade(&heard));
            heard
        })
    }

    pub fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hear(&self, event: [u32; DATA + 6]) {
        let find = |pid| self.watched.lock().unwrap_or_else(PoisonError::into_inner).get(&pid)?.upgrade();
        match (event[WHAT], &event[DATA..]) {
            (libc::PROC_EVENT_EXIT, &[thread, pid, status, _, _, parent]) => match find(pid) {
                // A thread that exits alone reports 0. When the process ends, each thread reports the process's status.
                Some(heard) if status != 0 => _ = heard.status.set(status as i32),
                Some(heard) if thread == pid => heard.main_has_left.store(true, SeqCst),
                None if thread == pid => {
                    self.recent().add(Exit { pid, parent, status: status as i32, time: SystemTime::now() })
                }
                _ => {}
            },
            // A new process has taken the PID, so the watched one has ended.
            (libc::PROC_EVENT_FORK, &[_, _, thread, pid, ..]) if thread == pid => {
                if let Some(heard) = find(pid).filter(|heard| heard.main_has_left.load(SeqCst)) {
                    let _ = heard.status.set(0);
                }
            }
            _ => {}
        }
    }
}

impl Heard {
    pub fn status(&self) -> Option<i32> {
        // SAFETY: the call takes a number, and changes nothing.
        let is_reaped = || unsafe { libc::getpgid(self.pid as i32) } < 0;
        self.status.get().copied().or_else(|| (self.main_has_left.load(SeqCst) && is_reaped()).then_some(0))
    }
}

fn subscribe() -> io::Result<File> {
    // The events' PIDs are those of the host's namespace, whoever listens.
    if std::fs::metadata("/proc/self/ns/pid")?.ino() != crate::HOST_PID_NAMESPACE {
        return Err(io::Error::other("this is not the host's PID namespace"));
    }
    let checked = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: a result that is not negative is a new descriptor, and the address is plain data of the size given.
    let mut socket = unsafe {
        let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC;
        let socket = File::from_raw_fd(checked(libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_CONNECTOR))?);
        let mut address: libc::sockaddr_nl = std::mem::zeroed();
        (address.nl_family, address.nl_groups) = (libc::AF_NETLINK as u16, libc::CN_IDX_PROC);
        checked(libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32))?;
        socket
    };
    let header = [40, libc::NLMSG_DONE as u32, 0, 0];
    let message = [libc::CN_IDX_PROC, libc::CN_VAL_PROC, 0, 0, 4, libc::PROC_CN_MCAST_LISTEN];
    socket.write_all(&Vec::from_iter(header.into_iter().chain(message).flat_map(u32::to_ne_bytes)))?;
    Ok(socket)
}
