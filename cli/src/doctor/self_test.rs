//! `syclscope doctor --self-test`: records a child that allocates known sizes, and compares each layer with them.

pub mod child;
mod compare;
mod level_zero;
mod machine;
mod recorded;

use super::{Check, Status, Subject, lines};
use crate::view;
use anyhow::Result;
use recorded::Recorded;
use serde::Serialize;
use std::io::{self, Write};

const TEST: Subject = Subject("self-test");

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Failed,
    /// There is no GPU, no library, or no room on the device.
    NotRun,
}

/// Returns the exit status.
pub async fn run(json: bool) -> Result<u8> {
    let mut checks = machine::checks();
    let outcome = match test(&mut checks).await {
        Ok(()) if count(&checks, Status::Fault) == 0 => Outcome::Passed,
        Ok(()) => Outcome::Failed,
        Err(error) => {
            checks.push(TEST.error(format!("{error:#}")));
            Outcome::NotRun
        }
    };
    let faults = count(&checks, Status::Fault);
    let text = if json {
        view::json_of(&serde_json::json!({"result": outcome, "faults": faults, "checks": checks}))?
    } else {
        format!("{}\n{}\n", String::from_iter(checks.iter().map(lines)), verdict(outcome, &checks)).into()
    };
    let _ = io::stdout().write_all(&text);
    Ok((outcome != Outcome::Passed).into())
}

async fn test(checks: &mut Vec<Check>) -> Result<()> {
    let mut recorded = Recorded::start().await?;
    let compared = async {
        let plan = recorded.plan()?;
        checks.push(machine::level_zero(&plan));
        let Some(before) = recorded.readings(plan.allocations_at_first()).await? else {
            checks.push(compare::nothing_recorded());
            return Ok(());
        };
        recorded.go_on()?;
        let after = recorded.readings(plan.allocations_in_all()).await?;
        checks.extend(compare::layers(&plan, &before, after.as_ref().unwrap_or(&before)));
        recorded.go_on()?;
        checks.push(compare::end(&plan, recorded.at_its_end().await?.as_ref()));
        Ok(())
    };
    let compared = compared.await;
    recorded.stop().await;
    compared
}

fn count(checks: &[Check], status: Status) -> u64 {
    checks.iter().filter(|check| check.status == status).count() as u64
}

fn verdict(outcome: Outcome, checks: &[Check]) -> String {
    match (outcome, count(checks, Status::Warning)) {
        (Outcome::Passed, 0) => "PASSED: every layer agrees with what was allocated.".into(),
        (Outcome::Passed, unchecked) => format!(
            "PASSED: every layer that could be read agrees with what was allocated. {} could not be checked.",
            view::counted(unchecked, "figure")
        ),
        (Outcome::Failed, _) => format!(
            "FAILED: {}. Please paste all of this into a bug report.",
            view::counted(count(checks, Status::Fault), "wrong figure")
        ),
        (Outcome::NotRun, _) => "NOT RUN: the test could not be carried out here.".into(),
    }
}
