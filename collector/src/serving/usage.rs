//! Who a connection or a call is from, and how many each of them has.

use crate::serving::access::Owner;
use crate::serving::credentials::Credentials;
use foldhash::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub enum Origin {
    User(Arc<Credentials>),
    Host(IpAddr),
    /// This process.
    Within,
}

/// A user, or a host.
type Party = (Option<Owner>, Option<IpAddr>);

/// Counts the connections or calls that each party has open, so that none can use up what the others need.
#[derive(Clone, Default)]
pub struct Usage(Arc<Mutex<HashMap<Party, usize>>>);

pub struct Share {
    usage: Usage,
    party: Party,
    /// How many the party has, with this one.
    pub count: usize,
}

impl Usage {
    pub fn take(&self, origin: &Origin) -> Share {
        let party = match origin {
            Origin::User(credentials) => (Some(Owner::of_user(credentials).account()), None),
            Origin::Host(address) => (None, Some(*address)),
            Origin::Within => (None, None),
        };
        let count = *self.0.lock().unwrap().entry(party).and_modify(|count| *count += 1).or_insert(1);
        Share { usage: self.clone(), party, count }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut counts = self.usage.0.lock().unwrap();
        if let Some(left @ 1..) = counts.remove(&self.party).map(|count| count - 1) {
            counts.insert(self.party, left);
        }
    }
}
