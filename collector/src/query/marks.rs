//! Finds a mark by its name, also when the ledger no longer keeps it.

use super::past::Past;
use super::replay::Stop;
use crate::recording::Stretch;
use crate::serving::status::unreadable;
use syclscope_ledger::FoundMark;
use syclscope_ledger::events::Kind;
use syclscope_wording::counted;
use tonic::Status;

impl Past {
    /// The last mark with this name, or else for `step#3` the third that is named `step`.
    pub fn mark(&self, text: &str) -> Result<FoundMark, Status> {
        let numbered = text.rsplit_once('#').and_then(|(name, number)| Some((name, number.parse::<u64>().ok()?)));
        let found = match (self.last_mark(text)?, numbered) {
            (None, Some((name, number @ 1..))) => self.numbered_mark(name, number)?,
            (found, _) => found,
        };
        found.ok_or_else(|| {
            let pid = self.stream.identity.pid;
            let count = numbered.and_then(|(name, _)| Some((name, self.stream.ledger().marks.count(name)?)));
            Status::not_found(match count {
                Some((name, count @ 1..)) => {
                    format!("process {pid} has no mark {text:?}, but {} named {name:?}", counted(count, "mark"))
                }
                _ if text.parse::<f64>().is_ok() => {
                    format!("process {pid} has no mark {text:?}; a time needs its unit, as in {text}s")
                }
                _ => format!("process {pid} has no mark {text:?}; `syclscope show` lists its marks"),
            })
        })
    }

    fn last_mark(&self, name: &str) -> Result<Option<FoundMark>, Status> {
        let ledger = self.stream.ledger();
        let (kept, count) = (ledger.marks.find(name, None), ledger.marks.count(name));
        drop(ledger);
        if kept.is_some() || count.is_some() {
            return Ok(kept);
        }
        for stretch in self.stretches()?.iter().rev().filter(|stretch| count_in(stretch, name) != Some(0)) {
            let mut last = None;
            self.visit_marks(stretch, name, |mark| last = Some(mark))?;
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }

    fn numbered_mark(&self, name: &str, number: u64) -> Result<Option<FoundMark>, Status> {
        let ledger = self.stream.ledger();
        let (kept, count) = (ledger.marks.find(name, Some(number)), ledger.marks.count(name));
        drop(ledger);
        if kept.is_some() || count.is_some_and(|count| count < number) {
            return Ok(kept);
        }
        let removed = self.stream.earliest().map_err(unreadable)?.0.marks.count(name);
        let mut seen = removed.filter(|&removed| removed < number).ok_or_else(|| self.removed())?;
        for stretch in self.stretches()? {
            if let Some(count) = count_in(stretch, name).filter(|count| seen + count < number) {
                seen += count;
                continue;
            }
            let mut found = None;
            self.visit_marks(stretch, name, |mark| {
                seen += 1;
                found = found.or((seen == number).then_some(mark));
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn visit_marks(&self, stretch: &Stretch, name: &str, mut visit: impl FnMut(FoundMark)) -> Result<(), Status> {
        let stop = |ordinal| Stop::Mark(FoundMark { ordinal, time: 0 });
        let mut replay = self.replay_towards(stop(stretch.from.marks + 1))?;
        replay.stop = stop(stretch.to.marks);
        while replay.step(|ledger, record, outline| {
            let ordinal = ledger.position().marks + 1;
            if outline.kind == Kind::Mark
                && ordinal > stretch.from.marks
                && String::from_utf8_lossy(record.bytes) == name
            {
                visit(FoundMark { ordinal, time: ledger.now().max(record.time()) });
            }
        })? {}
        Ok(())
    }
}

/// How many marks in the stretch have this name, if that is known without a replay.
fn count_in(stretch: &Stretch, name: &str) -> Option<u64> {
    if stretch.from.marks == stretch.to.marks { Some(0) } else { stretch.summary.as_ref()?.marks_named(name) }
}
