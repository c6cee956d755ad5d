//! Why memory that looks unused may be in use.

use super::clock::Tick;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Certainty, Doubt};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Doubts(u8);

impl Doubts {
    /// With these, advice is often wrong. The others are rare ways to use memory unseen.
    const GRAVE: Self = Self(0).with(Doubt::Shared, true).with(Doubt::Unfinished, true).with(Doubt::OpaqueWork, true);

    #[inline]
    pub const fn with(self, doubt: Doubt, applies: bool) -> Self {
        Self(self.0 | (applies as u8) << doubt as u8)
    }

    pub fn and(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub fn has(self, doubt: Doubt) -> bool {
        self.with(doubt, true) == self
    }

    #[inline]
    pub fn are_grave(self) -> bool {
        self.0 & Self::GRAVE.0 != 0
    }

    pub fn certainty(self) -> Certainty {
        match self.0 {
            0 => Certainty::Sure,
            _ if self.are_grave() => Certainty::Conditional,
            _ => Certainty::Likely,
        }
    }

    pub fn list(self) -> Vec<i32> {
        Doubt::all().filter(|&doubt| self.has(doubt)).map(i32::from).collect()
    }
}

/// The latest two statements in which something happened, by their starts.
#[derive(Clone, Copy, Default)]
pub struct Latest([Tick; 2]);

impl Latest {
    #[inline]
    pub fn note(&mut self, statement: Tick) {
        if self.0[0] != statement {
            self.0 = [statement, self.0[0]];
        }
    }

    /// Whether it happened in a statement that began at `from` or later, and before `to`, which is no older than the
    /// current statement.
    #[inline]
    pub fn is_within(self, from: Tick, to: Tick) -> bool {
        self.0.iter().any(|statement| (from..to).contains(statement))
    }
}
