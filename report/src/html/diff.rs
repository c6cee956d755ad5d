//! The page of `syclscope diff`.

use super::curve::Scale;
use super::{explorer, frames, shell, table, width};
use crate::budget::{self, DATA_BYTES, MARKUP_BYTES, Share};
use crate::diff::{Change, Curve, Diff, Peaks};
use crate::source::Sources;
use crate::stacks::Stacks;
use crate::text::{self, counted, tame, tame_prose};
use maud::{Markup, html};
use serde_json::{Value, json};
use syclscope_wording::{size, time};

const LISTED: usize = 256;
const IN_FLAME: usize = 8000;

pub fn page(diff: &Diff, sides: &[Curve; 2], sources: &Sources) -> String {
    let body = budget::fit(MARKUP_BYTES, |share| {
        let body = html! {
            section #verdict { (headline(diff, sides)) (curves(sides)) (devices(diff, share)) }
            section #changes {
                h2 { "Holders that differ " (if sides[0].is_moment { "between the marks" } else { "between the peaks" }) }
                @if diff.stacks.is_empty() && diff.devices.iter().all(|device| device.stacks.is_empty()) {
                    p { "Every stack holds the same in both." }
                }
                (changes(&diff.stacks, sources, share))
                @for device in diff.devices.iter().filter(|device| !device.stacks.is_empty()) {
                    h3 { "Between the highest peaks of " (device.place()) }
                    (changes(&device.stacks, sources, share))
                }
            }
            (explorer::flame(&[("grew", "What grew"), ("shrank", "What shrank")]))
        };
        body.into_string()
    });
    let data = budget::fit(DATA_BYTES, |share| {
        let mut stacks = Stacks::new(sources);
        let (kept, left_out) = share.cut(&diff.stacks, IN_FLAME);
        let rows = kept.iter().map(|change| {
            let holder = stacks.holder(change.call_site.as_ref(), change.part.as_ref());
            json!([stacks.stack(holder, &change.stack), change.bytes])
        });
        shell::embeddable(&json!({"changes": rows.collect::<Value>(), "leftOut": left_out, "places": stacks}))
    });
    let title = format!("{} → {}", tame(&sides[0].name), tame(&sides[1].name));
    let links = [("verdict", "Verdict"), ("changes", "Holders"), ("flame", "Flame graph")];
    shell::page(&title, &links, &body, &data, &[shell::DIFF])
}

/// `+4 MiB`
fn signed_size([before, after]: [u64; 2]) -> Markup {
    html! {
        b.worse[after > before].good[after < before] {
            @if after > before { "+" } @else if after < before { "−" }
            (size(before.abs_diff(after)))
        }
    }
}

/// `rose by 4 MiB (20%)`
fn movement([before, after]: [u64; 2]) -> String {
    let (verb, by) = (if after > before { "rose" } else { "fell" }, before.abs_diff(after));
    match (before, by) {
        (_, 0) => format!("stayed at {}", size(after)),
        (0, _) => format!("{verb} by {}", size(by)),
        _ => format!("{verb} by {} ({:.1}%)", size(by), by as f64 * 100. / before as f64),
    }
}

fn headline(diff: &Diff, sides: &[Curve; 2]) -> Markup {
    let rise = |[before, after]: [u64; 2]| (after > before, before.abs_diff(after));
    let device = diff.devices.iter().max_by_key(|device| (device.regression, rise(device.peak_bytes)));
    let held = [0, 1].map(|side| diff.stacks.iter().map(|change| change.bytes[side]).fold(0, u64::saturating_add));
    let host = diff.host.as_ref().filter(|host| host.peak_bytes[0] != host.peak_bytes[1]);
    let is_level = |device: &Peaks| device.peak_bytes[0] == device.peak_bytes[1];
    let only_host = host.filter(|_| !sides[0].is_moment && diff.devices.iter().all(is_level));
    html! {
        @if let Some(host) = only_host {
            h1 { "The peak of pinned host memory " (movement(host.peak_bytes)) }
            @if !diff.devices.is_empty() { p { "No device's peak changed." } }
        } @else if let Some(device) = device.filter(|device| device.regression || !sides[0].is_moment) {
            h1.worse[device.regression] {
                "The peak " @if diff.devices.len() > 1 || host.is_some() { "on " (device.place()) " " } (movement(device.peak_bytes))
                @if device.regression { ", more than is allowed" }
            }
        } @else {
            h1 {
                "Live bytes changed by " (signed_size(held))
                @if sides[1].process_count > 1 { " in " (counted(sides[1].process_count as u64, "process")) " together" }
            }
        }
        @for warning in diff.warnings.iter().chain(&diff.caches) { p.warning { (tame_prose(warning)) } }
        @for moved in diff.devices.iter().chain(&diff.host).filter_map(Peaks::movement) { p { (tame_prose(&moved)) } }
        @if let Some(host) = host.filter(|_| only_host.is_none()) {
            p { "The peak of pinned host memory " (movement(host.peak_bytes)) "." }
        }
        @if let Some(largest) = diff.stacks.first() {
            p { "The largest change is " (signed_size(largest.bytes)) " at " (site(largest)) "." }
        }
    }
}

