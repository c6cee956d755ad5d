//! Reads a tensor's stack in PyTorch's terms: the module and the operator that made it.

use super::table::{FrameId, StackId, StackTable};
use syclscope_proto::v1::Frame;

/// The names of overloads that do not begin with a capital, and that the C++ name of a common operator ends in.
const OVERLOADS: [&str; 5] = ["_dtype_layout", "_dtype", "_int", "_dim", "_self"];

/// `Linear` for a module's `Linear.forward`.
fn module(function: &str) -> Option<&str> {
    function.strip_suffix(".forward")
}

/// `aten::add` for `at::_ops::add_Tensor::call`, and `AddBackward0` for the function that runs that node of a graph.
fn operator(function: &str) -> Option<String> {
    if let Some(node) = function.strip_prefix("torch::autograd::").and_then(|rest| rest.strip_suffix("::apply")) {
        let node = node.trim_start_matches("generated::");
        // These two run a function of the user's, whose own operators say more.
        return (!["PyNode", "CppNode"].contains(&node)).then(|| node.into());
    }
    // Every tensor begins as an empty one, so that says nothing.
    let name = function.strip_prefix("at::_ops::")?.strip_suffix("::call").filter(|name| !name.starts_with("empty"))?;
    let name = name.find(|c: char| c.is_ascii_uppercase()).map_or(name, |capital| &name[..capital.saturating_sub(1)]);
    Some(format!("aten::{}", OVERLOADS.iter().find_map(|overload| name.strip_suffix(overload)).unwrap_or(name)))
}

/// The frame under the name that PyTorch's users know it by.
pub(super) fn renamed(frame: Frame) -> Frame {
    let name = module(&frame.function).map(String::from).or_else(|| operator(&frame.function));
    Frame { function: name.unwrap_or(frame.function), ..frame }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Module,
    Operator,
}

impl Step {
    pub(super) fn of(function: &str) -> Option<Self> {
        module(function).map(|_| Self::Module).or_else(|| operator(function).map(|_| Self::Operator))
    }
}

/// Between the call site and the allocator: the innermost module, and the operator that was called in it. Operators
/// call one another, and only the outermost is the user's choice.
pub(super) fn module_and_operator(table: &StackTable, stack: StackId) -> [Option<FrameId>; 2] {
    let (call_site, mut operator) = (table.call_site(stack), None);
    for frame in table.frame_ids(stack).take_while(|&frame| Some(frame) != call_site) {
        match table.facts(frame).traits.tensor_step {
            Some(Step::Module) => return [Some(frame), operator],
            Some(Step::Operator) => operator = Some(frame),
            None => {}
        }
    }
    [None, operator]
}

#[test]
fn operators_have_the_names_that_pytorchs_profiler_gives_them() {
    for (function, name) in [
        ("at::_ops::add_Tensor::call", Some("aten::add")),
        ("at::_ops::_to_copy::call", Some("aten::_to_copy")),
        ("at::_ops::sum_dim_IntList::call", Some("aten::sum")),
        ("at::_ops::softmax_int::call", Some("aten::softmax")),
        ("at::_ops::addmm::redispatch", None),
        ("torch::autograd::generated::AddmmBackward0::apply", Some("AddmmBackward0")),
        ("torch::autograd::AccumulateGrad::apply", Some("AccumulateGrad")),
        ("torch::autograd::PyNode::apply", None),
    ] {
        assert_eq!(operator(function).as_deref(), name);
    }
}
