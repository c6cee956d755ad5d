//! `growth`: what keeps rising. [`crate::History`] judges each series.

use super::{Case, Diagnosis, Tally};
use crate::{History, Ledger, Rise, Site};
use syclscope_proto::v1::{End, Finding, FindingKind, Growth, Layer};
use syclscope_wording::{size, time};

pub struct Growing;

impl Diagnosis for Growing {
    fn diagnose(case @ Case { ledger, .. }: &Case) -> Vec<Finding> {
        let rise = |history: &History| history.rise(ledger.now());
        let holdings = ledger.memory.holders.iter().filter(|(_, holding)| holding.has_held());
        let rising = holdings.filter_map(|(site, holding)| {
            let rise = rise(&holding.history)?;
            Some((site, (holding.device, Tally { count: holding.most_count, ..tally(rise) }, rise)))
        });
        let rising: Vec<_> = rising.collect();
        let sites: Vec<_> = rising.iter().map(|&(site, _)| Some(site)).collect();
        let lines = case.by_line(rising.into_iter(), |(_, tally, rise), (_, more, beside)| {
            tally.add(more);
            *rise = rise.beside(beside);
        });
        let advice =
            "Find what keeps these allocations, such as a list, a cache or a pool, and have it let go of them.";
        let mut findings = Vec::from_iter(lines.into_iter().map(|(site, (device, tally, rise))| {
            of_bytes(case, "live_bytes", Some(site), device, tally, rise, advice)
        }));

        // What grows in a lower layer is told only when nothing above explains it.
        for (layer, kind, series) in ledger.objects.series() {
            let is_explained = sites.contains(&series.rising_site) || layer == Layer::Adapter && !findings.is_empty();
            if let Some(rise) = rise(&series.history).filter(|_| !is_explained) {
                let tally = Tally { count: rise.gained, bytes: 0, since: rise.since_micros };
                let finding = case.finding(
                    FindingKind::Growth,
                    series.rising_site,
                    tally,
                    "Release these objects when their work is done. Each holds memory in the driver.",
                );
                let evidence = format!("{} more in {}", rise.gained, duration(rise));
                findings.push(Finding {
                    object_kind: Some(kind.into()),
                    layer: Some(layer.into()),
                    growth: Some(growth("handles", rise)),
                    evidence,
                    ..finding
                });
            }
        }
        let reserved = ledger.slabs.by_device.iter().map(|(&device, (_, history))| {
            (
                "reserved_bytes",
                device,
                history,
                "Pools keep more and more, though no stack holds more. Use fewer distinct sizes, or trim the pools.",
            )
        });
        let unexplained = ledger.devices.indexes().zip(&ledger.devices.readings).map(|(index, readings)| {
            ("unexplained_bytes", Some(index), &readings.unexplained_history, "The driver charges more and more for things other than allocations, such as kernels and command lists.")
        });
        let below = reserved.chain(unexplained).filter(|_| findings.is_empty());
        let pinned = (
            "pinned_bytes",
            None,
            &ledger.sharing.pinned_history,
            "Other processes keep this process's freed memory open. Have them close their IPC handles.",
        );
        let more: Vec<_> = below
            .chain([pinned])
            .filter_map(|(of, device, history, advice)| {
                rise(history).map(|rise| of_bytes(case, of, None, device, tally(rise), rise, advice))
            })
            .collect();
        findings.extend(more);
        findings
    }
}

fn tally(rise: Rise) -> Tally {
    Tally { count: 1, bytes: rise.gained, since: rise.since_micros }
}

fn duration(rise: Rise) -> String {
    time(rise.until_micros.saturating_sub(rise.since_micros))
}

fn growth(of: &str, rise: Rise) -> Growth {
    Growth { of: of.into(), per_second: rise.per_second.ceil() as u64, ongoing: rise.ongoing, seconds_until_full: None }
}

fn of_bytes(
    case: &Case,
    of: &str,
    site: Option<Site>,
    device: Option<u32>,
    tally: Tally,
    rise: Rise,
    advice: &str,
) -> Finding {
    let room = device
        .filter(|_| rise.ongoing && case.ledger.end() == End::Running)
        .and_then(|index| room_on(case.ledger, index));
    let growth =
        Growth { seconds_until_full: room.map(|room| (room as f64 / rise.per_second) as u64), ..growth(of, rise) };
    let full = growth
        .seconds_until_full
        .map(|seconds| format!("; the device is full in about {}", time(seconds.saturating_mul(1_000_000))));
    let seconds = duration(rise);
    let evidence = format!(
        "{} rose by {} a second for {seconds}{}",
        of.replace('_', " "),
        size(growth.per_second),
        full.unwrap_or_default()
    );
    Finding { growth: Some(growth), evidence, ..case.finding(FindingKind::Growth, site, tally, advice) }
}

fn room_on(ledger: &Ledger, index: u32) -> Option<u64> {
    let device = ledger.device(index);
    Some(device.device_total_bytes?.saturating_sub(device.device_used_bytes.max(device.reserved_bytes)?))
}
