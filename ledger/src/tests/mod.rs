//! Streams that are written by hand or by a model, and what a ledger makes of them.

mod advice;
mod caches;
mod findings;
mod fragmentation;
mod full_device;
mod holders;
mod model;
mod names;
mod order_model;
mod pools;
mod tensors;
mod uses;

use crate::stacks::Detail;
use crate::{Inquiry, Ledger, Records};
use syclscope_proto::event::*;
use syclscope_proto::frame::Frame as Captured;
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::{FindingKind, Identity, Measure, MemoryKind, Process, Rules};
use syclscope_wording::{findings::explain, findings::is_invalidated_by, holders::give_names};

const MIB: u64 = 1 << 20;
const TEN: Detail = Detail { lines: 10, parts: true };

/// A stream in the making. Each record comes a microsecond after the one before.
#[derive(Default)]
struct Script {
    records: Vec<(u8, [u64; MAX_WORDS], Vec<u8>)>,
    time: u64,
}

impl Script {
    fn add(&mut self, thread: u32, fact: impl Fact) -> &mut Self {
        self.add_with(thread, fact, &[])
    }

    fn add_with<F: Fact>(&mut self, thread: u32, fact: F, bytes: &[u8]) -> &mut Self {
        self.time += 1;
        self.records.push((F::KIND, fact.words(self.time, thread), bytes.into()));
        self
    }

    fn new_id(&self) -> u64 {
        self.records.len() as u64 + 1
    }

    fn text(&mut self, text: &str) -> u64 {
        let id = self.new_id();
        self.add_with(1, Text { id }, text.as_bytes());
        id
    }

    /// Defines a stack of `function:line` frames, innermost first. Those that begin with `lib_` are in a package.
    fn origin(&mut self, stack: &str) -> u64 {
        let mut words = Vec::new();
        for (function, line) in stack.split(' ').filter_map(|frame| frame.rsplit_once(':')) {
            let file = self.text(if function.starts_with("lib_") { "/site-packages/lib.py" } else { "app.py" });
            let (function, id) = (self.text(function), self.new_id());
            self.add(1, PythonFrame { id, function, file, line: line.parse().unwrap() });
            words.extend(Captured::Python { id: id as u32 }.to_word().to_le_bytes());
        }
        let id = self.new_id();
        self.add_with(1, Stack { id }, &words);
        Origin { location: 0, stack: id as u32 }.into()
    }

    /// Allocates on device 0, at a new address.
    fn hold(&mut self, stack: &str, bytes: u64) -> u64 {
        self.hold_as(stack, alloc(0, bytes))
    }

    fn hold_as(&mut self, stack: &str, asked: Alloc) -> u64 {
        let (origin, address) = (self.origin(stack), self.new_id() << 32);
        self.add(1, Alloc { origin, address, ..asked });
        address
    }

    fn exit(&mut self) -> &mut Self {
        self.add(1, Teardown {}).add(0, Ended {})
    }

    fn packed(&self, from: usize, to: usize) -> Vec<u8> {
        let mut packer = Packer::default();
        self.records[from..to]
            .iter()
            .for_each(|(kind, words, bytes)| packer.push(Record { kind: *kind, words, bytes }));
        packer.finish()
    }

    fn ledger_of(&self, batches: &[(usize, usize)]) -> Ledger {
        let mut ledger = Ledger::default();
        for &(from, to) in batches {
            ledger.apply(
                Records { first_sequence: from as u64, count: (to - from) as u64, packed: &self.packed(from, to) },
                |_, _| {},
            );
        }
        ledger
    }

    fn ledger(&self) -> Ledger {
        self.ledger_of(&[(0, self.records.len())])
    }

    fn report(&self) -> Process {
        report(&self.ledger(), &Rules::default())
    }
}

fn alloc(address: u64, bytes: u64) -> Alloc {
    Alloc { address, bytes, kind: MemoryKind::Device as u64, device: 1, ..Alloc::default() }
}

fn block(address: u64, bytes: u64) -> Alloc {
    Alloc { address, bytes, role: role::BLOCK, ..Alloc::default() }
}

fn free(address: u64) -> Free {
    Free { address, ..Free::default() }
}

fn give_back(address: u64) -> Free {
    Free { role: role::BLOCK, ..free(address) }
}

fn fill(destination: u64, bytes: u64) -> Transfer {
    Transfer { destination, bytes, flags: transfer::FILL, ..Transfer::default() }
}

fn report(ledger: &Ledger, rules: &Rules) -> Process {
    let rules = &syclscope_rules::with_built_in(Some(rules.clone()));
    let mut inquiry = Inquiry::new(ledger, rules, usize::MAX);
    let held_now = inquiry.holders(&ledger.amounts(Measure::Now), TEN);
    let mut process = Process {
        peaks: inquiry.peaks(TEN),
        caches: inquiry.caches(),
        held_now,
        scopes: ledger.scopes(),
        in_flight: inquiry.in_flight(),
        ..ledger.summary(&Identity::default())
    };
    give_names(&mut process.held_now);
    process.peaks.iter_mut().for_each(|peak| give_names(&mut peak.holders));
    for verdict in inquiry.verdicts(is_invalidated_by) {
        let mut finding = inquiry.finding(&verdict, TEN);
        explain(&mut finding, &process);
        (if verdict.is_suppressed { &mut process.suppressed } else { &mut process.findings }).push(finding);
    }
    process
}

/// The kind, the count and the bytes of each finding.
fn found(process: &Process) -> Vec<(FindingKind, u64, u64)> {
    process.findings.iter().map(|finding| (finding.kind(), finding.count, finding.bytes)).collect()
}
