//! Memory that an installed library holds at exit. Its user may have no line to mend.

use crate::file_name;
use syclscope_proto::v1::{Finding, FindingKind};

/// Names the library, and offers the rule that hides the finding.
pub(super) fn explain(finding: &mut Finding) {
    if finding.kind() != FindingKind::Leak || finding.library.is_empty() || finding.in_cache {
        return;
    }
    let library = file_name(&finding.library);
    // Without its version, and with nothing that would end a TOML string.
    let stem = library.split(".so").next().unwrap_or(library).replace(|c: char| c == '\'' || c.is_control(), "?");
    finding.evidence = format!("{library} allocated it, and still had it at exit");
    finding.advice = format!(
        "If you got it from that library, release it through the library. If the library keeps it for itself, give \
         --suppress a file with: suppress = [{{kind='leak',module='{stem}.so*'}}]"
    );
}
