//! How much less each device would do with.

use super::{frames, only_for, width};
use crate::budget::Share;
use crate::gather::Subject;
use crate::source::Sources;
use crate::text::{self, tame, tame_prose};
use maud::{Markup, html};
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Advice, Certainty, Process, ProcessAdvice};
use syclscope_wording::advice::{self, Section};
use syclscope_wording::{processes, size};

const DEVICES: usize = 64;
const PIECES: usize = 64;
const EXCERPTS: usize = 3;

pub fn section(subjects: &[Subject], sources: &Sources, share: Share) -> Markup {
    html! {
        section #advice {
            h2 { "How much less would do" }
            @for Subject { process, detail, .. } in subjects {
                @if let Some(detail) = detail {
                    (only_for(process, subjects, of_process(process, &detail.advice, sources, share)))
                }
            }
        }
    }
}

fn of_process(process: &Process, found: &ProcessAdvice, sources: &Sources, share: Share) -> Markup {
    let has_any = found.devices.iter().any(|device| !device.advice.is_empty() || !device.conditional_advice.is_empty());
    html! {
        @if found.devices.is_empty() && found.notes.is_empty() { p { "It had no memory on a device." } }
        @for device in share.cut(&found.devices, DEVICES).0 {
            @let place = processes::space_in_full(process, Some(device.index), false);
            @for Section { lead, pieces } in advice::sections(found, device, &place) {
                p { b { (tame(&lead)) } }
                @for piece in share.cut(&pieces, PIECES).0 { (one(process, piece, device.peak_bytes, sources)) }
            }
        }
        @for note in share.cut(&found.notes, PIECES).0 { p.note { (tame_prose(note)) } }
        @if has_any { p.note { (advice::CHECK) } }
    }
}

fn one(process: &Process, piece: &Advice, peak_bytes: u64, sources: &Sources) -> Markup {
    let site = piece.call_site.as_ref();
    // Where a constructor or a helper allocates, the line to edit is its caller's.
    let owner = piece.part.as_ref().and_then(|part| part.callers.last()).or(site);
    let places = piece.after.iter().chain(&piece.before);
    let uses = places.filter_map(|place| place.outer_call.as_ref().or(place.call_site.as_ref()));
    let uses = uses.take(EXCERPTS).map(|frame| ("Used", frame));
    let excerpts = owner.map(|frame| ("Allocated", frame)).into_iter().chain(uses);
    let gained = piece.peak_before_bytes.saturating_sub(piece.peak_after_bytes);
    html! {
        details.change {
            summary {
                span.kind { (piece.kind().name()) }
                b { (advice::amount(piece)) }
                (frames::site(site, piece.part.as_ref()))
                @if let Some(line) = owner.and_then(|owner| sources.line(owner)) { code { (line) } }
                span.outcome {
                    span.bar { i style=(width(piece.peak_after_bytes, peak_bytes)) {} i.gained style=(width(gained, peak_bytes)) {} }
                    b { (size(piece.peak_after_bytes)) }
                }
                p {
                    (tame_prose(&piece.change)) " " (advice::gain(piece)) " "
                    span.doubtful[piece.certainty() != Certainty::Sure] { (advice::certainty(piece)) }
                }
            }
            div.halves {
                div {
                    @for (heading, frame) in excerpts {
                        h3 { (heading) " at " (text::short_place(frame)) }
                        (frames::excerpt(frame, process.start_unix_micros, sources))
                    }
                }
                div { (frames::stack(&piece.stack, site, sources)) }
            }
        }
    }
}
