//! Paged listings. A page token names the last item returned, so it stays valid when items come and go.

use super::Call;
use crate::recording::{self, Stream, diagnosis};
use crate::serving::status::unreadable;
use crate::store::Place;
use prost::Message;
use syclscope_ledger::memory::Key;
use syclscope_ledger::stacks::Resolver;
use syclscope_ledger::{Inquiry, Ledger};
use syclscope_proto::v1::*;
use tonic::Status;

const DEFAULT_PAGE: usize = 1000;
const MAX_PAGE: usize = 10_000;
/// Under the 4 MiB that gRPC clients take by default.
const MAX_PAGE_BYTES: usize = 3 << 20;

fn page_size(asked: u32) -> usize {
    if asked == 0 { DEFAULT_PAGE } else { MAX_PAGE.min(asked as usize) }
}

/// The items of one page, and the token of the next.
fn page<T>(
    items: impl Iterator<Item = T>,
    size: u32,
    bytes: impl Fn(&T) -> usize,
    token: impl Fn(&T) -> String,
) -> (Vec<T>, String) {
    let (mut page, mut taken) = (Vec::new(), 0);
    for item in items {
        taken += bytes(&item);
        if let Some(last) = page.last().filter(|_| page.len() == page_size(size) || taken > MAX_PAGE_BYTES) {
            let next = token(last);
            return (page, next);
        }
        page.push(item);
    }
    (page, String::new())
}

fn parse_token<T>(token: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, Status> {
    if token.is_empty() {
        return Ok(None);
    }
    parse(token).map(Some).ok_or_else(|| Status::invalid_argument("`page_token` is not from this listing"))
}

pub fn processes(call: &Call, request: &ListProcessesRequest) -> Result<ListProcessesResponse, Status> {
    let after = parse_token(&request.page_token, |token| match token.split(':').collect::<Vec<_>>()[..] {
        [part, log_file, offset] => {
            Some((part.parse().ok()?, Place { log_file: log_file.parse().ok()?, offset: offset.parse().ok()? }))
        }
        _ => None,
    })?;
    let rows = call.recording.first_rows(after, page_size(request.page_size) + 1, |row| {
        call.caller.may_read(row.owner)
            && request.pid.is_none_or(|pid| pid == row.pid)
            && row.id.starts_with(&request.id)
            && (request.job.is_empty() || request.job == *row.job)
            && (!request.running || row.archived.is_none())
    });
    let token = |((part, place), _): &(recording::Key, _)| format!("{part}:{}:{}", place.log_file, place.offset);
    let (rows, next_page_token) = page(rows.into_iter(), request.page_size, |_| 0, token);
    let summaries = rows.iter().filter_map(|(key, row)| call.recording.summary(*key, row).transpose());
    let mut processes: Vec<_> = summaries.collect::<Result<_, _>>().map_err(unreadable)?;
    processes.retain(|process| !request.running || process.end() == End::Running);
    let end_token = rows.last().map_or_else(|| request.page_token.clone(), token);
    Ok(ListProcessesResponse { processes, next_page_token, end_token })
}

pub fn allocations(ledger: &Ledger, request: &ListAllocationsRequest) -> Result<ListAllocationsResponse, Status> {
    let after = parse_token(&request.page_token, |token| match token.split_once(':')? {
        ("pointer", address) => address.parse().ok().map(Key::Pointer),
        ("storage", handle) => handle.parse().ok().map(Key::Storage),
        _ => None,
    })?;
    let wanted = ledger.memory.live(after).filter(|(_, allocation)| {
        let class = ledger.memory.class(allocation);
        allocation.bytes >= request.min_bytes
            && (request.kind == 0 || request.kind == class.kind as i32)
            && (request.device.is_none() || request.device == class.device)
    });
    let mut resolver = Resolver::new(&ledger.places, &Rules::default());
    let described = wanted.map(|(key, live)| (key, ledger.live_allocation(&mut resolver, key, live)));
    let bytes = |(_, allocation): &(_, Allocation)| allocation.encoded_len();
    let (live, next_page_token) = page(described, request.page_size, bytes, |(key, _)| match key {
        Key::Pointer(address) => format!("pointer:{address}"),
        Key::Storage(handle) => format!("storage:{handle}"),
    });
    let allocations = live.into_iter().map(|(_, allocation)| allocation).collect();
    Ok(ListAllocationsResponse { allocations, next_page_token })
}

/// The token for findings is an index into their list, so pages may shift while the process runs.
pub fn findings(stream: &Stream, request: ListFindingsRequest) -> Result<ListFindingsResponse, Status> {
    let after = parse_token(&request.page_token, |token| token.parse::<usize>().ok())?;
    let (ledger, rules) = (stream.ledger(), syclscope_rules::with_built_in(request.rules));
    let (mut inquiry, mut process) = (Inquiry::new(&ledger, &rules, MAX_PAGE_BYTES), ledger.summary(&stream.identity));
    let mut verdicts = diagnosis::verdicts(&mut inquiry);
    verdicts.retain(|verdict| !verdict.is_suppressed);
    let failures = verdicts.iter().take_while(|verdict| verdict.kind() == FindingKind::FailedAllocation).take(1);
    process.findings = failures.map(|verdict| diagnosis::finding(&mut inquiry, verdict, &process)).collect();
    let wanted =
        verdicts.iter().filter(|verdict| request.kind == 0 || request.kind == verdict.kind() as i32).enumerate();
    let wanted = wanted.skip(after.map_or(0, |last| last.saturating_add(1)));
    let described = wanted.map(|(place, verdict)| (place, diagnosis::finding(&mut inquiry, verdict, &process)));
    let (found, next_page_token) =
        page(described, 0, |(_, finding)| finding.encoded_len(), |(place, _)| place.to_string());
    Ok(ListFindingsResponse { findings: found.into_iter().map(|(_, finding)| finding).collect(), next_page_token })
}
