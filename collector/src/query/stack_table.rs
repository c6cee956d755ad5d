//! Numbers the stacks of one answer, so that each is sent once.

use foldhash::HashMap;
use syclscope_ledger::findings::as_read;
use syclscope_ledger::{Ledger, Site, call_site};
use syclscope_proto::v1::{Frame, Rules, Stack};

#[derive(Default)]
pub struct StackTable {
    wrappers: Vec<String>,
    by_site: HashMap<Site, u32>,
    by_frames: HashMap<Vec<Frame>, u32>,
    /// Those that the caller has yet to send.
    pub unsent: Vec<Stack>,
}

impl StackTable {
    pub fn new(rules: Option<Rules>) -> Self {
        Self { wrappers: rules.unwrap_or_default().wrappers, ..Self::default() }
    }

    pub fn number(&mut self, ledger: &Ledger, site: Site) -> u32 {
        *self.by_site.entry(site).or_insert_with(|| {
            let (frames, next) = (ledger.places.stack(site), self.by_frames.len() as u32);
            *self.by_frames.entry(as_read(&frames)).or_insert_with(|| {
                self.unsent.push(Stack { call_site: call_site(&frames, &self.wrappers), frames });
                next
            })
        })
    }
}
