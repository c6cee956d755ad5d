//! How the API's enums and addresses are spelt in JSON. Flags and labels use the same names.

use crate::v1::{AdviceKind, AdviceObstacle, Certainty, Direction, Doubt, WorkKind};
use crate::v1::{End, FindingKind, FrameKind, Hook, Layer, LossCause, LossClass, MemoryKind, ObjectKind};
use serde::{Serialize, Serializer};

/// An enum whose values have lower-case names such as `held_at_death`.
pub trait Named: TryFrom<i32> {
    fn name(&self) -> String;

    /// Finds the value with this name, ignoring letter case.
    fn parse(name: &str) -> Option<Self> {
        Self::all().find(|value| value.name().eq_ignore_ascii_case(name))
    }

    /// Every value but the unspecified one.
    fn all() -> impl Iterator<Item = Self> {
        (1..).map_while(|number| Self::try_from(number).ok())
    }
}

macro_rules! named {
    ($($enum:ty => $prefix:literal),*) => {$(
        impl Named for $enum {
            fn name(&self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase()
            }
        }
    )*};
}

named!(End => "END_", FrameKind => "FRAME_KIND_", FindingKind => "FINDING_KIND_", MemoryKind => "MEMORY_KIND_", ObjectKind => "OBJECT_KIND_", Layer => "LAYER_", Hook => "HOOK_", LossClass => "LOSS_CLASS_", LossCause => "LOSS_CAUSE_");
named!(AdviceKind => "ADVICE_KIND_", AdviceObstacle => "ADVICE_OBSTACLE_", Certainty => "CERTAINTY_", Direction => "DIRECTION_", Doubt => "DOUBT_", WorkKind => "WORK_KIND_");

pub(crate) fn names<E: Named, S: Serializer>(numbers: &[i32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(numbers.iter().filter_map(|&number| E::try_from(number).ok()).map(|value| value.name()))
}

pub(crate) fn name<E: Named, S: Serializer>(
    number: &(impl Copy + Into<Option<i32>> + Serialize),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        return number.serialize(serializer);
    }
    let value = (*number).into().filter(|&number| number != 0).and_then(|number| E::try_from(number).ok());
    value.map(|value| value.name()).serialize(serializer)
}

pub(crate) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Writes an address as a hex string, since device addresses exceed 2^53 and many JSON readers would round them.
pub(crate) fn hex<S: Serializer>(
    address: &(impl Copy + Into<Option<u64>> + Serialize),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() {
        return address.serialize(serializer);
    }
    let address: Option<u64> = (*address).into();
    match address {
        Some(address) => serializer.collect_str(&format_args!("{address:#x}")),
        None => serializer.serialize_none(),
    }
}

pub(crate) fn hex_list<S: Serializer>(addresses: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Address(#[serde(serialize_with = "hex")] u64);
    serializer.collect_seq(addresses.iter().copied().map(Address))
}
