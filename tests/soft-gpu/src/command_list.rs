//! Command lists.
//!
//! Commands run on the submitting thread, in the order of submission. So the events that a command
//! waits for are not looked at, and the wait arguments, which always come last, are not declared.

use std::sync::Mutex;

use level_zero_sys::*;

use crate::backing;
use crate::command::{Command, Strided};
use crate::event::Event;
use crate::ffi::*;
use crate::graph::Capture;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeCommandListCreate,
    zeCommandListCreateImmediate,
    zeCommandListDestroy,
    zeCommandListClose,
    zeCommandListReset,
    zeCommandListIsImmediate,
    zeCommandListHostSynchronize,
    zeCommandListAppendBarrier,
    zeCommandListAppendSignalEvent,
    zeCommandListAppendWaitOnEvents,
    zeCommandListAppendEventReset,
    zeCommandListAppendMemoryCopy,
    zeCommandListAppendMemoryCopyRegion,
    zeCommandListAppendMemoryFill,
    zeCommandListAppendMemoryPrefetch,
    zeCommandListAppendMemAdvise,
    zeCommandListAppendWriteGlobalTimestamp,
    zeCommandListAppendQueryKernelTimestamps,
    zeCommandListImmediateAppendCommandListsExp,
    zeCommandListImmediateAppendCommandListsWithParameters,
];

#[derive(Default)]
pub struct CommandList {
    immediate: bool,
    recorded: Mutex<Vec<Command>>,
    pub capture: Mutex<Option<Capture>>,
}

impl CommandList {
    pub fn recorded(&self) -> Vec<Command> {
        lock(&self.recorded).clone()
    }
}

/// Captures, runs or records `commands`, and after them the signalling of `done`.
///
/// # Safety
/// The commands' addresses are valid whenever they run.
pub unsafe fn append(
    list: Option<&CommandList>,
    commands: impl IntoIterator<Item = Command>,
    done: Option<&Event>,
) -> ze_result_t {
    let list = handle!(list);
    let mut prepared = Ok(());
    let commands = commands.into_iter().chain(done.cloned().map(Command::Signal)).take_while(|command| {
        prepared = backing::prepare(command);
        prepared.is_ok()
    });
    if let Some(capture) = &*lock(&list.capture) {
        capture.extend(commands);
    } else if list.immediate {
        // SAFETY: the caller's promise.
        commands.for_each(|command| unsafe { command.run() });
    } else {
        lock(&list.recorded).extend(commands);
    }
    check!(prepared);
    ZE_RESULT_SUCCESS
}

/// Appends a command whose only effect is to signal `done`.
pub extern "C" fn append_signal(list: Option<&CommandList>, done: Option<&Event>) -> ze_result_t {
    // SAFETY: there are no addresses.
    unsafe { append(list, [], done) }
}

/// Accepts a call that has no effect where all work is finished and all memory is in one place.
extern "C" fn accept(list: Option<&CommandList>) -> ze_result_t {
    handle!(list);
    ZE_RESULT_SUCCESS
}

use {
    accept as zeCommandListAppendMemAdvise, accept as zeCommandListAppendMemoryPrefetch,
    accept as zeCommandListAppendWaitOnEvents, accept as zeCommandListClose, accept as zeCommandListHostSynchronize,
    append_signal as zeCommandListAppendBarrier, append_signal as zeCommandListAppendSignalEvent,
};

extern "C" fn zeCommandListCreate(
    _context: Unused,
    _device: Unused,
    _desc: Unused,
    out: Out<Box<CommandList>>,
) -> ze_result_t {
    create(out, CommandList::default())
}

extern "C" fn zeCommandListCreateImmediate(
    _context: Unused,
    _device: Unused,
    _desc: Unused,
    out: Out<Box<CommandList>>,
) -> ze_result_t {
    create(out, CommandList { immediate: true, ..CommandList::default() })
}

extern "C" fn zeCommandListDestroy(list: Option<Box<CommandList>>) -> ze_result_t {
    destroy(list)
}

extern "C" fn zeCommandListReset(list: Option<&CommandList>) -> ze_result_t {
    lock(&handle!(list).recorded).clear();
    ZE_RESULT_SUCCESS
}

extern "C" fn zeCommandListIsImmediate(list: Option<&CommandList>, out: Out<bool>) -> ze_result_t {
    answer(out, handle!(list).immediate)
}

