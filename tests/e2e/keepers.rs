//! `syclscope.kept_by()`, with dpnp. PyTorch's tests cover its tensors.

use crate::assert_has;
use crate::harness::{json_lines, record_python};
use syclscope_tests::{product, repository};

#[test]
fn each_way_to_keep_an_array_gets_its_name() {
    let modules = format!("PYTHONPATH={}", repository().join("python").display());
    let path = format!("PATH={}", product("").display());
    let wrapper = ["env", &modules, &path, "PYTHONDONTWRITEBYTECODE=1"];
    let Some(run) = record_python(&wrapper, "keepers.py", &[]) else { return };
    assert_eq!(run.status, 0);
    assert_has!(json_lines(&run.stdout), [{
        "work.log": "a list of 4 arrays",
        "work.local": "an array",
        "keepers.Slotted.shared": "a tuple of 2 arrays",
        "keepers.slotted.inner": "a deque of 5 arrays",
        "keepers.callback.__closure__[0].cell_contents": "a list of 3 arrays",
        "keepers.by_request": "a dict of 40 arrays",
        "keepers.layers[*]['cache']": "2 lists of 6 arrays",
        "": "an allocation that no variable leads to",
    }]);
}
