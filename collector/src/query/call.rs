//! One call of Query, and the processes that its caller may see. Other processes appear not to exist.

use super::budget::{Budget, Grant};
use crate::recording::{Recording, Row, Stream};
use crate::serving::access::Caller;
use crate::serving::status::unreadable;
use crate::serving::usage::Share;
use std::sync::Arc;
use syclscope_proto::identity::SHORT_ID_DIGITS;
use syclscope_proto::v1::ProcessSelector;
use syclscope_proto::v1::process_selector::By;
use tonic::Status;

pub struct Call {
    pub recording: Arc<Recording>,
    pub caller: Caller,
    /// Counts against the caller's limit for as long as it is held.
    pub share: Share,
    pub budget: Budget,
}

impl Call {
    /// The ids of the visible processes that are not archived or are among the `latest`, in the order of arrival.
    pub fn ids(&self, latest: usize) -> Vec<Arc<str>> {
        self.recording.ids(latest, |row| self.caller.may_read(row.owner))
    }

    pub fn select(&self, selector: Option<&ProcessSelector>) -> Result<Arc<Stream>, Status> {
        let (row, missing) = match selector.and_then(|selector| selector.by.as_ref()) {
            Some(&By::Pid(pid)) => {
                (self.recording.latest(|row| row.pid == pid && self.caller.may_read(row.owner)), format!("PID {pid}"))
            }
            Some(By::Id(id)) => {
                let is_visible = |row: &Row| self.caller.may_read(row.owner);
                let by_start = || {
                    let is_named = |row: &Row| id.len() >= SHORT_ID_DIGITS && row.id.starts_with(id) && is_visible(row);
                    self.recording.first_rows(None, 1, is_named).pop()
                };
                (self.recording.row(id).or_else(by_start).map(|(_, row)| row).filter(is_visible), format!("id {id:?}"))
            }
            None => return Err(Status::invalid_argument("name a process by `pid` or `id`")),
        };
        let stream = row.map(|row| self.stream(&row.id)).transpose()?.flatten();
        stream.ok_or_else(|| Status::not_found(format!("no recorded process has {missing}")))
    }

    /// Like [`Self::select`], and also reserves memory for a query that reads all the stacks or replays the process.
    pub fn select_for_work(&self, selector: Option<&ProcessSelector>) -> Result<(Arc<Stream>, Grant), Status> {
        let stream = self.select(selector)?;
        let grant = self.budget.for_work_on(&stream, false)?;
        Ok((stream, grant))
    }

    /// The process named, or else those of [`Self::ids`], read back one at a time.
    pub fn select_all(
        &self,
        selector: Option<&ProcessSelector>,
        latest: usize,
    ) -> impl Iterator<Item = Result<Arc<Stream>, Status>> {
        let ids = if selector.is_none() { self.ids(latest) } else { Vec::new() };
        let named = selector.map(|selector| self.select(Some(selector)));
        named.into_iter().chain(ids.into_iter().filter_map(|id| self.stream(&id).transpose()))
    }

    fn stream(&self, id: &str) -> Result<Option<Arc<Stream>>, Status> {
        let stream = self.recording.stream(id).map_err(unreadable)?;
        // Ignore a failure to store the symbols. Frames then show their module and offset.
        Ok(stream.inspect(|stream| drop(self.recording.symbolise(stream))))
    }
}
