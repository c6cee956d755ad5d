//! Gives `growth` and `churn` their names and scopes.
//!
//! Both are first judged on each call path without its names. Otherwise a scope for each step would hide a leak, and a
//! scope for each epoch would make every epoch's build-up look like the first.

use super::{Candidate, Details};
use crate::Inquiry;
use crate::memory::holdings::Holding;
use crate::memory::{Account, Amount};
use crate::stacks::{Share, StackId, by_name};
use crate::trends::History;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use syclscope_proto::v1::FindingKind;

type Member<'a> = (StackId, &'a Holding);

pub(super) fn with_names(inquiry: &mut Inquiry, candidates: Vec<Candidate>) -> Vec<Candidate> {
    let ledger = inquiry.ledger;
    if ledger.places.named_site_count() == 0 {
        return candidates;
    }
    let (mut all, mut per_path) = (Vec::new(), IndexMap::<_, Candidate, RandomState>::default());
    for candidate in candidates {
        let is_per_path = match &candidate.details {
            Details::Growth(rising) => rising.of == super::growth::LIVE_BYTES,
            _ => candidate.kind == FindingKind::Churn,
        };
        if is_per_path {
            // Several sites can read as one stack.
            let key = (candidate.kind, candidate.account, candidate.stack);
            per_path.entry(key).and_modify(|known| known.join(&candidate)).or_insert(candidate);
        } else {
            all.push(candidate);
        }
    }

    let (mut by_stack, mut by_line) = (HashMap::<_, Vec<Member>>::default(), HashMap::<_, Vec<Member>>::default());
    for (_, holding) in ledger.memory.holdings.iter().filter(|(_, holding)| holding.has_held() && !per_path.is_empty())
    {
        let (stack, table) = (inquiry.stack(holding.site), &inquiry.resolver.table);
        by_stack.entry((Some(holding.account), table.without_names(stack))).or_default().push((stack, holding));
        by_line.entry((Some(holding.account), table.line_of(stack))).or_default().push((stack, holding));
    }
    for candidate in per_path.into_values() {
        let members = match &candidate.details {
            Details::Growth(rising) if rising.call_paths > 0 => {
                by_line.get(&(candidate.account, inquiry.resolver.table.line_of(candidate.stack)))
            }
            _ => by_stack.get(&(candidate.account, candidate.stack)),
        };
        all.extend(of_members(inquiry, candidate, members.map_or(&[], Vec::as_slice)));
    }
    all
}

/// One candidate for each name that rises by itself. If those do not explain the rise, one candidate with the names
/// that all members share.
fn of_members(inquiry: &mut Inquiry, unnamed: Candidate, members: &[Member]) -> Vec<Candidate> {
    let (now, table) = (inquiry.ledger.now(), &mut inquiry.resolver.table);
    let share = |&(stack, holding): &Member| Share { stack, account: Account::default(), weight: holding.most.bytes };
    let everyone = Vec::from_iter(0..members.len() as u32);
    let parts = by_name::split(table, &Vec::from_iter(members.iter().map(share)), everyone.clone());
    let mut named = |places: &[u32]| {
        let names = by_name::common(table, places.iter().map(|&place| members[place as usize].0));
        let names = Vec::from_iter(names.into_iter().map(|frame| table.add_frame(frame)));
        Candidate { stack: table.with_names(unnamed.stack, &names), ..unnamed.clone() }
            .of_holdings(places.iter().map(|&place| members[place as usize].1))
    };
    let (Details::Growth(rising), [_, _, ..]) = (&unnamed.details, &parts[..]) else { return vec![named(&everyone)] };

    let rises = parts.iter().filter_map(|places| {
        let holdings = || places.iter().map(|&place| members[place as usize].1);
        let rise = match places[..] {
            [only] => members[only as usize].1.history.rise(now),
            _ => History::sum(holdings().map(|holding| &holding.history)).rise(now),
        }?;
        let amount = Amount { bytes: rise.gained, count: holdings().map(|holding| holding.most.count).sum() };
        Some(
            Candidate {
                amount,
                since: rise.since_micros,
                details: Details::Growth(rising.with(rise).into()),
                ..named(places)
            }
            .of_holdings(holdings()),
        )
    });
    let rises = Vec::from_iter(rises);
    // Split only if the parts explain most of the gain. It may also lie in many short-lived names, none of which rises.
    let gained = rises.iter().map(|candidate| candidate.amount.bytes).fold(0, u64::saturating_add);
    if gained > unnamed.amount.bytes / 4 * 3 { rises } else { vec![named(&everyone)] }
}