fn curves(sides: &[Curve; 2]) -> Markup {
    let bytes = sides.iter().flat_map(|side| &side.timeline.points).map(|point| point.max_bytes).max().unwrap_or(0);
    let scale = Scale { columns: 300, micros: sides[0].duration_micros.max(sides[1].duration_micros), bytes };
    html! {
        div.halves { @for (letter, side) in ["A", "B"].into_iter().zip(sides) {
            figure {
                figcaption {
                    b { (letter) ": " (tame(&side.name)) }
                    @if let Some(moment) = side.moment_micros {
                        ", " (if side.is_moment { "marked" } else { "with its peak" }) " at " (time(moment))
                    }
                    @if side.process_count > 1 { ", in " (side.process) " alone" }
                }
                (scale.draw(&side.timeline, side.duration_micros, side.moment_micros))
            }
        } }
        p.note { "Live bytes of the fullest device of the process with the highest peak, from 0 to " (size(bytes)) ", over " (time(scale.micros)) "." }
    }
}

fn devices(diff: &Diff, share: Share) -> Markup {
    let row = |device: &Peaks| {
        let [before, after] = device.peak_bytes.map(|bytes| html! { (size(bytes)) });
        let name = html! {
            (device.index.map_or_else(|| tame(&device.name), |index| text::device(index, &device.name)))
            @if device.regression { " " b.worse { "over the allowed increase" } }
        };
        vec![name, before, after, signed_size(device.peak_bytes)]
    };
    table(
        &["Device", ">Peak in A", ">Peak in B", ">Change"],
        share.cut(&diff.devices, LISTED).0.iter().chain(&diff.host).map(row),
    )
}

fn site(change: &Change) -> Markup {
    match change.others {
        Some(_) => html! { span.place { (change.name) } },
        None => frames::site(change.call_site.as_ref(), change.part.as_ref()),
    }
}

fn changes(changes: &[Change], sources: &Sources, share: Share) -> Markup {
    let (kept, left_out) = share.cut(changes, LISTED);
    let most = kept.iter().flat_map(|change| change.bytes).max().unwrap_or(0);
    let row = |it: &Change| {
        let ([before, after], site) = (it.bytes, it.call_site.as_ref());
        let held =
            |side: usize| html! { span title=(counted(it.count[side], "allocation")) { (size(it.bytes[side])) } };
        let place = html! {
            details {
                summary {
                    (self::site(it))
                    @if before == 0 { " " span.badge { "only in B" } } @else if after == 0 { " " span.badge { "only in A" } }
                }
                (frames::stack(&it.stack, site, sources))
            }
        };
        let bar = html! {
            div.bar.(if after > before { "grew" } else { "shrank" }) style=(width(before.max(after), most)) {
                i style=(width(before.min(after), before.max(after))) {}
            }
        };
        vec![place, html! { (it.place()) }, held(0), held(1), signed_size(it.bytes), bar]
    };
    html! {
        (table(&["Holder", "On", ">Held in A", ">Held in B", ">Change", ""], kept.iter().map(row)))
        @if left_out > 0 {
            p.note { "Left out: " (counted(left_out as u64, "smaller change")) ". " code { "--json" } " has more." }
        }
    }
}
