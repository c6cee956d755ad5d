//! Finds what is wrong in a ledger. Each diagnosis has a file, and `docs/findings.md` explains it to users.
//!
//! 1. Each diagnosis gives a [`Candidate`] for each stack.
//! 2. Candidates that lost events could explain are dropped, and the rules mark those that are suppressed.
//! 3. The candidates of one holder are joined into a [`Verdict`].
//! 4. [`Inquiry::finding`] makes a message of a verdict. The wording crate adds its words, and ranks the kinds.

mod cache_growth;
mod capacity;
mod churn;
mod failure;
mod growth;
mod handles;
mod held;
mod last_use;
mod lost_device;
mod misuse;
mod named;
mod suppress;

use crate::Inquiry;
use crate::memory::misuses::MisuseKey;
use crate::memory::{Account, Amount};
use crate::stacks::{Detail, Group, Share, Site, StackId, group};
use foldhash::fast::RandomState;
use growth::RisingSeries;
use indexmap::IndexMap;
use std::cmp::Reverse;
use suppress::Suppressor;
use syclscope_proto::v1::{Finding, FindingKind, Layer, LossClass, ObjectKind, Part};

/// Whether lost events of this class could explain a finding of this kind.
pub type IsInvalidatedBy = fn(FindingKind, LossClass) -> bool;

/// What a diagnosis has found at one stack.
#[derive(Clone)]
struct Candidate {
    kind: FindingKind,
    stack: StackId,
    /// Only for findings about some memory.
    account: Option<Account>,
    amount: Amount,
    since: u64,
    details: Details,
}

/// What only some kinds have.
#[derive(Clone)]
enum Details {
    /// The sites whose memory it is.
    Held(Vec<Site>),
    /// `is_hidden` if a library keeps them for itself, or a rule fits.
    Handles {
        layer: Layer,
        kind: ObjectKind,
        is_hidden: bool,
    },
    /// The nanoseconds that the calls took, if some were timed.
    Churn(Option<u64>),
    Growth(Box<RisingSeries>),
    Misuse(Box<MisuseKey>),
    /// The site of the first failure, and the smallest request.
    Failure(Site, u64),
    /// The device that was over its size.
    Excess(u32),
    /// The device that was lost, if that is known.
    LostDevice(Option<u32>),
}

/// The candidates of one holder, joined into one. It is cheap, so a caller can choose which ones to make findings of.
pub struct Verdict {
    candidate: Candidate,
    pub is_suppressed: bool,
    call_paths: u64,
    part: Option<Box<Part>>,
}

impl Verdict {
    pub fn kind(&self) -> FindingKind {
        self.candidate.kind
    }

    pub fn amount(&self) -> Amount {
        self.candidate.amount
    }
}

impl Candidate {
    /// Adds another candidate of the same holder. The earliest failure or misuse gives the details, and otherwise
    /// `self` does.
    fn join(&mut self, more: &Self) {
        let (mut amount, since) = (self.amount.plus(more.amount), self.since.min(more.since));
        match (&mut self.details, &more.details) {
            (Details::Churn(cost), &Details::Churn(more)) => {
                *cost = cost.iter().copied().chain(more).reduce(u64::saturating_add)
            }
            (Details::Held(sites), Details::Held(more)) => sites.extend(more),
            (Details::Growth(rising), Details::Growth(more)) => rising.join(more),
            (Details::Misuse(first), Details::Misuse(other)) if more.since < self.since => {
                (**first, self.stack) = (**other, more.stack)
            }
            (Details::Failure(first, smallest), &Details::Failure(other, small)) => {
                // Keep the largest request. They were not made at once, so their sum would mean nothing.
                (amount.bytes, *smallest) = (self.amount.bytes.max(more.amount.bytes), small.min(*smallest));
                if more.since < self.since {
                    (*first, self.stack) = (other, more.stack);
                }
            }
            _ => {}
        }
        (self.amount, self.since) = (amount, since);
    }
}

