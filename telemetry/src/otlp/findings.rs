//! Findings as log records.

use crate::measure::process_labels;
use crate::watched::Progress;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_otlp::LogExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::{SdkLogRecord, SdkLogger, SdkLoggerProvider};
use std::time::SystemTime;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Finding, FindingKind, Process};
use syclscope_wording::{findings, frames};

/// Keeps one process from filling the SDK's queue.
const MOST_PER_PROCESS: usize = 100;

pub struct FindingLog {
    provider: SdkLoggerProvider,
    logger: SdkLogger,
}

impl FindingLog {
    pub fn new(exporter: LogExporter, resource: Resource) -> Self {
        let provider = SdkLoggerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        Self { logger: provider.logger("syclscope"), provider }
    }

    pub fn emit(&self, progress: &Progress) {
        for (_, finding) in progress.findings.iter().filter(|&&(place, _)| place < MOST_PER_PROCESS) {
            let mut record = self.logger.create_log_record();
            describe(&mut record, &progress.process, finding);
            self.logger.emit(record);
        }
    }

    pub fn shut_down(self) {
        // The SDK has logged the cause.
        let _ = self.provider.shutdown();
    }
}

fn describe(record: &mut SdkLogRecord, process: &Process, finding: &Finding) {
    let (kind, severity) = (finding.kind().name(), severity(finding.kind()));
    let site = finding.call_site.clone().unwrap_or_default();
    let place = finding.call_site.as_ref().map(|site| format!(" in {}", frames::with_place(site))).unwrap_or_default();
    record.set_event_name("syclscope.finding");
    record.set_timestamp(SystemTime::now());
    record.set_severity_number(severity);
    record.set_severity_text(severity.name());
    record.set_body(
        format!("{kind}: {}{place} ({}, pid {})", findings::amount(finding, process), process.executable, process.pid)
            .into(),
    );

    // The same as on the process's metrics, so that one leads to the other.
    record.add_attributes(process_labels(process).iter().map(|(name, value)| (name, value.to_owned())));
    let texts = [
        ("finding", kind),
        ("process_id", process.id.clone()),
        ("object", finding.object_kind.map(|_| finding.object_kind().name()).unwrap_or_default()),
        ("evidence", finding.evidence.clone()),
        ("advice", finding.advice.clone()),
        ("code.function.name", site.function),
        ("code.file.path", site.file),
        ("code.stacktrace", frames::stack(&finding.stack, "\n")),
        ("allocated_at", frames::stack(&finding.allocated_at, "\n")),
        ("freed_at", frames::stack(&finding.freed_at, "\n")),
    ];
    record.add_attributes(texts.into_iter().filter(|(_, text)| !text.is_empty()));
    let numbers = [
        ("count", Some(finding.count)),
        ("bytes", Some(finding.bytes)),
        ("code.line.number", (site.line > 0).then_some(site.line.into())),
        ("growth_per_second", finding.growth.as_ref().map(|growth| growth.per_second)),
        ("seconds_until_full", finding.growth.as_ref().and_then(|growth| growth.seconds_until_full)),
    ];
    let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    record.add_attributes(numbers.into_iter().filter_map(|(name, number)| Some((name, signed(number?)))));
}

fn severity(kind: FindingKind) -> Severity {
    match findings::kind(kind).severity {
        findings::Severity::Grave => Severity::Error,
        findings::Severity::Serious | findings::Severity::Mild => Severity::Warn,
        findings::Severity::Slight => Severity::Info,
    }
}
