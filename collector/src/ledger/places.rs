//! The places in a program that things were done from.

use foldhash::HashMap;
use syclscope_proto::event::{Location, Origin, Text};
use syclscope_proto::v1::Frame;

/// A small number for one [`Origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(u32);

#[derive(Clone, Default)]
pub struct Places {
    texts: HashMap<u64, Box<str>>,
    locations: HashMap<u64, Location>,
    sites: HashMap<u64, Site>,
    origins: Vec<u64>,
}

impl Places {
    pub(super) fn define_text(&mut self, text: Text, bytes: &[u8]) {
        self.texts.insert(text.id, String::from_utf8_lossy(bytes).into());
    }

    pub(super) fn define_location(&mut self, location: Location) {
        self.locations.insert(location.id, location);
    }

    #[inline]
    pub(super) fn site(&mut self, origin: u64) -> Site {
        *self.sites.entry(origin).or_insert_with(|| {
            self.origins.push(origin);
            Site(self.origins.len() as u32 - 1)
        })
    }

    pub fn text(&self, id: u64) -> &str {
        self.texts.get(&id).map_or("", |text| text)
    }

    pub fn stack(&self, site: Site) -> Vec<Frame> {
        self.stack_of(self.origins[site.0 as usize])
    }

    pub(super) fn stack_of(&self, origin: u64) -> Vec<Frame> {
        let location = self.locations.get(&Origin::from(origin).location.into());
        let frame = |location: &Location| Frame {
            function: self.text(location.function).into(),
            file: self.text(location.file).into(),
            line: location.line as u32,
        };
        location.map(frame).into_iter().collect()
    }
}
