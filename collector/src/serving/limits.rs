//! How much one client may ask of a collector. `docs/safety.md` lists the limits.

use crate::store::is_stream_id;
use serde::Deserialize;
use syclscope_ledger::Ledger;
use syclscope_proto::event::{Fact, MAX_BYTES, Record, Stack, Tick};
use syclscope_proto::v1::Identity;
use syclscope_proto::{job, packed};

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 1024;
const MAX_STACK_FRAMES: usize = 1024;
const MAX_DEFINITION_BYTES: u64 = 256 << 20;
const MAX_SITES: usize = 1 << 20;
const MAX_DEVICES: usize = 1024;

/// The table `[limits]` of a collector's configuration.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open connections of one user, or of one host over TCP.
    pub connections: usize,
    /// Concurrent calls of Query from one user or host.
    pub queries: usize,
    /// Running processes of one user, or of all hosts over TCP.
    pub processes: usize,
    /// Live allocations and other live objects of one process.
    pub live_allocations: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: 2048, queries: 64, processes: 4096, live_allocations: 20_000_000 }
    }
}

impl Limits {
    /// Whether a process may send more.
    pub(crate) fn check_ledger(&self, ledger: &Ledger) -> Result<(), String> {
        let past = |what, limit| Err(format!("the process is past the collector's limit of {limit} {what}"));
        if ledger.live_things() > self.live_allocations {
            past("live allocations and objects (live_allocations under [limits])", self.live_allocations)
        } else if ledger.definition_bytes > MAX_DEFINITION_BYTES {
            past("bytes of names and stacks", MAX_DEFINITION_BYTES as usize)
        } else if ledger.places.site_count().saturating_sub(ledger.places.named_site_count())
            + ledger.memory.accounts.class_count()
            > MAX_SITES
        {
            past("call paths, contexts and pools", MAX_SITES)
        } else if ledger.devices.indexes().len() > MAX_DEVICES {
            past("devices", MAX_DEVICES)
        } else {
            Ok(())
        }
    }
}

pub fn check_identity(identity: &Identity) -> Result<(), String> {
    let is_listed = |(name, value): (&String, &String)| {
        job::VARIABLES.contains(&name.as_str()) && value.len() <= job::MAX_VALUE_BYTES
    };
    if !is_stream_id(&identity.stream_id) {
        Err("`stream_id` must be 32 hex digits".into())
    } else if [&identity.executable, &identity.host, &identity.node, &identity.runtime]
        .iter()
        .any(|name| name.len() > MAX_NAME_BYTES)
    {
        Err(format!("a name in the identity is over {MAX_NAME_BYTES} bytes"))
    } else if !identity.job_variables.iter().all(is_listed) {
        Err(format!("a job variable is not one of those listed, or is over {} bytes", job::MAX_VALUE_BYTES))
    } else {
        Ok(())
    }
}

/// `count` is how many records a batch says that it has. Without it, they must all be definitions.
pub fn check_records(records: &[u8], count: Option<u64>) -> Result<(), String> {
    let (mut found, mut fault) = (0, None);
    let look = |record: Record| {
        found += 1;
        if record.kind == Stack::KIND && record.bytes.len() > MAX_STACK_FRAMES * size_of::<u64>() {
            fault = Some(format!("a stack has over {MAX_STACK_FRAMES} frames"));
        } else if !record.is_definition() && (count.is_none() || !record.is_event() && record.kind != Tick::KIND) {
            fault.get_or_insert_with(|| format!("a record of kind {} may not be sent here", record.kind));
        }
    };
    packed::unpack(records, look)
        .map_err(|malformed| format!("{malformed}, or has a string of over {MAX_BYTES} bytes"))?;
    match (fault, count) {
        (Some(fault), _) => Err(fault),
        (_, Some(count)) if count != found => Err(format!("the batch has {found} records, and says {count}")),
        _ => Ok(()),
    }
}
