//! Records the work that the program submits directly to Level Zero, and its waits. An adapter's work is recorded from
//! the UR calls instead.

use super::Words;
use super::actions::Action;
use crate::definitions;
use crate::recorder::Recorder;
use crate::uses::submissions::{self, RefusedWork};
use crate::uses::{self, Arguments, List, Word, polls};
use level_zero_sys::*;
use syclscope_proto::event::{
    Command, DeviceRange, GraphUpdate, Launch, ListReset, QueueOrder, Replay, Transfer, Wait, transfer,
};
use syclscope_proto::work::{self, AFTER_EARLIER_WORK, BEFORE_LATER_WORK, LEVEL_ZERO, command};

/// One of the program's calls, in progress.
pub struct Work<'a> {
    recorder: &'a Recorder,
    action: Action,
    /// The call's arguments, cut to the number of words that the function takes.
    words: &'a [u64],
}

impl<'a> Work<'a> {
    /// # Safety
    /// The first `count` of `words` are all the arguments of a call that does `action`. The call lasts for as long as
    /// the returned value is used.
    pub unsafe fn new(recorder: &'a Recorder, action: Action, words: &'a Words, count: usize) -> Self {
        Self { recorder, action, words: &words[..count] }
    }

    /// The array whose length is at `position`.
    fn array(&self, position: usize) -> &[Word] {
        // SAFETY: in these calls the pointer to an array of handles follows its length.
        unsafe { uses::handles(self.words[position + 1], self.words[position] as u32) }
    }

    /// The event that the work signals, and those that it waits for.
    fn events(&self) -> (u64, &[Word]) {
        match self.action {
            Action::Signal => (self.words[1], &[]),
            Action::WaitOnDevice => (0, self.array(1)),
            Action::Hint { .. } => (0, &[]),
            Action::Execute => (self.words[3], &[]),
            _ => (self.words[self.words.len() - 3], self.array(self.words.len() - 2)),
        }
    }

    #[inline(never)]
    pub fn begin(&self) {
        let (recorder, words) = (self.recorder, self.words);
        if self.action == Action::RemoveRange {
            recorder.record(DeviceRange { address: words[1], bytes: 0 });
        }
        if !self.action.is_work() {
            return;
        }
        let (queue, (signal, events)) = (words[0], self.events());
        let origin = || definitions::origin(recorder, 0);
        let ordering = |flags| Command { queue, signal, flags: LEVEL_ZERO | flags, ..Command::default() };
        let using = |kind, memory, bytes| Command { origin: origin(), kind, memory, bytes, ..ordering(0) };
        let command = match self.action {
            Action::Launch | Action::LaunchUnread | Action::LaunchMany => {
                return self.launch(Launch { origin: origin(), queue, signal, ..Launch::default() }, events);
            }
            Action::Copy { .. } | Action::CopyRegion | Action::Fill => {
                return submissions::transfer(recorder, Transfer { origin: origin(), ..self.transfer() }, events);
            }
            Action::Execute | Action::AppendLists => {
                let origin = origin();
                return self
                    .replays()
                    .for_each(|replay| submissions::replay(recorder, Replay { origin, ..replay }, events));
            }
            Action::Barrier => ordering(AFTER_EARLIER_WORK | BEFORE_LATER_WORK),
            Action::Signal | Action::Marker => ordering(AFTER_EARLIER_WORK),
            Action::WaitOnDevice => ordering(BEFORE_LATER_WORK),
            Action::HostFunction => Command { kind: command::HOST_FUNCTION, ..ordering(0) },
            Action::Hint { kind, memory } => using(kind, words[memory], words[memory + 1]),
            Action::Timestamps { memory } => {
                Command { flags: LEVEL_ZERO | AFTER_EARLIER_WORK, ..using(command::ORDERING, words[memory], 0) }
            }
            Action::ImageCopy { memory } => using(command::OPAQUE, words[memory], 0),
            _ => using(command::OPAQUE, 0, 0),
        };
        submissions::command(recorder, command, events);
    }

    fn launch(&self, launch: Launch, events: &[Word]) {
        let kernel = if self.action == Action::LaunchMany { 0 } else { self.words[1] };
        let mut arguments = Arguments::new();
        if self.action == Action::Launch {
            self.recorder.native_kernels.gather(kernel, &mut arguments);
            // Word 2 points to the group counts. An indirect launch keeps them in memory that the device reads.
            if self.recorder.known_memory.contains(self.words[2]) {
                arguments.push(List::PossiblePointers, self.words[2]);
            }
        }
        let flags = LEVEL_ZERO | if self.action == Action::Launch { 0 } else { work::PARTLY_READ };
        let name = self.recorder.kernel_names.get(kernel).into();
        arguments.record(self.recorder, Launch { name, flags, ..launch }, events);
    }