extern "C" fn zeCommandListAppendEventReset(list: Option<&CommandList>, event: Option<&Event>) -> ze_result_t {
    let reset = Command::Reset(handle!(event).clone());
    // SAFETY: there are no addresses.
    unsafe { append(list, [reset], None) }
}

unsafe extern "C" fn zeCommandListAppendMemoryCopy(
    list: Option<&CommandList>,
    to: usize,
    from: usize,
    size: usize,
    done: Option<&Event>,
) -> ze_result_t {
    if to == 0 || from == 0 {
        return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    }
    // SAFETY: the API requires valid ranges.
    unsafe { append(list, [Command::Copy { to, from, size }], done) }
}

fn region_start(address: usize, region: &ze_copy_region_t, pitches: [u32; 2]) -> Strided {
    let [row_pitch, slice_pitch] = pitches.map(|pitch| pitch as usize);
    let origin = [region.originX, region.originY, region.originZ];
    Strided { address, row_pitch, slice_pitch }.at(origin.map(|value| value as usize))
}

unsafe extern "C" fn zeCommandListAppendMemoryCopyRegion(
    list: Option<&CommandList>,
    to: usize,
    to_region: Option<&ze_copy_region_t>,
    to_row_pitch: u32,
    to_slice_pitch: u32,
    from: usize,
    from_region: Option<&ze_copy_region_t>,
    from_row_pitch: u32,
    from_slice_pitch: u32,
    done: Option<&Event>,
) -> ze_result_t {
    let region = pointer!(from_region);
    let copy = Command::CopyBox {
        to: region_start(to, pointer!(to_region), [to_row_pitch, to_slice_pitch]),
        from: region_start(from, region, [from_row_pitch, from_slice_pitch]),
        // A depth of 0 means a two-dimensional copy.
        extent: [region.width, region.height, region.depth.max(1)].map(|value| value as usize),
    };
    // SAFETY: the API requires valid regions.
    unsafe { append(list, [copy], done) }
}

unsafe extern "C" fn zeCommandListAppendMemoryFill(
    list: Option<&CommandList>,
    to: usize,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    done: Option<&Event>,
) -> ze_result_t {
    if to == 0 || pattern.is_null() {
        return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    }
    if pattern_size == 0 {
        return ZE_RESULT_ERROR_INVALID_SIZE;
    }
    // SAFETY: the API requires a valid pattern and range.
    unsafe {
        let pattern = array(pattern, pattern_size).into();
        append(list, [Command::Fill { to, size, pattern }], done)
    }
}

unsafe extern "C" fn zeCommandListAppendWriteGlobalTimestamp(
    list: Option<&CommandList>,
    to: usize,
    done: Option<&Event>,
) -> ze_result_t {
    // SAFETY: the API requires room for a timestamp.
    unsafe { append(list, [Command::WriteTimestamp { to }], done) }
}

unsafe extern "C" fn zeCommandListAppendQueryKernelTimestamps(
    list: Option<&CommandList>,
    count: u32,
    events: *const &Event,
    to: usize,
    offsets: *const usize,
    done: Option<&Event>,
) -> ze_result_t {
    // SAFETY: the API requires `count` events, as many offsets or none, and room for the results.
    unsafe {
        let (events, offsets) = (array(events, count as usize), array(offsets, count as usize));
        let writes = events.iter().enumerate().map(|(index, &event)| {
            let packed = index * size_of::<ze_kernel_timestamp_result_t>();
            let to = to + offsets.get(index).unwrap_or(&packed);
            Command::WriteEventTimestamps { to, event: event.clone() }
        });
        append(list, writes, done)
    }
}

unsafe extern "C" fn zeCommandListImmediateAppendCommandListsExp(
    list: Option<&CommandList>,
    count: u32,
    lists: *const &CommandList,
    done: Option<&Event>,
) -> ze_result_t {
    // SAFETY: the API requires `count` lists whose memory is still valid.
    unsafe {
        let lists = array(lists, count as usize);
        append(list, lists.iter().flat_map(|list| list.recorded()), done)
    }
}

unsafe extern "C" fn zeCommandListImmediateAppendCommandListsWithParameters(
    list: Option<&CommandList>,
    count: u32,
    lists: *const &CommandList,
    _parameters: Unused,
    done: Option<&Event>,
) -> ze_result_t {
    // SAFETY: the same contract.
    unsafe { zeCommandListImmediateAppendCommandListsExp(list, count, lists, done) }
}
