//! One piece of memory that the program has, in 32 bytes.

use super::accounts::ClassId;
use crate::Moment;
use crate::stacks::Site;
use serde::{Deserialize, Serialize};

/// There can be millions, so a checkpoint stores the fields in this order, without their names. Add a new field at the
/// end: older checkpoints then give it its default.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, into = "Stored")]
pub struct Allocation {
    pub bytes: u64,
    pub since: u64,
    pub site: Site,
    pub thread: u32,
    pub(crate) class: ClassId,
    /// Leaves spare values in the padding, so that an enum around an allocation is no larger than it.
    #[serde(skip)]
    niche: Niche,
}

#[derive(Clone, Copy, Default)]
#[repr(u8)]
enum Niche {
    #[default]
    Unused,
}

type Stored = (u64, u64, Site, u32, ClassId);

impl From<Allocation> for Stored {
    fn from(Allocation { bytes, since, site, thread, class, niche: Niche::Unused }: Allocation) -> Self {
        (bytes, since, site, thread, class)
    }
}

impl Allocation {
    #[inline]
    pub(crate) fn new(moment: Moment, site: Site, class: ClassId, bytes: u64) -> Self {
        Self { bytes, since: moment.time, site, thread: moment.thread, class, niche: Niche::Unused }
    }
}

/// Identifies a live allocation. Listings give all pointers first, and then storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Pointer(u64),
    Storage(u64),
}

#[test]
fn a_checkpoint_with_fewer_fields_still_reads() {
    let shorter: Allocation = rmp_serde::from_slice(&rmp_serde::to_vec_named(&(100u64, 7u64, 3u32)).unwrap()).unwrap();
    assert_eq!((shorter.bytes, shorter.since, shorter.site, shorter.thread), (100, 7, Site(3), 0));
}
