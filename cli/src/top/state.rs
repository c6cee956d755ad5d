//! What `top` knows, where the user is in it, and what the keys do.

use super::devices::Devices;
use super::feed::{Snapshot, Wanted};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use std::cmp::Reverse;
use std::sync::Arc;
use syclscope_proto::v1::{End, Focus, GetTimelineResponse, Holder, Process};
use syclscope_wording::processes;

const PAGE: isize = 10;

pub enum Outcome {
    Stay,
    Repaint,
    Suspend,
    Quit,
}

#[derive(Clone, Copy)]
pub enum Order {
    Live,
    Peak,
    Start,
}

pub struct State {
    pub is_live: bool,
    /// The device and the kind of memory to show. It never names a moment.
    pub focus: Focus,
    pub snapshot: Arc<Snapshot>,
    pub devices: Devices,
    pub order: Order,
    /// The id of the chosen process, which stays chosen as the order changes. `None` means the first row.
    pub chosen: Option<String>,
    pub table: TableState,
    /// The ids of the processes that were last drawn.
    pub visible: Vec<String>,
    pub opened: Option<Opened>,
}

/// The process that the user has drilled down to.
#[derive(Default)]
pub struct Opened {
    pub is_live: bool,
    pub process: Process,
    pub timeline: GetTimelineResponse,
    /// Whether its holders and findings have arrived.
    pub has_details: bool,
    /// No collector knows it any more.
    pub is_gone: bool,
    pub at_peak: bool,
    pub chosen: Option<HolderKey>,
    pub table: TableState,
    /// How far the chosen holder's stack is scrolled, or `None` while the table of holders is shown.
    pub stack_scroll: Option<usize>,
}

/// A holder's name, device and kind, by which it stays chosen when the table is refreshed.
pub type HolderKey = (String, Option<u32>, i32);

pub fn key_of(holder: &Holder) -> HolderKey {
    (if holder.others.is_some() { String::new() } else { holder.name.clone() }, holder.device, holder.kind)
}

/// Where in a list of `length` a step from `from` ends.
fn moved(from: Option<usize>, step: isize, length: usize) -> usize {
    from.unwrap_or(0).saturating_add_signed(step).min(length.saturating_sub(1))
}

impl State {
    pub fn new(is_live: bool, focus: Focus) -> Self {
        Self {
            is_live,
            focus,
            snapshot: Arc::default(),
            devices: Devices::default(),
            order: if is_live { Order::Live } else { Order::Peak },
            chosen: None,
            table: TableState::new(),
            visible: Vec::new(),
            opened: None,
        }
    }

    pub fn wanted(&self) -> Wanted {
        Wanted {
            focus: self.focus.clone(),
            timelines: self.visible.clone(),
            in_full: self.opened.as_ref().map(|opened| opened.process.id.clone()),
        }
    }

    pub fn update(&mut self, snapshot: Arc<Snapshot>) {
        if snapshot.tick != self.snapshot.tick {
            self.devices.sample(&snapshot.processes, &self.focus);
        }
        if let Some(opened) = &mut self.opened {
            opened.update(&snapshot);
        }
        self.snapshot = snapshot;
    }

    pub fn press(&mut self, key: KeyEvent) -> Outcome {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c'), true) | (KeyCode::Char('q' | 'Q'), _) => return Outcome::Quit,
            (KeyCode::Char('z'), true) => return Outcome::Suspend,
            (KeyCode::Char('l'), true) => return Outcome::Repaint,
            (KeyCode::Up | KeyCode::Char('k'), _) => self.step(-1),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.step(1),
            (KeyCode::PageUp, _) => self.step(-PAGE),
            (KeyCode::PageDown, _) => self.step(PAGE),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.step(isize::MIN),
            (KeyCode::End | KeyCode::Char('G'), _) => self.step(isize::MAX),
            (KeyCode::Enter | KeyCode::Right | KeyCode::Char('l'), _) => self.open(),
            (KeyCode::Esc | KeyCode::Left | KeyCode::Backspace | KeyCode::Char('h'), _) => {
                // Close the stack if it is shown, and otherwise the process.
                self.opened.take_if(|opened| opened.stack_scroll.take().is_none());
            }
            (KeyCode::Tab, _) => self.opened.iter_mut().for_each(|opened| opened.at_peak = !opened.at_peak),
            (KeyCode::Char('s'), _) => {
                self.order = match self.order {
                    Order::Live => Order::Peak,
                    Order::Peak => Order::Start,
                    Order::Start => Order::Live,
                }
            }
            _ => {}
        }
        Outcome::Stay
    }

    fn step(&mut self, step: isize) {
        match &mut self.opened {
            Some(Opened { stack_scroll: Some(scrolled), .. }) => *scrolled = scrolled.saturating_add_signed(step),
            Some(opened) => {
                let holders = opened.holders();
                let to = moved(opened.table.selected(), step, holders.len());
                opened.chosen = holders.get(to).copied().map(key_of);
            }
            None => {
                let processes = sorted(&self.snapshot, self.order);
                let to = moved(self.table.selected(), step, processes.len());
                self.chosen = processes.get(to).map(|process| process.id.clone());
            }
        }
    }

    fn open(&mut self) {
        // What is under the cursor becomes the choice.
        self.step(0);
        if let Some(opened) = &mut self.opened {
            opened.stack_scroll = opened.stack_scroll.or(opened.chosen.as_ref().map(|_| 0));
            return;
        }
        let chosen = self.snapshot.processes.iter().find(|process| Some(&process.id) == self.chosen.as_ref());
        self.opened = chosen.map(|process| Opened {
            is_live: self.is_live,
            at_peak: process.end() != End::Running && process.totals.unwrap_or_default().live_bytes == 0,
            timeline: self.snapshot.timelines.get(&process.id).cloned().unwrap_or_default(),
            process: process.clone(),
            ..Opened::default()
        });
    }
}

pub fn sorted(snapshot: &Snapshot, order: Order) -> Vec<&Process> {
    let mut processes = Vec::from_iter(&snapshot.processes);
    processes.sort_by_key(|process| {
        let bytes = match order {
            Order::Live => processes::live_bytes(process),
            Order::Peak => processes::peak_bytes(process),
            Order::Start => 0,
        };
        (Reverse(bytes), process.start_unix_micros)
    });
    processes
}

impl Opened {
    fn update(&mut self, snapshot: &Snapshot) {
        let Some((_, answer)) = snapshot.in_full.as_ref().filter(|(id, _)| *id == self.process.id) else { return };
        self.is_gone = answer.is_none();
        if let Some(process) = answer {
            (self.process, self.has_details) = (process.clone(), true);
            self.timeline = snapshot.timelines.get(&process.id).cloned().unwrap_or_default();
        }
    }

    /// Largest first. At the peak they come device by device, since each has its own.
    pub fn holders(&self) -> Vec<&Holder> {
        if self.at_peak {
            self.process.peaks.iter().flat_map(|peak| &peak.holders).collect()
        } else {
            Vec::from_iter(&self.process.held_now)
        }
    }
}
