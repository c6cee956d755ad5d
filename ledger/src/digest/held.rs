//! Logs who held memory over time, at the resolution of the timeline.
//!
//! The records are cut into pieces where an interval of the timeline ends, and at each mark and failure. A piece has
//! what each stack gained or lost up to its highest moment, and up to its end. Intervals only ever double, so the
//! pieces of an early, fine timeline also fit the final one.

use crate::Ledger;
use crate::events::Kind;
use crate::memory::accounts::Change;
use crate::memory::reserved::ReservedBytes;
use crate::memory::{HoldingId, Selection};
use serde::{Deserialize, Serialize};
use std::mem::take;
use syclscope_proto::event::Record;

/// A track's log may hold `MAX_CHANGES` changes, plus `CHANGES_PER_HOLDING` for each holding of the process.
const MAX_CHANGES: usize = 1 << 16;
const CHANGES_PER_HOLDING: usize = 8;
/// A piece counts as this many changes.
const CHANGES_PER_PIECE: usize = 8;
const MAX_MOMENTS: usize = 256;
const MARK_CHARACTERS: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Level {
    /// When it was reached. 0 if that was before the log began.
    pub time: u64,
    pub live_bytes: u64,
    pub reserved: ReservedBytes,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    /// How many of the log's moments come before it.
    pub moments_before: usize,
    /// The highest level that live bytes fell from.
    pub highest: Option<Level>,
    pub last: Level,
    /// For each origin: the bytes that it gained from the piece's start up to `highest`, and up to `last`.
    pub gains: Vec<(u64, i64, i64)>,
}

