//! Native graphs: commands captured from a list, to be replayed later.
//!
//! The experimental extension and the stable one differ in names and in the order of arguments.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use level_zero_sys::*;

use crate::command::Command;
use crate::command_list::{CommandList, append};
use crate::config::CONFIG;
use crate::event::Event;
use crate::ffi::*;

pub const ENTRY_POINTS: EntryPoints = entry_points![
    zeGraphCreateExt,
    zeGraphDestroyExt,
    zeGraphIsEmptyExt,
    zeGraphSetDestructionCallbackExt,
    zeGraphInstantiateExt,
    zeExecutableGraphDestroyExt,
    zeCommandListBeginGraphCaptureExt,
    zeCommandListBeginCaptureIntoGraphExt,
    zeCommandListIsGraphCaptureEnabledExt,
    zeCommandListGetGraphExt,
    zeCommandListEndGraphCaptureExt,
    zeCommandListAppendGraphExt,
];

pub const EXTENSION_FUNCTIONS: EntryPoints = entry_points![
    zeGraphCreateExp,
    zeGraphDestroyExp,
    zeGraphIsEmptyExp,
    zeGraphDumpContentsExp,
    zeGraphSetDestructionCallbackExp,
    zeCommandListInstantiateGraphExp,
    zeExecutableGraphDestroyExp,
    zeCommandListBeginGraphCaptureExp,
    zeCommandListBeginCaptureIntoGraphExp,
    zeCommandListIsGraphCaptureEnabledExp,
    zeCommandListGetGraphExp,
    zeCommandListEndGraphCaptureExp,
    zeCommandListAppendGraphExp,
];

use {
    crate::dispatch::unsupported as zeGraphDumpContentsExp, zeCommandListAppendGraphExt as zeCommandListAppendGraphExp,
    zeCommandListBeginCaptureIntoGraphExt as zeCommandListBeginCaptureIntoGraphExp,
    zeCommandListBeginGraphCaptureExt as zeCommandListBeginGraphCaptureExp,
    zeCommandListGetGraphExt as zeCommandListGetGraphExp,
    zeCommandListIsGraphCaptureEnabledExt as zeCommandListIsGraphCaptureEnabledExp,
    zeExecutableGraphDestroyExt as zeExecutableGraphDestroyExp, zeGraphDestroyExt as zeGraphDestroyExp,
    zeGraphIsEmptyExt as zeGraphIsEmptyExp, zeGraphSetDestructionCallbackExt as zeGraphSetDestructionCallbackExp,
};

pub fn extension_name() -> &'static str {
    match CONFIG.stable_graphs {
        true => "ZE_extension_record_replay_graph",
        false => "ZE_experimental_record_replay_graph",
    }
}

type Callback = unsafe extern "C" fn(*mut c_void);

#[derive(Default)]
struct Graph {
    commands: Arc<Mutex<Vec<Command>>>,
    on_destroy: Mutex<Vec<(Callback, *mut c_void)>>,
}

struct ExecutableGraph(Vec<Command>);

/// Where a list's commands go while it captures.
pub struct Capture {
    graph: *const Graph,
    commands: Arc<Mutex<Vec<Command>>>,
}

impl Capture {
    pub fn extend(&self, commands: impl Iterator<Item = Command>) {
        lock(&self.commands).extend(commands);
    }
}

fn query_result(value: bool) -> ze_result_t {
    if value { ZE_RESULT_QUERY_TRUE } else { ZE_RESULT_QUERY_FALSE }
}

extern "C" fn zeGraphCreateExt(_context: Unused, _next: Unused, out: Out<Box<Graph>>) -> ze_result_t {
    create(out, Graph::default())
}

extern "C" fn zeGraphCreateExp(context: Unused, out: Out<Box<Graph>>, next: Unused) -> ze_result_t {
    zeGraphCreateExt(context, next, out)
}

unsafe extern "C" fn zeGraphDestroyExt(graph: Option<Box<Graph>>) -> ze_result_t {
    for (callback, data) in lock(&handle!(graph).on_destroy).drain(..) {
        // SAFETY: the program registered this function with this argument.
        unsafe { callback(data) };
    }
    ZE_RESULT_SUCCESS
}

extern "C" fn zeGraphSetDestructionCallbackExt(
    graph: Option<&Graph>,
    callback: Option<Callback>,
    data: *mut c_void,
) -> ze_result_t {
    lock(&handle!(graph).on_destroy).push((pointer!(callback), data));
    ZE_RESULT_SUCCESS
}

extern "C" fn zeGraphIsEmptyExt(graph: Option<&Graph>) -> ze_result_t {
    query_result(lock(&handle!(graph).commands).is_empty())
}

extern "C" fn zeCommandListBeginGraphCaptureExt(list: Option<&CommandList>) -> ze_result_t {
    let graph = Box::<Graph>::default();
    let result = zeCommandListBeginCaptureIntoGraphExt(list, Some(&graph));
    if result == ZE_RESULT_SUCCESS {
        // The program gets the handle when the capture ends, and destroys it.
        Box::leak(graph);
    }
    result
}

extern "C" fn zeCommandListBeginCaptureIntoGraphExt(list: Option<&CommandList>, graph: Option<&Graph>) -> ze_result_t {
    let graph = handle!(graph);
    let mut capture = lock(&handle!(list).capture);
    if capture.is_some() {
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    *capture = Some(Capture { graph, commands: Arc::clone(&graph.commands) });
    ZE_RESULT_SUCCESS
}

extern "C" fn zeCommandListIsGraphCaptureEnabledExt(list: Option<&CommandList>) -> ze_result_t {
    query_result(lock(&handle!(list).capture).is_some())
}

extern "C" fn zeCommandListGetGraphExt(list: Option<&CommandList>, out: Out<*const Graph>) -> ze_result_t {
    match &*lock(&handle!(list).capture) {
        Some(capture) => answer(out, capture.graph),
        None => ZE_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING,
    }
}

extern "C" fn zeCommandListEndGraphCaptureExt(
    list: Option<&CommandList>,
    _next: Unused,
    out: Out<*const Graph>,
) -> ze_result_t {
    let capture = lock(&handle!(list).capture).take();
    answer_if_asked(out, check!(capture.ok_or(ZE_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING)).graph);
    ZE_RESULT_SUCCESS
}

extern "C" fn zeCommandListEndGraphCaptureExp(
    list: Option<&CommandList>,
    out: Out<*const Graph>,
    next: Unused,
) -> ze_result_t {
    zeCommandListEndGraphCaptureExt(list, next, out)
}

extern "C" fn zeGraphInstantiateExt(
    graph: Option<&Graph>,
    _next: Unused,
    out: Out<Box<ExecutableGraph>>,
) -> ze_result_t {
    create(out, ExecutableGraph(lock(&handle!(graph).commands).clone()))
}

extern "C" fn zeCommandListInstantiateGraphExp(
    graph: Option<&Graph>,
    out: Out<Box<ExecutableGraph>>,
    next: Unused,
) -> ze_result_t {
    zeGraphInstantiateExt(graph, next, out)
}

extern "C" fn zeExecutableGraphDestroyExt(graph: Option<Box<ExecutableGraph>>) -> ze_result_t {
    destroy(graph)
}

unsafe extern "C" fn zeCommandListAppendGraphExt(
    list: Option<&CommandList>,
    graph: Option<&ExecutableGraph>,
    _next: Unused,
    done: Option<&Event>,
) -> ze_result_t {
    let commands = handle!(graph).0.iter().cloned();
    // SAFETY: the API requires the captured memory to be valid still.
    unsafe { append(list, commands, done) }
}
