//! What a recording lacks.

use crate::counted;
use std::collections::BTreeMap;
use syclscope_proto::v1::{Loss, LossCause, LossClass};

/// `lost 12 events because the journal was full`. `losses` may be those of several processes.
pub fn lost<'a>(losses: impl IntoIterator<Item = &'a Loss>) -> String {
    // By class, by whether the number is unknown, and by cause.
    let mut sums = BTreeMap::<_, (u64, bool)>::new();
    for loss in losses {
        let (events, is_upper_bound) = sums.entry((loss.class(), loss.events == 0, loss.cause())).or_default();
        *events = events.saturating_add(loss.events);
        *is_upper_bound |= loss.is_upper_bound;
    }
    let parts = sums.into_iter().map(|((class, _, cause), (events, is_upper_bound))| {
        let what = match (events, class) {
            (0, _) if cause == LossCause::Silence => "its last events".into(),
            (0, _) => "an unknown number of events".into(),
            (_, LossClass::Uses) => {
                format!("{} of uses only (such as launches, copies and waits)", counted(events, "event"))
            }
            _ => counted(events, "event"),
        };
        format!("{}{what}{}", if is_upper_bound { "up to " } else { "" }, reason(class, cause))
    });
    match parts.collect::<Vec<_>>().join(", and ") {
        all if all.is_empty() => "lost its last events".into(),
        all => format!("lost {all}"),
    }
}

fn reason(class: LossClass, cause: LossCause) -> &'static str {
    match cause {
        LossCause::JournalFull if class == LossClass::Uses => " because the journal was nearly full",
        LossCause::JournalFull => " because the journal was full",
        LossCause::Undelivered => " that went to another recording, or were in a damaged file",
        LossCause::Silence => " because it fell silent with its journal out of reach",
        LossCause::Refused => " because it was past a limit of the collector",
        LossCause::Unheard => " because the runtime did not report its calls",
        LossCause::Stopped => " because recording stopped before the program did",
        LossCause::Unspecified => "",
    }
}

#[test]
fn each_cause_has_its_own_number() {
    let loss = |class: LossClass, cause: LossCause, events| Loss {
        class: class.into(),
        cause: cause.into(),
        events,
        is_upper_bound: cause == LossCause::Undelivered,
    };
    let full = loss(LossClass::Lifetimes, LossCause::JournalFull, 6);
    assert_eq!(
        lost(&[loss(LossClass::Lifetimes, LossCause::Unheard, 0), full, full]),
        "lost 12 events because the journal was full, and an unknown number of events because the runtime did not report its calls"
    );
    assert!(lost(&[loss(LossClass::Lifetimes, LossCause::Undelivered, 1)]).starts_with("lost up to 1 event that"));
    assert!(lost(&[loss(LossClass::Uses, LossCause::JournalFull, 2)]).starts_with("lost 2 events of uses only"));
}
