//! Follows each allocation from its making to its free, and notes when it was live and not needed.
//!
//! Memory is needed throughout each statement that uses it. It can go once that statement's work has ended, for which
//! a program can always wait.

use super::clock::{Clock, Tick};
use super::doubts::{Doubts, Latest};
use super::levels::{ChangeId, Levels, Limits, NOT_LIVE, Sample, Saving};
use super::lines::{Line, Lines};
use crate::memory::{Account, Key};
use crate::stacks::Site;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use std::ops::Range;
use syclscope_proto::v1::{AdviceKind, Doubt, MemoryKind};

/// Further changes are not considered.
const MAX_CHANGES: usize = 1 << 18;

/// An allocation, as far as it does not change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source {
    pub site: Site,
    pub line: Line,
    pub account: Account,
    pub is_block: bool,
}

/// What could be done to the allocations of one stack that are used from the same lines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Change {
    pub source: Source,
    pub kind: AdviceKind,
    /// The memory could go after this line.
    pub after: Option<Line>,
    /// It is needed again, or for the first time, by this line.
    pub before: Option<Line>,
    /// How many of the calls that led to the allocation also led to its use, or else to its free.
    pub shared_depth: u32,
    /// The fill that initialises it would move with it.
    pub with_fill: bool,
    /// Its last use is in the statement that makes it.
    pub is_temporary: bool,
    pub is_conditional: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub doubts: Doubts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum How {
    Fill,
    /// A copy, or a mapping for the host.
    Copy,
    Other,
}

#[derive(Clone, Copy)]
struct Use {
    statement: Tick,
    line: Line,
    /// Of the time since the use before, or since the allocation.
    doubts: Doubts,
    follows_a_rise: bool,
}

#[derive(Clone, Copy)]
enum Past {
    Unused,
    Used(Tick, Line),
    /// It was live before we began to follow it.
    Unknown,
}

struct Life {
    source: Source,
    bytes: u64,
    made: Tick,
    past: Past,
    /// A use that does not count if it turns out to belong to the allocation or to the free: a constructor's fill, or
    /// a buffer's write-back.
    held: Option<Use>,
}

#[derive(Default)]
pub struct Device {
    pub levels: Levels,
    live_bytes: u64,
    sampled_statement: Tick,
    /// An allocation or a first use. Memory is idle only across one, so a loop of launches notes nothing.
    rises: Latest,
    fell_at: Tick,
}

/// All but the allocations themselves.
#[derive(Default)]
pub struct Observed {
    pub devices: Vec<Device>,
    pub changes: IndexMap<Change, Tally, RandomState>,
    /// Kernels that were given memory which the host can write.
    tables: Latest,
    opaque_work: Latest,
    /// Uses may be missing from here on.
    pub is_blind: bool,
    /// The program may be giving up, and free what it would have used.
    pub is_cut_short: bool,
}

pub struct Lives {
    pub lines: Lines,
    pub observed: Observed,
    pub has_seen_use: bool,
    limits: Limits,
    clock: Clock,
    live: HashMap<Key, Life>,
    /// What the current statement must write, and has not been seen to.
    awaited: HashSet<Key>,
}

impl Life {
    /// Since when it has not been needed.
    fn spare_since(&self) -> Tick {
        if let Past::Used(statement, _) = self.past { statement.statement_end() } else { self.made }
    }
}

impl Device {
    #[inline]
    fn sample(&mut self, clock: &mut Clock, line: Line) -> Tick {
        let tick = clock.take();
        self.levels.samples.push(Sample { tick, live_bytes: self.live_bytes, line });
        tick
    }

    /// With changes, memory comes at the start of a statement, so each has a sample there.
    #[inline]
    fn enter(&mut self, clock: &mut Clock, line: Line) {
        if self.sampled_statement != clock.now.statement_start() {
            self.sampled_statement = self.sample(clock, line).statement_start();
        }
    }
}

impl Observed {
    #[inline]
    fn device(&mut self, account: Account) -> Option<&mut Device> {
        let index = account.device? as usize;
        if self.devices.len() <= index {
            self.devices.resize_with(index + 1, Device::default);
        }
        Some(&mut self.devices[index])
    }

    #[inline]
    fn doubts(&self, life: &Life, to: Tick) -> Doubts {
        let (from, kind) = (life.spare_since().statement_start(), life.source.account.kind);
        Doubts::default()
            .with(Doubt::Shared, kind == MemoryKind::Shared)
            .with(Doubt::HostTable, kind != MemoryKind::Buffer && self.tables.is_within(from, to))
            .with(Doubt::OpaqueWork, self.opaque_work.is_within(from, to))
    }

    /// `other` is the line of the use or the free by which the change is made.
    #[inline]
    fn change(life: &Life, lines: &Lines, kind: AdviceKind, other: Line) -> Change {
        let shared_depth = lines.shared_depth(life.source.line, other) as u32;
        let after = if let Past::Used(_, line) = life.past { Some(line) } else { None };
        Change {
            source: life.source,
            kind,
            after,
            before: None,
            shared_depth,
            with_fill: false,
            is_temporary: false,
            is_conditional: false,
        }
    }

