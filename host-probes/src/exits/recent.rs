//! The latest exits on the node, for a process that is heard of only after its end.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

const MOST: usize = 4096;
/// Older exits are ignored, since their PIDs may have been reused.
const MAX_AGE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Recent(VecDeque<Exit>);

pub struct Exit {
    pub pid: u32,
    /// The parent's PID. 0 before Linux 4.18, or if the parent reaped the process before the kernel sent the event.
    pub parent: u32,
    pub status: i32,
    pub time: SystemTime,
}

impl Recent {
    pub fn add(&mut self, exit: Exit) {
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back(exit);
    }

    /// A process in a container reports PIDs that belong to other processes on the node, so the parent and the time
    /// must fit too.
    pub fn status(&self, pid: u32, parent: u32, started: SystemTime, now: SystemTime) -> Option<i32> {
        let since = started.max(now - MAX_AGE);
        let is_it = |exit: &&Exit| exit.pid == pid && [parent, 0].contains(&exit.parent) && exit.time >= since;
        self.0.iter().find(is_it).map(|exit| exit.status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_is_of_the_process_only_if_its_parent_and_time_fit() {
        let (mut recent, at) = (Recent::default(), |second| SystemTime::UNIX_EPOCH + Duration::from_secs(second));
        for (parent, status, second) in [(1, 11, 100), (2, 15, 102), (1, 9, 103), (1, 0, 104)] {
            recent.add(Exit { pid: 7, parent, status, time: at(second) });
        }
        assert_eq!(recent.status(7, 1, at(101), at(105)), Some(9));
        assert_eq!(recent.status(7, 3, at(101), at(105)), None);
        assert_eq!(recent.status(7, 1, at(101), at(105) + MAX_AGE), None);
    }
}
