//! Opening a recording: the roster, the checkpoints of what was running, and the log that came after them.

use super::roster::{self, Roster};
use super::saving::Round;
use super::{OWN, Recording, Retention, Stream};
use crate::store::{self, Entry, Place, Store};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use syclscope_private_files as files;
use syclscope_proto::event::{Caveat, Silent};
use syclscope_proto::v1::End;

/// Each `run` that shares a directory has a store of its own in here.
const PARTS: &str = "parts";

impl Recording {
    /// Opens or makes a recording, as its only writer. With no `retention` it keeps everything.
    pub fn open(directory: &Path, retention: Option<Retention>) -> Result<Arc<Self>> {
        let open = || {
            let store = Store::open_to_write(directory)?;
            let retention = retention.map(|retention| retention.begin(&store)).transpose()?;
            let mut recording = Self::load(store, &|_| {})?;
            recording.retention = retention;
            anyhow::Ok(Arc::new(recording))
        };
        open().with_context(|| format!("cannot record in {}", directory.display()))
    }

    /// Opens a recording as it is now, without writing to it. `progress` is told the fraction that is done.
    pub fn read(directory: &Path, progress: &(dyn Fn(f64) + Sync)) -> Result<Arc<Self>> {
        let read = || {
            ensure!(store::holds_a_store(directory)? || directory.join(PARTS).exists(), "it holds no recording");
            Self::load(Store::open_to_read(directory), progress).map(Arc::new)
        };
        read().with_context(|| format!("cannot read {}", directory.display()))
    }

    /// Makes a directory within `directory` that no other writer has, on any host.
    pub fn new_part(directory: &Path) -> Result<PathBuf> {
        let mut name = nix::unistd::gethostname()?;
        name.push(format!("-{}", uuid::Uuid::new_v4().simple()));
        let part = directory.join(PARTS).join(name.to_string_lossy().replace('/', "_"));
        files::make_private(&part).with_context(|| format!("cannot record in {}", directory.display()))?;
        Ok(part)
    }

    fn load(store: Store, progress: &dyn Fn(f64)) -> Result<Self> {
        let parts = store.directory.join(PARTS);
        let mut names = store::names_in(&parts)?;
        names.retain(|name| parts.join(name).is_dir());
        names.sort();
        let parts: Vec<_> = names.iter().map(|name| Arc::new(Store::open_to_read(&parts.join(name)))).collect();
        let (store, mut roster) = (Arc::new(store), Roster::default());
        for (done, part) in (0..).zip(&parts) {
            let progress = |fraction| progress((f64::from(done) + fraction) / parts.len() as f64);
            progress(0.);
            load_store(&mut roster, done, part, &progress)?;
        }
        let position = load_store(&mut roster, OWN, &store, progress)?;
        if let Ok(mut tail) = store.tail() {
            tail.start_after(
                roster.rows.range((OWN, Place::default())..).map(|(_, row)| row.last).fold(position, Place::max),
            );
        }
        let has_log_after = roster.open.values().any(|stream| stream.last() >= position);
        Ok(Self::new(store, parts, roster, Round::stored(position, has_log_after)))
    }
}

/// Loads one store's processes into `roster`. Returns the place from which the log had to be read.
fn load_store(roster: &mut Roster, part: u32, store: &Arc<Store>, progress: &dyn Fn(f64)) -> Result<Place> {
    let (position, rows) = roster::load(store)?;
    for row in rows {
        let running = if row.archived.is_none() { Stream::restore(store, &row)? } else { None };
        if (running.is_some() || row.archived.is_some()) && roster.insert(part, row).0 == part {
            running.map(Arc::new).inspect(|stream| roster.hold(part, stream));
        }
    }
    store.scan(position, progress, |place, entry| {
        let known = roster.key_of(&entry.stream_id);
        let stream = match known {
            Some(key) if key.0 != part || place <= roster.rows[&key].last => return Ok(()),
            Some(key) if roster.open.contains_key(&key) => roster.open.get(&key).cloned(),
            Some(key) => Stream::restore(store, &roster.rows[&key])?.map(Arc::new),
            None => None,
        };
        match &stream {
            Some(stream) if place > stream.last() => stream.apply(place, &entry),
            _ => {}
        }
        roster.hold(part, &stream.unwrap_or_else(|| Stream::begin(store, place, &entry).into()));
        Ok(())
    })?;
    if !store.is_writable() && store::was_cut_short(&store.directory) {
        let streams = roster.open.range((part, Place::default())..).map(|(_, stream)| stream);
        streams.filter(|stream| stream.ledger().end() == End::Running).for_each(|stream| cut_short(stream));
    }
    Ok(position)
}

/// Marks a stream whose recorder was killed. No writer is left to store that, so each reader adds it in memory.
fn cut_short(stream: &Stream) {
    let why = b"Its recorder was killed, as at a job's time limit. This is how it stood when it was last stored. `syclscope ps` on its node takes in the rest.";
    for packed in [stream.pack(&[Silent {}], &[]), stream.pack(&[Caveat::default()], why)] {
        stream.apply(stream.last(), &Entry { packed, ..Entry::default() });
    }
}
