//! `failed_allocation`: what was asked, and who held the memory at that moment.

use super::{Case, Diagnosis, Tally};
use crate::result_name;
use syclscope_proto::v1::{Failure, Finding, FindingKind};
use syclscope_wording::size;

const HOLDERS: usize = 10;

pub struct FailedAllocation;

impl Diagnosis for FailedAllocation {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        let findings = ledger.incidents.failures.iter().map(|(&site, cases)| {
            let state = &cases.first;
            let error = result_name(state.result);
            // The runtimes may lift the driver's limit on one allocation, but not the device's size.
            let device_bytes =
                state.device.and_then(|index| ledger.devices.gpu(index)).map(|gpu| gpu.description.memory_bytes);
            let over_limit =
                error.ends_with("_SIZE") || device_bytes.is_some_and(|total| total > 0 && state.bytes > total);
            let (cause, advice) = if over_limit {
                (
                    ", too much for one allocation",
                    "Split the request: no allocation can be this large, however much is free.",
                )
            } else if error.contains("OUT_OF_") || error.ends_with("_FAILURE") {
                (
                    ", when memory was full",
                    "Free or shrink what the largest holders keep. If much is idle in pools, trim the pools.",
                )
            } else {
                ("", "Check the size, the alignment and the kind of memory against what the device supports.")
            };
            let evidence = format!(
                "{error} for {}{cause}; {} was live and {} idle in pools",
                size(state.bytes),
                size(state.live_bytes),
                size(state.idle_bytes)
            );
            let failure = Failure {
                bytes: state.bytes,
                alignment: state.alignment,
                error,
                device: state.device,
                over_limit,
                live_bytes: state.live_bytes,
                idle_bytes: state.idle_bytes,
                holders: case.holders(state.holders.iter().copied(), HOLDERS),
            };
            let tally = Tally { count: cases.count, bytes: cases.bytes, since: cases.since };
            Finding {
                evidence,
                failure: Some(failure),
                ..case.finding(FindingKind::FailedAllocation, Some(site), tally, advice)
            }
        });
        findings.collect()
    }
}
