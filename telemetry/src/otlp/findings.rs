//! What has changed among a process's findings, as log records in the form that the outbox keeps.

use crate::finding_id::FindingId;
use crate::measure::process_labels;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Finding, FindingKind, Frame, Process};
use syclscope_wording::{findings, frames};

/// Bounds the stored position, for a process whose largest findings keep changing.
const MOST_ANNOUNCED: usize = 2000;

#[derive(Deserialize, Serialize)]
pub struct Record {
    pub is_withdrawal: bool,
    /// A `FindingKind`.
    pub kind: i32,
    pub unix_micros: u64,
    pub body: String,
    pub texts: BTreeMap<String, String>,
    pub numbers: BTreeMap<String, u64>,
}

/// The findings of one process that have been sent and not withdrawn, by their ids.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Announced(BTreeMap<String, Subject>);

/// What a finding is about, which is all that its withdrawal repeats.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Subject {
    kind: i32,
    device: Option<u32>,
    function: String,
    file: String,
    line: u32,
    /// The call site in words.
    place: Option<String>,
}

impl Subject {
    fn of(finding: &Finding) -> Self {
        let Frame { function, file, line, .. } = finding.call_site.clone().unwrap_or_default();
        let place = finding.call_site.as_ref().map(frames::with_place);
        Self { kind: finding.kind, device: finding.device, function, file, line, place }
    }
}

impl Announced {
    /// The records that bring a receiver up to date. `now` is in microseconds since 1970.
    pub fn update(&mut self, process: &Process, now: u64) -> Vec<Record> {
        let end = process.start_unix_micros.saturating_add(process.duration_micros);
        let time = if process.end() == End::Running { now } else { end.min(now) };
        let (mut records, mut present) = (Vec::new(), BTreeSet::new());
        for finding in &process.findings {
            let id = FindingId::of(process, finding).to_string();
            if !self.0.contains_key(&id) && self.0.len() < MOST_ANNOUNCED {
                records.push(announcement(process, finding, &id, time));
                self.0.insert(id.clone(), Subject::of(finding));
            }
            present.insert(id);
        }
        // If the list of its kind was cut short, a missing finding may only have been overtaken by larger ones.
        let is_cut = |kind| process.omitted_findings.iter().any(|omitted| omitted.kind == kind && !omitted.suppressed);
        self.0.retain(|id, subject| {
            let stands = present.contains(id) || is_cut(subject.kind);
            if !stands {
                records.push(Record { is_withdrawal: true, ..record(process, subject, id, now, "withdrawn") });
            }
            stands
        });
        records
    }
}

/// What a finding and its withdrawal have in common.
fn record(process: &Process, subject: &Subject, id: &str, unix_micros: u64, words: &str) -> Record {
    let kind = FindingKind::try_from(subject.kind).unwrap_or_default().name();
    let place = subject.place.as_ref().map(|place| format!(" in {place}")).unwrap_or_default();
    let mut record = Record {
        is_withdrawal: false,
        kind: subject.kind,
        unix_micros,
        body: format!("{kind}: {words}{place} ({}, pid {})", process.executable, process.pid),
        // The same as on the process's metrics, so that one leads to the other.
        texts: process_labels(process).iter().map(|(name, value)| (name.into(), value.into())).collect(),
        numbers: BTreeMap::new(),
    };
    record.add_texts([
        ("finding", kind),
        ("finding_id", id.into()),
        ("process_id", process.id.clone()),
        ("device", subject.device.map(|index| index.to_string()).unwrap_or_default()),
        ("code.function.name", subject.function.clone()),
        ("code.file.path", subject.file.clone()),
    ]);
    record.add_numbers([("code.line.number", (subject.line > 0).then_some(subject.line.into()))]);
    record
}

fn announcement(process: &Process, finding: &Finding, id: &str, unix_micros: u64) -> Record {
    let mut record = record(process, &Subject::of(finding), id, unix_micros, &findings::amount(finding, process));
    record.add_texts([
        ("object", finding.object_kind.map(|_| finding.object_kind().name()).unwrap_or_default()),
        ("evidence", finding.evidence.clone()),
        ("last_use", findings::last_use(finding, process).unwrap_or_default()),
        ("kernel", finding.misuse.as_ref().map(|misuse| misuse.kernel.clone()).unwrap_or_default()),
        ("launched_at", frames::stack(&finding.launched_at, "\n")),
        ("advice", finding.advice.clone()),
        ("code.stacktrace", frames::stack(&finding.stack, "\n")),
        ("allocated_at", frames::stack(&finding.allocated_at, "\n")),
        ("freed_at", frames::stack(&finding.freed_at, "\n")),
    ]);
    record.add_numbers([
        ("count", Some(finding.count)),
        ("bytes", Some(finding.bytes)),
        ("growth_per_second", finding.growth.as_ref().map(|growth| growth.per_second)),
        ("seconds_until_full", finding.growth.as_ref().and_then(|growth| growth.seconds_until_full)),
    ]);
    record
}

impl Record {
    fn add_texts(&mut self, texts: impl IntoIterator<Item = (&'static str, String)>) {
        self.texts
            .extend(texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text)));
    }

    fn add_numbers(&mut self, numbers: impl IntoIterator<Item = (&'static str, Option<u64>)>) {
        self.numbers.extend(numbers.into_iter().filter_map(|(name, number)| Some((name.into(), number?))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use syclscope_proto::v1::OmittedFindings;

    #[test]
    fn a_finding_is_withdrawn_when_it_is_gone_and_not_when_it_is_overtaken() {
        let kind = FindingKind::Growth.into();
        let mut announced = Announced::default();
        let mut changes = |lines: &[u32], is_cut: bool| {
            let site = |line| Some(Frame { file: "a.cpp".into(), line, ..Frame::default() });
            let process = Process {
                findings: lines
                    .iter()
                    .map(|&line| Finding { kind, call_site: site(line), ..Finding::default() })
                    .collect(),
                omitted_findings: Vec::from_iter(is_cut.then(|| OmittedFindings { kind, ..Default::default() })),
                ..Process::default()
            };
            // As across a restart.
            announced = serde_json::from_value(serde_json::json!(announced)).unwrap();
            let records = announced.update(&process, 0);
            Vec::from_iter(records.iter().map(|record| (record.numbers["code.line.number"], record.is_withdrawal)))
        };
        assert_eq!(changes(&[1], false), [(1, false)]);
        assert_eq!(changes(&[2], true), [(2, false)]);
        assert_eq!(changes(&[1, 2], false), []);
        assert_eq!(changes(&[2], false), [(1, true)]);
        assert_eq!(changes(&[1, 2], false), [(1, false)]);
    }
}
