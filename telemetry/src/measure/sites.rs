//! The series that a process's diagnosis gives it: call sites, findings and graphs.

use crate::catalogue::Metric::*;
use crate::samples::{Labels, OTHER, Samples};
use std::cmp::Reverse;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Finding, Frame, Process};
use syclscope_wording::frames;

/// How many findings of one kind have their call site named.
const NAMED: usize = 5;
const LINES: usize = 10;

pub fn sites(process: &Process) -> Samples {
    let mut samples = Samples::default();
    for of_kind in process.findings.chunk_by(|first, second| first.kind == second.kind) {
        for (finding, site) in with_sites(of_kind.iter()) {
            let labels = site.and("finding", finding.kind().name());
            samples.add(FindingCases, &labels, finding.count);
            samples.add(FindingBytes, &labels, finding.bytes);
        }
    }
    for omitted in process.omitted_findings.iter().filter(|omitted| !omitted.suppressed) {
        let labels = Labels::of("function", OTHER).and("finding", omitted.kind().name());
        samples.add(FindingCases, &labels, omitted.count);
        samples.add(FindingBytes, &labels, omitted.bytes);
    }
    if process.end() == End::Running {
        add_holders(&mut samples, process);
        add_growth(&mut samples, process);
        let graphs = process.graphs.iter().filter(|graph| !graph.destroyed);
        samples.add(Graphs, Labels::NONE, graphs.clone().count() as u64);
        samples.add(GraphBytes, Labels::NONE, graphs.map(|graph| graph.owned_bytes).fold(0, u64::saturating_add));
    }
    samples
}

fn add_holders(samples: &mut Samples, process: &Process) {
    let mut rest = process.totals.unwrap_or_default().live_bytes;
    // By line, since the parts of a line come and go with their shares.
    let mut lines = Vec::<(Labels, u64)>::new();
    for holder in process.held_now.iter().filter(|holder| holder.others.is_none()) {
        let labels = site_labels(holder.call_site.as_ref());
        match lines.iter_mut().find(|(known, _)| *known == labels) {
            Some((_, bytes)) => *bytes = bytes.saturating_add(holder.bytes),
            None => lines.push((labels, holder.bytes)),
        }
    }
    lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
    for (labels, bytes) in lines.into_iter().take(LINES) {
        samples.add(CallSite, &labels, bytes);
        rest = rest.saturating_sub(bytes);
    }
    if rest > 0 {
        samples.add(CallSite, &Labels::of("function", OTHER), rest);
    }
}

fn add_growth(samples: &mut Samples, process: &Process) {
    let mut growing: Vec<_> =
        process.findings.iter().filter_map(|finding| Some((finding, finding.growth.as_ref()?))).collect();
    growing.retain(|(_, growth)| growth.ongoing);
    growing.sort_by_key(|(_, growth)| Reverse(growth.per_second));
    for ((finding, site), (_, growth)) in with_sites(growing.iter().map(|&(finding, _)| finding)).zip(&growing) {
        if let Some(seconds) = growth.seconds_until_full {
            samples.add(TimeToFull, &site, seconds.saturating_mul(1_000_000));
        }
        let (metric, labels) = match finding.object_kind {
            Some(_) => (HandleGrowth, site.and("object", finding.object_kind().name())),
            None => (Growth, site.and("of", &growth.of)),
        };
        samples.add(metric, &labels, growth.per_second);
    }
}

fn with_sites<'a>(findings: impl Iterator<Item = &'a Finding>) -> impl Iterator<Item = (&'a Finding, Labels)> {
    findings.enumerate().map(|(place, finding)| {
        (finding, if place < NAMED { site_labels(finding.call_site.as_ref()) } else { Labels::of("function", OTHER) })
    })
}

fn site_labels(site: Option<&Frame>) -> Labels {
    let Some(site) = site else { return Labels::default() };
    let labels = Labels::of("function", frames::function(site));
    if site.file.is_empty() { labels } else { labels.and("file", &site.file).and("line", site.line) }
}
