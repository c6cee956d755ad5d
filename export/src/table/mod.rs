//! A row for each allocation. Parquet and CSV have the same columns.

mod csv;
mod dictionary;
mod parquet;

pub use self::{csv::Csv, parquet::Parquet};

use crate::prepared::{Prepared, Shape};
use crate::query::Query;
use anyhow::Result;
use bytes::Bytes;
use std::rc::Rc;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{Lifetime, MemoryKind, Process, StackTree};
use syclscope_wording::{frames, holders};

pub trait Table {
    /// The cells that all rows of one [`Shape`] share.
    type Shared;

    /// Prepares a text once for all the rows that have it.
    fn text(text: &str) -> Bytes;
    /// Encodes the shared cells of `row`, and returns them with their size in bytes.
    fn share(row: &Row) -> (Self::Shared, usize);
    fn add(&mut self, shared: &Rc<Self::Shared>, lifetime: &Lifetime) -> Result<()>;
    fn finish(self) -> Result<()>;
}

/// How to get a column's value. `None` and an empty text stand for no value.
#[derive(Clone, Copy)]
enum Value {
    /// `Number` and `Text` columns have the same value in all rows of one [`Shape`].
    Number(fn(&Row) -> Option<u64>),
    Text(for<'a> fn(&Row<'a>) -> Option<&'a Bytes>),
    Own(Own),
}

/// The columns that differ from row to row.
#[derive(Clone, Copy, PartialEq)]
enum Own {
    Address,
    Bytes,
    BufferId,
    SinceMicros,
    FreedMicros,
}

impl Own {
    /// In the order of their columns.
    const ALL: [Self; 5] = [Self::Address, Self::Bytes, Self::BufferId, Self::SinceMicros, Self::FreedMicros];

    #[inline(always)]
    fn of(self, lifetime: &Lifetime) -> Option<u64> {
        match self {
            Self::Address => Some(lifetime.address),
            Self::Bytes => Some(lifetime.bytes),
            Self::BufferId => lifetime.buffer_id,
            Self::SinceMicros => Some(lifetime.since_micros),
            Self::FreedMicros => lifetime.freed_micros,
        }
    }
}

const COLUMNS: [(&str, Value); 26] = [
    ("process_id", Value::Text(|row| Some(&row.owner.id))),
    ("pid", Value::Number(|row| Some(row.owner.pid.into()))),
    ("executable", Value::Text(|row| Some(&row.owner.executable))),
    ("host", Value::Text(|row| Some(&row.owner.host))),
    ("job", Value::Text(|row| Some(&row.owner.job))),
    ("rank", Value::Number(|row| row.owner.rank.map(u64::from))),
    ("process_start", Value::Text(|row| Some(&row.owner.start))),
    ("address", Value::Own(Own::Address)),
    ("bytes", Value::Own(Own::Bytes)),
    ("kind", Value::Text(|row| row.kind)),
    ("device", Value::Number(|row| row.lifetime.device.map(u64::from))),
    ("buffer_id", Value::Own(Own::BufferId)),
    ("since_micros", Value::Own(Own::SinceMicros)),
    ("thread", Value::Number(|row| Some(row.lifetime.thread.into()))),
    ("function", Value::Text(|row| Some(&row.made.function))),
    ("file", Value::Text(|row| Some(&row.made.file))),
    ("line", Value::Number(|row| row.made.line)),
    ("freed_micros", Value::Own(Own::FreedMicros)),
    ("freed_thread", Value::Number(|row| row.freed.map(|_| row.lifetime.freed_thread.into()))),
    ("freed_function", Value::Text(|row| Some(&row.freed?.function))),
    ("freed_file", Value::Text(|row| Some(&row.freed?.file))),
    ("freed_line", Value::Number(|row| row.freed?.line)),
    ("stack", Value::Text(|row| Some(&row.made.stack))),
    ("holder", Value::Text(|row| Some(&row.made.holder))),
    ("name", Value::Text(|row| Some(&row.made.name))),
    ("scope", Value::Text(|row| Some(&row.made.scope))),
];

pub struct Row<'a> {
    owner: &'a Owner,
    lifetime: &'a Lifetime,
    kind: Option<&'a Bytes>,
    made: &'a Site,
    freed: Option<&'a Site>,
}

struct Owner {
    id: Bytes,
    pid: u32,
    executable: Bytes,
    host: Bytes,
    job: Bytes,
    rank: Option<u32>,
    start: Bytes,
}

struct Site {
    function: Bytes,
    file: Bytes,
    line: Option<u64>,
    stack: Bytes,
    holder: Bytes,
    name: Bytes,
    scope: Bytes,
}

pub async fn write<T: Table>(query: &mut Query<'_>, processes: &[Process], mut table: T) -> Result<()> {
    let kinds: Vec<_> = MemoryKind::all().map(|kind| (kind, T::text(&kind.name()))).collect();
    for process in processes {
        let (owner, mut sites, mut shapes) = (owner::<T>(process), Prepared::new(), Prepared::new());
        let add = |tree: &StackTree, lifetime: &Lifetime| {
            let share = || {
                let mut site = |stack| sites.get(stack, || site::<T>(tree, stack)).clone();
                let (made, freed) = (site(lifetime.stack), lifetime.freed_stack.map(&mut site));
                let kind = kinds.iter().find(|(kind, _)| *kind == lifetime.kind()).map(|(_, name)| name);
                T::share(&Row { owner: &owner, lifetime, kind, made: &made, freed: freed.as_deref() })
            };
            table.add(shapes.get(Shape::of(lifetime), share), lifetime)
        };
        query.lifetimes(process, add).await?;
    }
    table.finish()
}

fn owner<T: Table>(process: &Process) -> Owner {
    let job = process.job.clone().unwrap_or_default();
    let start = jiff::Timestamp::from_microsecond(crate::signed(process.start_unix_micros)).unwrap_or_default();
    Owner {
        id: T::text(&process.id),
        pid: process.pid,
        executable: T::text(&process.executable),
        host: T::text(&process.host),
        job: T::text(&job.id),
        rank: job.rank,
        start: T::text(&format!("{start:.6}")),
    }
}

fn site<T: Table>(tree: &StackTree, stack: u32) -> (Site, usize) {
    let holder = tree.holder_of(stack);
    let call_site = holder.and_then(|holder| holder.call_site.as_ref());
    let (name, scopes) = tree.name_and_scopes(stack);
    let site = Site {
        function: T::text(&call_site.map(frames::function).unwrap_or_default()),
        file: T::text(call_site.map_or("", |frame| &frame.file)),
        line: call_site.map(|frame| frame.line.into()).filter(|&line| line > 0),
        stack: T::text(&frames::stack(tree.frames_of(stack), " < ")),
        holder: T::text(holder.map_or("", |holder| &holder.name)),
        name: T::text(name),
        scope: T::text(&holders::scope(&scopes)),
    };
    let bytes =
        [&site.function, &site.file, &site.stack, &site.holder, &site.name, &site.scope].map(Bytes::len).iter().sum();
    (site, bytes)
}
