//! The live handles of every layer, with their reference counts.

use crate::stacks::Site;
use crate::trends::History;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use syclscope_proto::v1::{HandleCounts, Layer, ObjectKind};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Object {
    pub kind: ObjectKind,
    pub layer: Layer,
    pub site: Site,
    pub since: u64,
    pub context: u64,
    pub device: Option<u32>,
    /// The object that it was made in, such as an event's queue.
    #[serde(default)]
    pub parent: u64,
}

/// The objects of one kind in one layer.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub created: u64,
    pub destroyed: u64,
    pub history: History,
    /// The site that last raised their number to a new high. Objects without a stack are ignored.
    pub rising_site: Option<Site>,
    most: u64,
}

/// A handle, and whether it is Level Zero's. The flag is needed since an adapter may use the same value as UR's handle.
pub type HandleKey = (u64, bool);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Objects {
    live: HashMap<HandleKey, (Object, u32)>,
    series: HashMap<(Layer, ObjectKind), Series>,
}

impl Objects {
    pub(crate) fn create(&mut self, handle: u64, object: Object, has_stack: bool) {
        let name = (handle, object.layer != Layer::Runtime);
        match self.live.get_mut(&name) {
            // An adapter may hand out a cached object again, with one more reference.
            Some((known, references)) if !name.1 && known.kind == object.kind && known.kind != ObjectKind::Buffer => {
                *references = references.saturating_add(1);
                return;
            }
            // The end of a capture gives back the graph that it was begun with.
            Some((known, _)) if known.kind == ObjectKind::Graph && object.kind == ObjectKind::Graph => return,
            Some(_) => self.destroy(object.since, name),
            None => {}
        }
        self.live.insert(name, (object, 1));
        let series = self.series.entry((object.layer, object.kind)).or_default();
        series.created += 1;
        let live = series.created - series.destroyed;
        series.history.record(object.since, live);
        if live > series.most && has_stack {
            (series.most, series.rising_site) = (live, Some(object.site));
        }
    }

    pub(crate) fn retain(&mut self, handle: u64) {
        self.live.entry((handle, false)).and_modify(|(_, references)| *references = references.saturating_add(1));
    }

    /// Returns the object if that was its last reference.
    pub(crate) fn release(&mut self, time: u64, name: HandleKey) -> Option<Object> {
        let (object, references) = self.live.get_mut(&name)?;
        *references -= 1;
        let gone = (*references == 0).then_some(*object)?;
        self.destroy(time, name);
        Some(gone)
    }

    fn destroy(&mut self, time: u64, name: HandleKey) {
        if let Some(series) =
            self.live.remove(&name).and_then(|(object, _)| self.series.get_mut(&(object.layer, object.kind)))
        {
            series.destroyed += 1;
            series.history.record(time, series.created - series.destroyed);
        }
    }

    pub fn get(&self, name: HandleKey) -> Option<&Object> {
        self.live.get(&name).map(|(object, _)| object)
    }

    /// The object, if one more release will end it.
    pub fn on_last_reference(&self, name: HandleKey) -> Option<&Object> {
        self.live.get(&name).filter(|(_, references)| *references == 1).map(|(object, _)| object)
    }

    pub fn live_count(&self) -> usize {
        self.live.len()
    }

    pub fn live(&self) -> impl Iterator<Item = (u64, &Object)> {
        self.live.iter().map(|(&(handle, _), (object, _))| (handle, object))
    }

    /// In the order of their layers and kinds.
    pub fn series(&self) -> Vec<(Layer, ObjectKind, &Series)> {
        let mut all: Vec<_> = self.series.iter().map(|(&(layer, kind), series)| (layer, kind, series)).collect();
        all.sort_by_key(|&(layer, kind, _)| (layer, kind));
        all
    }

    pub fn counts(&self) -> Vec<HandleCounts> {
        let counts = |(layer, kind, series): (Layer, ObjectKind, &Series)| HandleCounts {
            layer: layer.into(),
            object_kind: kind.into(),
            created: series.created,
            destroyed: series.destroyed,
        };
        self.series().into_iter().map(counts).collect()
    }
}