    fn save(&mut self, change: Change, doubts: Doubts, bytes: u64, during: Range<Tick>) {
        let change = Change { is_conditional: doubts.are_grave(), ..change };
        if self.is_blind || self.changes.len() >= MAX_CHANGES && !self.changes.contains_key(&change) {
            return;
        }
        let entry = self.changes.entry(change);
        let (number, tally) = (entry.index() as ChangeId, entry.or_default());
        *tally = Tally { count: tally.count + 1, doubts: tally.doubts.and(doubts) };
        if let Some(device) = self.device(change.source.account).filter(|_| !during.is_empty()) {
            device.levels.savings.push(Saving { change: number, bytes, during });
        }
    }

    #[inline]
    fn count_use(&mut self, lines: &Lines, life: &mut Life, used: Use, with_fill: bool) {
        let kind = match life.past {
            Past::Unused if life.made < used.statement => Some(AdviceKind::AllocatedEarly),
            Past::Used(..) if used.follows_a_rise => Some(AdviceKind::Idle),
            _ => None,
        };
        if let Some(kind) = kind {
            let change = Change { before: Some(used.line), with_fill, ..Self::change(life, lines, kind, used.line) };
            self.save(change, used.doubts, life.bytes, life.spare_since()..used.statement);
        }
        life.past = Past::Used(used.statement, used.line);
    }

    /// `line` is that of the free, if there was one.
    fn close(&mut self, lines: &Lines, mut life: Life, line: Line, now: Tick, doubts: Doubts) {
        let is_write_back =
            |held: &Use| matches!(life.past, Past::Used(..)) && held.line == line && line != Line::UNKNOWN;
        if let Some(held) = life.held.filter(|held| !is_write_back(held)) {
            self.count_use(lines, &mut life, held, false);
        }
        let doubts = self.doubts(&life, now).and(doubts);
        let change = match life.past {
            Past::Used(statement, used) => Change {
                is_temporary: statement <= life.made && used == life.source.line,
                ..Self::change(&life, lines, AdviceKind::FreedLate, used)
            },
            Past::Unused if !doubts.are_grave() => Self::change(&life, lines, AdviceKind::NeverUsed, line),
            // Its first use may be yet to come.
            Past::Unused if doubts.has(Doubt::Unfinished) => {
                Self::change(&life, lines, AdviceKind::AllocatedEarly, line)
            }
            Past::Unused | Past::Unknown => return,
        };
        self.save(change, doubts, life.bytes, life.spare_since()..now);
    }
}

impl Lives {
    pub fn new(lines: Lines, limits: Limits) -> Self {
        Self {
            lines,
            observed: Observed::default(),
            has_seen_use: false,
            limits,
            clock: Clock::default(),
            live: HashMap::default(),
            awaited: HashSet::default(),
        }
    }

    /// Unless it `is_new`, it may have been used unseen.
    pub fn make(&mut self, key: Key, source: Source, bytes: u64, is_new: bool) {
        let line = if is_new { source.line } else { Line::UNKNOWN };
        if is_new {
            self.reach(line);
        }
        let made = self.rise(source.account, bytes, line);
        let past = if is_new { Past::Unused } else { Past::Unknown };
        self.live.insert(key, Life { source, bytes, made, past, held: None });
        self.thin(source.account);
    }

    /// The memory that was just made is the result of a library's call. If no work is seen to write it, then the
    /// statement has work that we do not see, as oneMKL's on the CPU device.
    pub fn await_result(&mut self, key: Key) {
        if let Some(life) = self.live.get_mut(&key) {
            life.past = Past::Used(life.made.statement_start(), life.source.line);
            self.awaited.insert(key);
        }
    }

    /// Returns the start of the statement.
    #[inline]
    fn reach(&mut self, line: Line) -> Tick {
        if !self.awaited.is_empty() && line != self.clock.line() {
            self.awaited.clear();
            self.observed.opaque_work.note(self.clock.now.statement_start());
        }
        self.clock.reach(line)
    }

    fn rise(&mut self, account: Account, bytes: u64, line: Line) -> Tick {
        let Some(device) = self.observed.device(account) else { return self.clock.now };
        device.enter(&mut self.clock, line);
        device.rises.note(device.sampled_statement);
        device.live_bytes = device.live_bytes.wrapping_add(bytes);
        device.sample(&mut self.clock, line)
    }

    /// Storage has turned out to be some buffer's, or on some device, or the program has named memory. Returns the
    /// site that it had.
    pub fn rename(&mut self, key: Key, source: Source) -> Option<Site> {
        let mut life = self.live.remove(&key)?;
        let before = std::mem::replace(&mut life.source, source);
        if before.account.device.is_none() {
            life.made = self.rise(source.account, life.bytes, self.line());
        }
        self.live.insert(key, life);
        Some(before.site)
    }

