//! Command queues and their fences. A fence is an event by another name.

use level_zero_sys::*;

use crate::command_list::CommandList;
use crate::driver::Token;
use crate::event::{
    Event, zeEventCreate as zeFenceCreate, zeEventDestroy as zeFenceDestroy, zeEventHostReset as zeFenceReset,
    zeEventHostSynchronize as zeFenceHostSynchronize, zeEventQueryStatus as zeFenceQueryStatus,
};
use crate::ffi::*;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeCommandQueueCreate,
    zeCommandQueueDestroy,
    zeCommandQueueExecuteCommandLists,
    zeCommandQueueSynchronize,
    zeFenceCreate,
    zeFenceDestroy,
    zeFenceHostSynchronize,
    zeFenceQueryStatus,
    zeFenceReset,
];

extern "C" fn zeCommandQueueCreate(
    _context: Unused,
    _device: Unused,
    _desc: Unused,
    out: Out<Box<Token>>,
) -> ze_result_t {
    create(out, Token::default())
}

extern "C" fn zeCommandQueueDestroy(queue: Option<Box<Token>>) -> ze_result_t {
    destroy(queue)
}

unsafe extern "C" fn zeCommandQueueExecuteCommandLists(
    queue: Option<&Token>,
    count: u32,
    lists: *const &CommandList,
    fence: Option<&Event>,
) -> ze_result_t {
    handle!(queue);
    // SAFETY: the API requires `count` lists whose memory is still valid.
    unsafe {
        for list in array(lists, count as usize) {
            list.recorded().iter().for_each(|command| command.run());
        }
    }
    if let Some(fence) = fence {
        fence.signal();
    }
    ZE_RESULT_SUCCESS
}

extern "C" fn zeCommandQueueSynchronize(queue: Option<&Token>, _timeout: u64) -> ze_result_t {
    handle!(queue);
    ZE_RESULT_SUCCESS
}
