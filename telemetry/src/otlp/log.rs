//! An OTLP receiver of logs, as a destination of forwarding.

use super::findings::{Announced, Record};
use super::signal::variable;
use anyhow::{Context, Result, anyhow};
use opentelemetry::InstrumentationScope;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_otlp::LogExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogBatch, LogExporter as _, SdkLogRecord, SdkLogger, SdkLoggerProvider};
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};
use syclscope_forwarding::{Cycle, Destination, Receipt, Settings};
use syclscope_proto::v1::{FindingKind, Process};
use syclscope_wording::{counted, findings};
use tokio::sync::oneshot;

const TABLE: &str = "findings";
const INTERVAL: Duration = Duration::from_secs(5);
const MAX_BACKLOG: u64 = 256 << 20;
/// How the exporter's errors read when the receiver objects to the records themselves, and so always will.
const REJECTIONS: [&str; 3] = ["status code: 400", "status code: 413", "gRPC code: InvalidArgument"];

pub struct FindingLog {
    exports: mpsc::Sender<(Vec<Record>, oneshot::Sender<OTelSdkResult>)>,
}

pub fn settings(data_dir: &Path) -> Settings {
    let millis =
        variable("OTEL_BLRP_SCHEDULE_DELAY").and_then(|millis| millis.parse().ok()).filter(|&millis| millis > 0);
    let interval = millis.map_or(INTERVAL, Duration::from_millis);
    let longest_interval = interval.saturating_mul(12);
    Settings { directory: data_dir.join("otlp"), interval, longest_interval, max_backlog: MAX_BACKLOG }
}

impl FindingLog {
    /// The exporter blocks. It gets a thread of its own, so that a receiver that never answers cannot hold up a stop.
    pub(super) fn start(mut exporter: LogExporter, resource: Resource) -> Result<Self> {
        let (exports, requests) = mpsc::channel();
        let log = Self { exports };
        exporter.set_resource(&resource);
        std::thread::Builder::new().name("findings".into()).spawn(move || {
            let scope = InstrumentationScope::builder("syclscope").build();
            let logger = SdkLoggerProvider::builder().build().logger_with_scope(scope.clone());
            for (records, answer) in requests {
                let records = Vec::from_iter(records.into_iter().map(|record| log_record(&logger, record)));
                let scoped = Vec::from_iter(records.iter().map(|record| (record, &scope)));
                let _ = answer.send(futures_executor::block_on(exporter.export(LogBatch::new(&scoped))));
            }
        })?;
        Ok(log)
    }
}

impl Destination for FindingLog {
    const NAME: &str = "the OTLP receiver";
    const TABLES: &[&str] = &[TABLE];
    /// With the findings of one more process, a request stays under the 4 MiB that receivers take by default.
    const BATCH_BYTES: usize = 256 << 10;

    type ProcessState = Announced;

    async fn add(&self, process: &Process, announced: &mut Announced, cycle: &mut Cycle<'_, Self>) -> Result<()> {
        for record in announced.update(process, cycle.reading.unix_micros) {
            cycle.batch.add(TABLE, &record);
            cycle.store_if_large().await?;
        }
        Ok(())
    }

    async fn send(&self, _: &str, rows: Vec<u8>) -> Result<Receipt> {
        let records = serde_json::Deserializer::from_slice(&rows).into_iter().collect::<Result<Vec<Record>, _>>();
        let records = records.context("a file in otlp/outbox is damaged")?;
        let (count, (answer, answered)) = (records.len(), oneshot::channel());
        // If the thread has gone, `answer` is dropped here, and the wait below fails.
        let _ = self.exports.send((records, answer));
        match answered.await? {
            Ok(()) => {}
            // Retrying these records would block all later ones for ever.
            Err(OTelSdkError::InternalFailure(words)) if REJECTIONS.iter().any(|code| words.contains(code)) => {
                let records = counted(count as u64, "record");
                tracing::warn!(
                    "the OTLP receiver rejected {records} of findings, and does not get them again: {words}"
                );
            }
            Err(OTelSdkError::InternalFailure(words)) => return Err(anyhow!(words)),
            Err(error) => return Err(error.into()),
        }
        Ok(Receipt::Final)
    }
}

fn log_record(logger: &SdkLogger, stored: Record) -> SdkLogRecord {
    let severity = match findings::kind(FindingKind::try_from(stored.kind).unwrap_or_default()).severity {
        _ if stored.is_withdrawal => Severity::Info,
        findings::Severity::Grave => Severity::Error,
        findings::Severity::Serious | findings::Severity::Mild => Severity::Warn,
        findings::Severity::Slight => Severity::Info,
    };
    let mut record = logger.create_log_record();
    record.set_event_name(if stored.is_withdrawal { "syclscope.finding.withdrawn" } else { "syclscope.finding" });
    record.set_timestamp(SystemTime::UNIX_EPOCH + Duration::from_micros(stored.unix_micros));
    record.set_observed_timestamp(SystemTime::now());
    record.set_severity_number(severity);
    record.set_severity_text(severity.name());
    record.set_body(stored.body.into());
    record.add_attributes(stored.texts);
    record
        .add_attributes(stored.numbers.into_iter().map(|(name, number)| (name, number.try_into().unwrap_or(i64::MAX))));
    record
}