    /// That of the current statement.
    pub fn line(&self) -> Line {
        self.clock.line()
    }

    /// It has turned out to be a pool's segment. As in the totals, a peak that live bytes have fallen from stays.
    pub fn unmake(&mut self, key: Key) {
        let Some(Life { source, bytes, made, .. }) = self.live.remove(&key) else { return };
        if let Some(device) = self.observed.device(source.account) {
            device.live_bytes = device.live_bytes.wrapping_sub(bytes);
            let during = made.max(device.fell_at)..self.clock.now;
            device.levels.savings.push(Saving { change: NOT_LIVE, bytes, during });
        }
    }

    pub fn touch(&mut self, key: Key, line: Line, how: How) {
        let statement = self.reach(line);
        let Some(life) = self.live.get_mut(&key) else { return };
        self.has_seen_use = true;
        if !self.awaited.is_empty() && self.awaited.remove(&key) {
            life.past = Past::Unused;
        }
        if matches!(life.past, Past::Used(latest, _) if latest == statement) {
            return;
        }
        let may_hold = match life.past {
            Past::Unused => how == How::Fill && statement <= life.made.statement_end(),
            Past::Used(..) => how == How::Copy && matches!(key, Key::Storage(_)),
            Past::Unknown => false,
        };
        let mut with_fill = false;
        if let Some(held) = life.held {
            if may_hold && held.statement == statement {
                return;
            }
            let depth = |other| self.lines.shared_depth(life.source.line, other);
            with_fill = matches!(life.past, Past::Unused) && depth(held.line) > depth(line);
            life.held = None;
            if !with_fill {
                self.observed.count_use(&self.lines, life, held, false);
                return self.touch(key, line, how);
            }
        }
        let (account, doubts) = (life.source.account, self.observed.doubts(life, statement));
        let mut used = Use { statement, line, doubts, follows_a_rise: false };
        if let Some(device) = self.observed.device(account) {
            device.enter(&mut self.clock, line);
            used.follows_a_rise = device.rises.is_within(life.spare_since(), statement);
            if matches!(life.past, Past::Unused) {
                device.rises.note(statement);
            }
        }
        if may_hold && !with_fill {
            life.held = Some(used);
        } else {
            self.observed.count_use(&self.lines, life, used, with_fill);
        }
        self.thin(account);
    }

    /// The current statement gives a kernel memory in which the host may have put addresses.
    pub fn note_table(&mut self, line: Line) {
        let statement = self.reach(line);
        self.observed.tables.note(statement);
    }

    /// The current statement may use any memory.
    pub fn note_opaque_work(&mut self, line: Line) {
        let statement = self.reach(line);
        self.observed.opaque_work.note(statement);
    }

    /// It begins no statement, since garbage collectors and the runtime's threads free in the middle of others.
    pub fn free(&mut self, key: Key, line: Line) {
        let Some(life) = self.live.remove(&key) else { return };
        if !self.awaited.is_empty() && line == life.source.line {
            self.awaited.remove(&key);
        }
        let account = life.source.account;
        if let Some(device) = self.observed.device(account) {
            let is_elsewhere = self.lines.are_apart(line, self.clock.line());
            device.fell_at = device.sample(&mut self.clock, if is_elsewhere { Line::UNKNOWN } else { line }).next();
            device.live_bytes = device.live_bytes.wrapping_sub(life.bytes);
        }
        let doubts = Doubts::default()
            .with(Doubt::Unfinished, self.observed.is_cut_short)
            .with(Doubt::OpaqueWork, !self.awaited.is_empty());
        self.observed.close(&self.lines, life, line, self.clock.now, doubts);
        self.thin(account);
    }

    /// Closes what is still live.
    pub fn finish(mut self, is_unfinished: bool) -> (Lines, Observed, Clock) {
        self.reach(Line::UNKNOWN);
        let mut lives = Vec::from_iter(self.live.into_values());
        lives.sort_unstable_by_key(|life| life.made);
        self.clock.take();
        for life in lives {
            self.observed.close(
                &self.lines,
                life,
                Line::UNKNOWN,
                self.clock.now,
                Doubts::default().with(Doubt::Unfinished, is_unfinished),
            );
        }
        (self.lines, self.observed, self.clock)
    }

    #[inline]
    fn thin(&mut self, account: Account) {
        let (limits, live) = (self.limits, self.live.len());
        let Some(device) = self.observed.device(account).filter(|device| device.levels.is_due(limits, live)) else {
            return;
        };
        let mut cuts = vec![device.fell_at, self.clock.now.statement_start()];
        for life in self.live.values().filter(|life| life.source.account.device == account.device) {
            cuts.extend([life.made, life.spare_since()]);
            cuts.extend(life.held.iter().flat_map(|held| [held.statement, held.statement.statement_end()]));
        }
        cuts.sort_unstable();
        cuts.dedup();
        device.levels.thin(&cuts, limits);
    }
}