/// A mark, or else a failed allocation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moment {
    pub time: u64,
    pub sequence: u64,
    pub mark: Option<String>,
    pub reserved: ReservedBytes,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrackLog {
    /// The selections that share this track, because they all cover the same memory.
    pub selections: Vec<Selection>,
    /// The longest interval that a piece was cut for.
    pub interval_micros: u64,
    pub pieces: Vec<Piece>,
    /// The log outgrew its limit, so its pieces were discarded.
    pub is_given_up: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeldLog {
    /// A selection that has had no memory yet has no track.
    pub tracks: Vec<TrackLog>,
    pub moments: Vec<Moment>,
    /// The time of the first moment that there was no room for.
    pub lacks_moments_from: Option<u64>,
}

/// What one holding has gained in the open piece.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gain {
    holding: HoldingId,
    total: i64,
    /// `total` as it was at the piece's high number `high`. It is saved at the holding's first change after that high.
    at_high: i64,
    high: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct TrackRecorder {
    log: TrackLog,
    logged_changes: usize,
    level: Level,
    /// The time at which the open piece closes. `None` if no piece is open.
    closes_at: Option<u64>,
    highest: Level,
    /// How many highs the open piece has had.
    highs: u32,
    gains: Vec<Gain>,
    /// For each holding, its index in `gains`. An index is stale unless the gain there is of that holding.
    places: Vec<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HeldRecorder {
    tracks: Vec<TrackRecorder>,
    moments: Vec<Moment>,
    lacks_moments_from: Option<u64>,
    /// Set for a replay, which has no limits. Otherwise each track follows its timeline's interval.
    fixed_interval: Option<u64>,
    /// No piece closes before this time.
    next_close: u64,
    reserved_bytes: u64,
    account_count: usize,
    is_storage_new: bool,
}

impl TrackRecorder {
    fn new(ledger: &Ledger, selections: Vec<Selection>) -> Self {
        let live_bytes = ledger.memory.accounts.tracks.live_bytes(selections[0]);
        let level = Level { time: 0, live_bytes, reserved: ledger.memory.reserved.by_place() };
        Self { log: TrackLog { selections, ..TrackLog::default() }, level, ..Self::default() }
    }

    /// Notes a change at the ledger's time, in a new piece if none is open. Returns when that piece closes.
    #[inline]
    fn touch(&mut self, ledger: &Ledger, fixed_interval: Option<u64>) -> u64 {
        let closes_at = *self.closes_at.get_or_insert_with(|| {
            let track = || ledger.memory.accounts.tracks.get(self.log.selections[0]);
            let interval = fixed_interval.or_else(|| Some(track()?.timeline.interval_micros())).unwrap_or(1);
            self.log.interval_micros = interval;
            (ledger.now() / interval * interval).saturating_add(interval)
        });
        self.level.time = ledger.now().min(closes_at - 1);
        closes_at
    }

    #[inline]
    fn change(&mut self, holding: HoldingId, change: Change, bytes: u64) {
        if change == Change::Free && (self.highs == 0 || self.level.live_bytes > self.highest.live_bytes) {
            (self.highest.time, self.highest.live_bytes) = (self.level.time, self.level.live_bytes);
            self.highest.reserved.copy_from(&self.level.reserved);
            self.highs = self.highs.saturating_add(1);
        }
        if self.places.len() <= holding.index() {
            self.places.resize(holding.index() + 1, 0);
        }
        let place = &mut self.places[holding.index()];
        if self.gains.get(*place as usize).is_none_or(|gain| gain.holding != holding) {
            *place = self.gains.len() as u32;
            self.gains.push(Gain { holding, total: 0, at_high: 0, high: self.highs });
        }
        let gain = &mut self.gains[*place as usize];
        if gain.high != self.highs {
            (gain.at_high, gain.high) = (gain.total, self.highs);
        }
        gain.total = change.applied_to(gain.total as u64, bytes) as i64;
        self.level.live_bytes = change.applied_to(self.level.live_bytes, bytes);
    }

    fn close(&mut self, ledger: &Ledger, moments_before: usize, has_limit: bool) {
        if self.closes_at.take().is_none() {
            return;
        }
        let (holdings, highs) = (&ledger.memory.holdings, take(&mut self.highs));
        let gains = self.gains.drain(..).map(|gain| {
            let origin = ledger.places.origin(holdings.get(gain.holding).site);
            (origin, if gain.high == highs { gain.at_high } else { gain.total }, gain.total)
        });
        let gains = Vec::from_iter(gains.filter(|&(_, at_high, total)| at_high != 0 || total != 0));
        self.logged_changes += gains.len() + CHANGES_PER_PIECE;
        let highest = (highs > 0).then(|| self.highest.clone());
        self.log.pieces.push(Piece { moments_before, highest, last: self.level.clone(), gains });
        if has_limit && self.logged_changes > MAX_CHANGES + CHANGES_PER_HOLDING * holdings.iter().len() {
            (self.log.pieces, self.log.is_given_up) = (Vec::new(), true);
        }
    }
}

impl HeldRecorder {
    pub fn of_all_tracks(ledger: &Ledger) -> Self {
        Self::new(ledger, ledger.memory.accounts.tracks.selections_by_track(), None)
    }

    pub fn of_one(ledger: &Ledger, selection: Selection, interval_micros: u64) -> Self {
        Self::new(ledger, vec![vec![selection]], Some(interval_micros))
    }

    fn new(ledger: &Ledger, tracks: Vec<Vec<Selection>>, fixed_interval: Option<u64>) -> Self {
        Self {
            tracks: tracks.into_iter().map(|selections| TrackRecorder::new(ledger, selections)).collect(),
            fixed_interval,
            reserved_bytes: ledger.memory.reserved.bytes,
            account_count: ledger.memory.accounts.rows.len(),
            ..Self::default()
        }
    }

    /// Closes the pieces whose interval has ended. Call this before `record` is applied.
    #[inline]
    pub fn close_what_is_due(&mut self, ledger: &Ledger, record: Record) {
        let time = ledger.now().max(record.time());
        if time >= self.next_close {
            self.close_before(ledger, record, time);
        }
    }

    #[cold]
    fn close_before(&mut self, ledger: &Ledger, record: Record, time: u64) {
        // Keep the piece open for a record that completes the previous one: the slab or the buffer of new storage, or
        // the name of a new allocation.
        let completes_the_last =
            |kind| matches!(kind, Kind::Associate | Kind::Name) || kind == Kind::Reserve && self.is_storage_new;
        if ledger.outline(record).is_some_and(|outline| !completes_the_last(outline.kind)) {
            self.is_storage_new = false;
            self.close_up_to(ledger, time);
        }
    }

    fn close_up_to(&mut self, ledger: &Ledger, time: u64) {
        for track in self.tracks.iter_mut().filter(|track| track.closes_at.is_some_and(|end| end <= time)) {
            track.close(ledger, self.moments.len(), self.fixed_interval.is_none());
        }
        self.next_close = self.tracks.iter().filter_map(|track| track.closes_at).min().unwrap_or(u64::MAX);
    }

    /// Logs a moment if `record` is a mark or a failed allocation. Call this before `record` is applied.
    pub fn note_event(&mut self, ledger: &Ledger, record: Record, kind: Kind) {
        self.is_storage_new = kind == Kind::StorageCreate;
        let time = ledger.now().max(record.time());
        if !matches!(kind, Kind::Mark | Kind::AllocFailed) {
            return;
        } else if self.fixed_interval.is_none() && self.moments.len() == MAX_MOMENTS {
            self.lacks_moments_from.get_or_insert(time);
            return;
        }
        self.close_up_to(ledger, u64::MAX);
        let name = || String::from_utf8_lossy(record.bytes).chars().take(MARK_CHARACTERS).collect();
        let (mark, reserved) = ((kind == Kind::Mark).then(name), ledger.memory.reserved.by_place());
        self.moments.push(Moment { time, sequence: ledger.next_sequence(), mark, reserved });
    }

    /// Logs the changes of the record just applied. Returns false if a new account has made the tracks out of date.
    #[inline]
    pub fn follow(&mut self, ledger: &Ledger) -> bool {
        let memory = &ledger.memory;
        for &(holding, change, bytes) in memory.holdings.changed.iter().flatten() {
            let account = memory.holdings.get(holding).account;
            for track in self.tracks.iter_mut().filter(|it| it.log.selections[0].has(account) && !it.log.is_given_up) {
                track.change(holding, change, bytes);
                self.next_close = self.next_close.min(track.touch(ledger, self.fixed_interval));
            }
        }
        if memory.reserved.bytes != self.reserved_bytes {
            self.follow_reserved(ledger);
        }
        self.fixed_interval.is_some() || memory.accounts.rows.len() == self.account_count
    }

    #[inline(never)]
    fn follow_reserved(&mut self, ledger: &Ledger) {
        let reserved = ledger.memory.reserved.by_place();
        self.reserved_bytes = ledger.memory.reserved.bytes;
        for track in self.tracks.iter_mut().filter(|track| !track.log.is_given_up) {
            if track.log.selections.iter().any(|&it| reserved.of(it) != track.level.reserved.of(it)) {
                self.next_close = self.next_close.min(track.touch(ledger, self.fixed_interval));
            }
            track.level.reserved.copy_from(&reserved);
        }
    }

    pub fn take_closed(&mut self) -> HeldLog {
        let tracks = self.tracks.iter_mut().map(|track| {
            let pieces = take(&mut track.log.pieces);
            TrackLog { pieces, ..track.log.clone() }
        });
        HeldLog {
            tracks: tracks.collect(),
            moments: take(&mut self.moments),
            lacks_moments_from: self.lacks_moments_from,
        }
    }

    pub fn take_all(&mut self, ledger: &Ledger) -> HeldLog {
        self.close_up_to(ledger, u64::MAX);
        self.take_closed()
    }
}
