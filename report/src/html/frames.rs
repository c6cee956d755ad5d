//! Call sites, stacks and source.

use crate::source::Sources;
use crate::text;
use maud::{Markup, html};
use syclscope_proto::v1::{Frame, Holder, Part};
use syclscope_wording::holders;

const CONTEXT_LINES: u32 = 2;
/// Up to this many frames below the call site stay in view. `stacks.js` has the same number.
const UNFOLDED_FRAMES: usize = 2;

/// `load app.cpp:18`. The style sheet cuts it where room is short, so its tooltip has the whole name.
pub fn site(frame: Option<&Frame>, part: Option<&Part>) -> Markup {
    html! {
        span.site title=[part.map(|_| text::tame(&holders::name(frame, part)))] {
            @if let Some(label) = holders::label(part) { b { (text::tame(&label)) ": " } }
            @if let Some(frame) = frame {
                span.function { (text::function(frame)) } " " span.place { (text::short_place(frame)) }
            } @else { span.place { "no stack" } }
            @if let Some(part) = part { " " span.place.part { (text::tame(&holders::path(part))) } }
        }
    }
}

pub fn holder(holder: &Holder) -> Markup {
    match holder.others {
        Some(_) => html! { span.place { (holder.name) } },
        None => site(holder.call_site.as_ref(), holder.part.as_ref()),
    }
}

/// Innermost first, each frame with its line of source. The frames below the call site are folded away.
pub fn stack(frames: &[Frame], call_site: Option<&Frame>, sources: &Sources) -> Markup {
    let within = frames.iter().position(|frame| Some(frame) == call_site).filter(|&count| count > UNFOLDED_FRAMES);
    let (folded, rest) = frames.split_at(within.unwrap_or(0));
    let items = |frames: &[Frame]| {
        html! { @for frame in frames {
            li.call-site[Some(frame) == call_site] {
                span.function { (text::function(frame)) } " " span.place { (text::place(frame)) }
                @if let Some(line) = sources.line(frame) { code { (line) } }
            }
        } }
    };
    html! {
        ol.stack {
            @if !folded.is_empty() {
                li { details { summary { (folded.len()) " frames in libraries and wrappers" } ol { (items(folded)) } } }
            }
            (items(rest))
        }
    }
}

/// The lines around a frame's, with a warning if the file is newer than the process.
pub fn excerpt(frame: &Frame, start_unix_micros: u64, sources: &Sources) -> Markup {
    let Some(excerpt) = sources.around(frame, CONTEXT_LINES) else { return html! {} };
    html! {
        pre.source { @for (number, text) in &excerpt.lines {
            span.here[*number == frame.line] data-line=(number) { (text) "\n" }
        } }
        @if excerpt.modified_unix_micros > start_unix_micros as i64 {
            p.note { "This file has been written since the run, so its lines may have moved." }
        }
    }
}
