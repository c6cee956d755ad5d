//! The series that a process's diagnosis gives it: call sites, findings and graphs.

use crate::catalogue::Metric::*;
use crate::samples::{Labels, OTHER, Samples};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{End, Finding, Frame, Holder, Process};
use syclscope_wording::{frames, processes};

/// How many findings of one kind, and holders of one device's peak, have their call site named.
const NAMED: usize = 5;
/// How many of the lines that hold memory now are named.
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
    add_peak_holders(&mut samples, process);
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
    // Summed by line, since the way that a line is split into holders changes between scrapes.
    let line_of = |holder: &Holder| holder.others.is_none().then(|| site_labels(holder.call_site.as_ref()));
    let mut lines = Vec::<(Labels, u64)>::new();
    for (labels, holder) in process.held_now.iter().filter_map(|holder| Some((line_of(holder)?, holder))) {
        match lines.iter_mut().find(|(known, _)| *known == labels) {
            Some((_, bytes)) => *bytes = bytes.saturating_add(holder.bytes),
            None => lines.push((labels, holder.bytes)),
        }
    }
    lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
    lines.truncate(LINES);
    for holder in &process.held_now {
        let site = line_of(holder).filter(|site| lines.iter().any(|(named, _)| named == site));
        let memory = super::device_label(holder.device).and("kind", holder.kind().name());
        samples.add(CallSite, &site.unwrap_or_else(|| Labels::of("function", OTHER)).joined(&memory), holder.bytes);
    }
}

/// These series stay after the process has ended, for whoever follows an alert's link.
fn add_peak_holders(samples: &mut Samples, process: &Process) {
    for peak in processes::device_peaks(process) {
        let mut lines = BTreeMap::<Labels, u64>::new();
        for holder in &peak.holders {
            let site = site_labels(holder.call_site.as_ref());
            let is_named = holder.others.is_none() && (lines.len() < NAMED || lines.contains_key(&site));
            let bytes = lines.entry(if is_named { site } else { Labels::of("function", OTHER) }).or_default();
            *bytes = bytes.saturating_add(holder.bytes);
        }
        for (site, bytes) in lines {
            samples.add(CallSiteAtPeak, &site.joined(&super::device_label(peak.device)), bytes);
        }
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
        let site = if place < NAMED { site_labels(finding.call_site.as_ref()) } else { Labels::of("function", OTHER) };
        (finding, site.and("device", finding.device.map(|index| index.to_string()).unwrap_or_default()))
    })
}

fn site_labels(site: Option<&Frame>) -> Labels {
    let Some(site) = site else { return Labels::default() };
    let labels = Labels::of("function", frames::function(site));
    if site.file.is_empty() { labels } else { labels.and("file", &site.file).and("line", site.line) }
}