impl Inquiry<'_> {
    /// All verdicts, by kind, and the largest first within a kind.
    pub fn verdicts(&mut self, is_invalidated_by: IsInvalidatedBy) -> Vec<Verdict> {
        let mut suppressor = Suppressor::new(self.rules, self.ledger);
        let mut alike = IndexMap::<_, Vec<Candidate>, RandomState>::default();
        let diagnoses = [
            failure::candidates,
            misuse::candidates,
            held::candidates,
            churn::candidates,
            capacity::candidates,
            lost_device::candidates,
        ];
        let with_rules = [growth::candidates, handles::candidates].map(|diagnose| diagnose(self, &mut suppressor));
        let candidates = diagnoses.map(|diagnose| diagnose(self));
        for candidate in named::with_names(self, candidates.into_iter().chain(with_rules).flatten().collect()) {
            let is_explained =
                |class| is_invalidated_by(candidate.kind, class) && self.was_lost_before(&candidate, class);
            if ![LossClass::Lifetimes, LossClass::Uses].into_iter().any(is_explained) {
                let is_suppressed = suppressor.hides(&self.resolver.table, &candidate)
                    || misuse::follows_a_hidden_free(self, &mut suppressor, &candidate);
                alike
                    .entry((candidate.kind, is_suppressed, self.grouping_key(&candidate)))
                    .or_default()
                    .push(candidate);
            }
        }
        let mut verdicts = Vec::new();
        for ((_, is_suppressed, _), candidates) in alike {
            let shares = Vec::from_iter(candidates.iter().map(|candidate| Share {
                stack: candidate.stack,
                account: candidate.account.unwrap_or_default(),
                weight: if candidate.amount.bytes == 0 { candidate.amount.count } else { candidate.amount.bytes },
            }));
            let verdict = |group: Group| {
                let mut candidate = candidates[group.largest()].clone();
                group.places().skip(1).for_each(|place| candidate.join(&candidates[place]));
                let summed = if let Details::Growth(rising) = &candidate.details { rising.call_paths } else { 0 };
                let part = group.part(&self.resolver.table).map(Box::new);
                Verdict {
                    candidate,
                    is_suppressed,
                    call_paths: group.call_paths(&self.resolver.table, &shares).max(summed),
                    part,
                }
            };
            verdicts.extend(group(&self.resolver.table, &shares, Detail::ALL).into_iter().map(verdict));
        }
        verdicts.sort_by_key(|Verdict { candidate: it, .. }| {
            (it.kind, Reverse((it.amount.bytes, it.amount.count)), it.since)
        });
        verdicts
    }

    /// A misuse is proved when it happens, so only an earlier gap counts. Any other verdict rests on the whole run.
    fn was_lost_before(&self, candidate: &Candidate, class: LossClass) -> bool {
        match &candidate.details {
            Details::Misuse(key) => key.came_after(class),
            _ => self.ledger.losses.any_before(class, u64::MAX) || self.ledger.silent,
        }
    }

    /// Candidates of one kind and one line are joined only if this is equal too.
    fn grouping_key(&mut self, candidate: &Candidate) -> impl std::hash::Hash + Eq + use<> {
        let mut line =
            |site: Option<Site>| site.map(|site| self.stack(site)).map(|stack| self.resolver.table.line_of(stack));
        match &candidate.details {
            Details::Held(_)
            | Details::Churn(_)
            | Details::Failure(..)
            | Details::Excess(_)
            | Details::LostDevice(_) => (None, "", [None; 3]),
            &Details::Handles { layer, kind, .. } => (Some((layer, kind)), "", [None; 3]),
            Details::Growth(rising) => (rising.handles, rising.of, [None; 3]),
            Details::Misuse(key) => (None, "", [line(key.allocated), line(key.freed), line(key.launched)]),
        }
    }

    /// The finding without its words. `detail` limits the holders that a failure lists.
    pub fn finding(&mut self, verdict: &Verdict, detail: Detail) -> Finding {
        let cache = self.cache_of(verdict.candidate.stack, verdict.candidate.account.unwrap_or_default());
        let (table, Candidate { kind, stack, account, amount, since, details }) =
            (&self.resolver.table, &verdict.candidate);
        let finding = Finding {
            kind: (*kind).into(),
            count: amount.count,
            bytes: amount.bytes,
            since_micros: *since,
            stack: table.frames(*stack),
            call_site: table.call_site(*stack).map(|frame| table.frame(frame)),
            device: account.and_then(|account| account.device),
            memory_kind: account.map(|account| account.kind.into()).filter(|&kind| kind != 0),
            call_paths: verdict.call_paths,
            part: verdict.part.as_deref().cloned(),
            in_cache: cache.is_some(),
            cache: cache.map(|number| self.rules.named_caches[number].name.clone()),
            is_tensors: table.is_tensor(*stack),
            library: table.allocating_library(*stack).unwrap_or_default().into(),
            ..Finding::default()
        };
        match details {
            Details::Held(sites) => self.with_last_use(finding, *account, sites),
            &Details::Handles { layer, kind, .. } => of_handles(layer, kind, finding),
            Details::Churn(nanos) => Finding { cost_micros: nanos.map(|nanos| nanos / 1000), ..finding },
            Details::Growth(rising) => {
                self.with_last_use(growth::complete(self.ledger, rising, finding), *account, &rising.sites)
            }
            Details::Misuse(key) => misuse::complete(self, key, finding),
            &Details::Excess(device) => capacity::complete(self, device, detail, finding),
            &Details::LostDevice(device) => lost_device::complete(self.ledger, device, finding),
            &Details::Failure(site, smallest) => {
                failure::complete(self, (site, account.unwrap_or_default()), smallest, detail, finding)
            }
        }
    }
}

fn of_handles(layer: Layer, kind: ObjectKind, finding: Finding) -> Finding {
    Finding { object_kind: Some(kind.into()), layer: Some(layer.into()), ..finding }
}
