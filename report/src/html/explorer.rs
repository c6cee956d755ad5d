//! The sections that the scripts fill.

use maud::{Markup, html};

pub fn sections(has_several_processes: bool) -> Markup {
    html! {
        noscript { p.note { "The timeline, the flame graph and the searchable tables need JavaScript." } }
        section #timeline .scripted {
            div.toolbar {
                h2 { "Live bytes by call site" }
                select #process aria-label="Process" hidden[!has_several_processes] autocomplete="off" {}
                select #view aria-label="Device and kind of memory" autocomplete="off" {}
                select #go-to aria-label="Go to a moment" autocomplete="off" {}
                span.group {
                    button #zoom-in { "Zoom in" }
                    button #zoom-out { "Zoom out" }
                    button #zoom-reset { "Whole run" }
                }
                output #stretch {}
            }
            div.beside {
                div #chart tabindex="0" role="slider" aria-label="Chosen moment" aria-describedby="chart-help" {}
                div #holders {}
            }
            p #chart-help .note {
                "Click to see who held memory then. Drag to zoom. Keys: " kbd { "←" } kbd { "→" } " move, " kbd { "+" }
                kbd { "-" } kbd { "0" } " zoom, " kbd { "p" } " peak. " span #timeline-note {}
            }
            p #closer .note hidden { "The file has no more detail than this. For more, run " code {} " on the same recording." }
            h2 #lifetimes { "The largest allocations in this stretch" }
            div #bars {}
            p #bars-note .note {}
        }
        (flame(&[("peak", "At the peak"), ("end", "At the end"), ("moment", "At the chosen moment"), ("allocated", "Allocated in total")]))
        section #tables .scripted {
            div.toolbar {
                h2 { "Tables" span.of-view {} }
                (choice("which-table", &[("sites", "Call sites"), ("allocations", "Allocations"), ("buffers", "Buffers")]))
                select #table-filter aria-label="Which rows" autocomplete="off" {
                    option value="all" { "All rows" }
                    option value="live" { "Live at the end" }
                    option value="moment" { "Live at the chosen moment" }
                }
                input #table-search type="search" autocomplete="off" aria-label="Search the table" placeholder="Function, file, type or address";
            }
            div #table {}
            p.note { button #table-more { "Show more" } " " span #table-note role="status" {} }
        }
    }
}

pub fn flame(measures: &[(&str, &str)]) -> Markup {
    html! {
        section #flame .scripted {
            div.toolbar {
                h2 { "Flame graph" span.of-view {} }
                (choice("measure", measures))
                label { input #flame-invert type="checkbox" autocomplete="off"; " Innermost first" }
                input #flame-search type="search" autocomplete="off" aria-label="Search the flame graph" placeholder="Function or file";
            }
            div #flame-graph {}
            p #flame-detail {}
            p.note {
                "Click a frame to zoom. Keys: arrows move, " kbd { "Enter" } " zooms, " kbd { "Esc" } " shows all. "
                span #flame-note role="status" {}
            }
        }
    }
}

/// A group of radio buttons, with the first one checked.
fn choice(name: &str, options: &[(&str, &str)]) -> Markup {
    html! {
        span.group #(name) role="radiogroup" aria-label="What to show" {
            @for (index, (value, label)) in options.iter().enumerate() {
                label { input type="radio" name=(name) value=(value) checked[index == 0] autocomplete="off"; (label) }
            }
        }
    }
}