    fn transfer(&self) -> Transfer {
        let (words, signal) = (self.words, self.events().0);
        let common =
            Transfer { target: words[0], destination: words[1], flags: LEVEL_ZERO, signal, ..Transfer::default() };
        match self.action {
            Action::Copy { source } => Transfer { source: words[source], bytes: words[source + 1], ..common },
            Action::CopyRegion => {
                // SAFETY: word 2 is null, or points to the destination's region.
                let region = unsafe { (words[2] as *const ze_copy_region_t).as_ref() }.copied().unwrap_or_default();
                let bytes = u64::from(region.width) * u64::from(region.height);
                let bytes = bytes.saturating_mul(region.depth.max(1).into());
                // Each side starts at an offset, so only its pointer can be checked.
                Transfer { source: words[5], bytes, destination_span: 1, source_span: 1, ..common }
            }
            _ => Transfer { flags: LEVEL_ZERO | transfer::FILL, bytes: words[4], ..common },
        }
    }

    /// The lists run one after another, and the signal comes after the last.
    fn replays(&self) -> impl Iterator<Item = Replay> {
        let (lists, signal) = (self.array(1), self.events().0);
        lists.iter().enumerate().map(move |(index, &list)| Replay {
            graph: u64::from_le_bytes(list),
            queue: self.words[0],
            flags: LEVEL_ZERO | if index == 0 { 0 } else { AFTER_EARLIER_WORK },
            signal: if index + 1 == lists.len() { signal } else { 0 },
            ..Replay::default()
        })
    }

    #[inline(never)]
    pub fn end(&self, result: u32) {
        let (recorder, words) = (self.recorder, self.words);
        let take_back = |refusal| submissions::take_back(recorder, refusal, result.into());
        match self.action {
            action if action.is_work() && result == 0 => polls::forget_answers(),
            Action::Copy { .. } | Action::CopyRegion | Action::Fill => {
                take_back(RefusedWork::Transfer(self.transfer()))
            }
            Action::Execute | Action::AppendLists => self.replays().map(RefusedWork::Replay).for_each(take_back),
            action if action.is_work() => take_back(RefusedWork::Other { queue: words[0] }),
            _ if result != 0 => {}
            Action::SetArgument => {
                recorder.native_kernels.set(&recorder.known_memory, words[0], words[1] as u32, words[3], words[2])
            }
            Action::Wait { scope, may_block } => {
                let wait = Wait { scope, handle: words[0], flags: LEVEL_ZERO };
                // The second argument, if there is one, is how long to wait.
                if may_block && words.get(1) != Some(&0) {
                    recorder.record_use(wait);
                } else {
                    polls::unless_repeated(words[0], || {
                        recorder.record_use(Wait { flags: LEVEL_ZERO | work::POLL, ..wait })
                    });
                }
            }
            Action::ResetList => recorder.record(ListReset { list: words[0] }),
            Action::UpdateList => recorder.record(GraphUpdate { graph: words[0] }),
            Action::Reserve => {
                // SAFETY: the call has put the address there.
                let address = unsafe { (words[3] as *const u64).as_ref() }.copied().unwrap_or(0);
                recorder.record(DeviceRange { address, bytes: words[2] });
            }
            Action::ImportHostMemory => recorder.record(DeviceRange { address: words[1], bytes: words[2] }),
            _ => {}
        }
    }
}

/// Records how a queue or a command list orders its work, after the program has made it with `function`. `description`
/// is called only for a queue or an immediate list, since other lists have none of that type.
pub fn record_order(
    recorder: &Recorder,
    function: Function,
    queue: u64,
    description: impl Fn() -> ze_command_queue_desc_t,
) {
    let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    let mode = || flag(description().mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS, work::SYNCHRONOUS);
    let flags = match function {
        // A queue runs the lists that it is given one after another.
        Function::zeCommandQueueCreate => mode() | work::IN_ORDER,
        Function::zeCommandListCreateImmediate => {
            mode() | flag(description().flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0, work::IN_ORDER)
        }
        _ => work::IS_REPLAYED,
    };
    recorder.record(QueueOrder { queue, flags: LEVEL_ZERO | flags });
    if function == Function::zeCommandListCreateCloneExp {
        let contents = Command { queue, kind: command::OPAQUE, flags: LEVEL_ZERO, ..Command::default() };
        submissions::command(recorder, contents, &[]);
    }
}
