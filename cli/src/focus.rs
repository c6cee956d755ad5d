//! `--at`, `--since`, `--device` and `--kind`, which mean the same in every command.

use crate::args::named;
use crate::process::say;
use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil};
use std::str::FromStr;
use syclscope_proto::v1::when::Is;
use syclscope_proto::v1::{End, Focus, MemoryKind, Process, When};
use syclscope_wording::counted;
use tonic::{Code, Status};

#[derive(clap::Args, Default)]
pub struct MomentArgs {
    /// The moment: peak, end, a time since the start (2.5s), a time of day (14:05:30), or a mark (step#3)
    #[arg(long, value_name = "WHEN")]
    pub at: Option<Moment>,
    /// Only what was allocated after this moment, which is written as for --at
    #[arg(long, value_name = "WHEN")]
    pub since: Option<Moment>,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct MemoryArgs {
    /// Only this device, counted from 0
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// Only this kind of memory
    #[arg(long, ignore_case = true, value_parser = named::<MemoryKind>())]
    pub kind: Option<MemoryKind>,
}

#[derive(clap::Args, Default)]
pub struct FocusArgs {
    #[command(flatten)]
    pub moments: MomentArgs,
    #[command(flatten)]
    pub memory: MemoryArgs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    Exact(When),
    /// Its day depends on when the processes ran.
    TimeOfDay(civil::Time),
}

impl FromStr for Moment {
    type Err = &'static str;

    /// Text that is not `peak`, `end` or a time is a mark's name. `end#1` names a mark that is called `end`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let local = || text.parse::<civil::DateTime>().and_then(|time| time.to_zoned(TimeZone::system()));
        let instant = || text.parse::<Timestamp>().or_else(|_| local().map(|zoned| zoned.timestamp()));
        let span = || with_nine_decimals_at_most(text).parse::<Span>();
        let length = || span().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let when = match text {
            "" => return Err("name a moment, such as peak, 2.5s or a mark"),
            "peak" => When::PEAK,
            "end" => When::END,
            _ if !text.starts_with(|first: char| first.is_ascii_digit()) => When::mark(text),
            _ if text.contains(':') => match (instant(), text.parse()) {
                (Ok(instant), _) => at_instant(instant),
                (_, Ok(time)) => return Ok(Self::TimeOfDay(time)),
                _ => When::mark(text),
            },
            _ => length().map_or_else(|_| When::mark(text), |length| When::micros(length.as_micros().max(0) as u64)),
        };
        Ok(Self::Exact(when))
    }
}

/// A time that a script has computed often has more decimals than jiff reads.
fn with_nine_decimals_at_most(text: &str) -> String {
    let Some((whole, rest)) = text.split_once('.') else { return text.into() };
    let unit = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    format!("{whole}.{:.9}{unit}", &rest[..rest.len() - unit.len()])
}

fn at_instant(instant: Timestamp) -> When {
    When { is: Some(Is::UnixMicros(instant.as_microsecond().max(0) as u64)) }
}

impl Moment {
    /// A time of day has no date. It means the last such time while `processes` ran, or else the nearest one.
    pub fn in_life_of(&self, processes: &[Process]) -> Result<When> {
        let time = match self {
            Self::Exact(when) => return Ok(when.clone()),
            Self::TimeOfDay(time) => *time,
        };
        let instant = |micros: u64| Timestamp::from_microsecond(micros as i64).unwrap_or_default();
        let end_of = |process: &Process| match process.end() {
            End::Running => Timestamp::now(),
            _ => instant(process.start_unix_micros.saturating_add(process.duration_micros)),
        };
        let end = processes.iter().map(end_of).max().unwrap_or_else(Timestamp::now);
        let start = processes.iter().map(|process| instant(process.start_unix_micros)).min().unwrap_or(end);
        let last_day = end.to_zoned(TimeZone::system()).date();
        let on = |day: civil::Date| day.to_datetime(time).to_zoned(TimeZone::system()).map(|zoned| zoned.timestamp());
        let distance = |it: &Timestamp| it.duration_until(start).max(it.duration_since(end)).max(SignedDuration::ZERO);
        Ok(at_instant(std::cmp::min_by_key(on(last_day)?, on(last_day.yesterday()?)?, distance)))
    }
}

impl MemoryArgs {
    pub fn focus(self) -> Result<Focus> {
        ensure!(
            self.device.is_none() || self.kind != Some(MemoryKind::Host),
            "host memory is on no device; leave out --device to see it"
        );
        Ok(Focus { device: self.device, kind: self.kind.map_or(0, i32::from), ..Focus::default() })
    }
}

impl FocusArgs {
    pub fn focus(&self, processes: &[Process]) -> Result<Focus> {
        let when = |moment: &Option<Moment>| moment.as_ref().map(|moment| moment.in_life_of(processes)).transpose();
        Ok(Focus { at: when(&self.moments.at)?, since: when(&self.moments.since)?, ..self.memory.focus()? })
    }
}

/// Whether the error says that the process has no such moment, or no such device.
pub fn is_lacking(status: &Status) -> bool {
    matches!(status.code(), Code::NotFound | Code::OutOfRange)
}

/// The processes that have what a focus names, in the order that they started. It is an error if none has.
pub fn those_that_have_it(answers: Vec<Result<Process, Status>>) -> Result<Vec<Process>> {
    let (mut processes, lacking): (Vec<_>, Vec<_>) = itertools::Itertools::partition_result(answers.into_iter());
    if let Some(reason) = lacking.last() {
        processes.first().with_context(|| reason.message().to_owned())?;
        say(&format!("left out {}: {}", counted(lacking.len() as u64, "process"), reason.message()));
    }
    processes.sort_by_key(|process| process.start_unix_micros);
    Ok(processes)
}

#[test]
fn what_is_no_landmark_and_no_time_is_a_mark() {
    let exact = |when| Ok(Moment::Exact(when));
    for (text, micros) in
        [("2.5s", 2_500_000), ("10m", 600_000_000), ("1.25 s", 1_250_000), ("0s", 0), ("1h 5ms", 3_600_005_000)]
    {
        assert_eq!(text.parse(), exact(When::micros(micros)), "{text}");
    }
    assert_eq!("0.5882655999999999s".parse(), exact(When::micros(588_265)));
    for text in ["step#3", "end#1", "3", "10m#1", "Peak", "2: warm-up", "25:00", "P1D", "-1s"] {
        assert_eq!(text.parse(), exact(When::mark(text)), "{text}");
    }
    assert_eq!("14:05".parse(), Ok(Moment::TimeOfDay(civil::time(14, 5, 0, 0))));
    assert_eq!("1970-01-01T00:00:02Z".parse(), exact(When { is: Some(Is::UnixMicros(2_000_000)) }));
}
