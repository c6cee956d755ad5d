//! `syclscope diff`: two recordings at each device's peak, or two marks of one, by holder.

mod changes;
mod compare;
mod matching;
mod side;

use crate::args::SourceArgs;
use crate::focus::{FocusArgs, Moment};
use crate::pid_or_id::PidOrId;
use crate::process::describe;
use crate::source::Source;
use crate::{report, rules, view};
use anyhow::{Context, Result, anyhow, bail, ensure};
use compare::Allowance;
use side::Side;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use syclscope_proto::v1::{Focus, Rules, When};
use syclscope_report::Sources;
use syclscope_report::diff::Curve;
use syclscope_wording::caches;

const REGRESSION: u8 = 1;

/// Compare two recordings at their peaks, or two moments of one, by holder
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 for a pass, 1 for a regression or a refused allocation, and 125 where there is no verdict:
an empty or incomplete recording, or a run that crashed.

Examples:
  syclscope diff ./before ./after --max-peak-increase 5%
  syclscope diff 'step 1' 'step 100' --html steps.html
  syclscope diff ./before ./after --at 'step#3' --device 0")]
pub struct DiffArgs {
    /// A recording's directory, or a moment: a mark (step#3), a time (2.5s), peak or end
    pub a: String,
    /// The recording or the moment to compare with A
    pub b: String,
    /// Exit with 1 if a device's peak rises by more than this, such as 64MiB or 5%
    #[arg(long, value_name = "AMOUNT")]
    pub max_peak_increase: Option<Allowance>,
    /// A TOML file of wrappers, and of failed allocations that are expected
    #[arg(long, value_name = "FILE")]
    pub suppress: Option<PathBuf>,
    /// Compare this process only, by PID or id
    #[arg(long)]
    pub pid: Option<PidOrId>,
    /// Also write the comparison to FILE as HTML
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub focus: FocusArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

/// Returns the exit status.
pub async fn diff(args: DiffArgs) -> Result<u8> {
    let (rules, names) = (rules::read(args.suppress.as_deref())?, [&args.a, &args.b]);
    let are_moments =
        args.source.data_dir.is_some() || !names.iter().any(|name| name.contains('/') || Path::new(name).is_dir());
    let (sides, curves) =
        if are_moments { two_moments(&args, &rules).await? } else { two_recordings(&args, &rules).await? };
    for (side, name) in sides.iter().zip(names) {
        let whole = side.check_whole();
        if are_moments { whole? } else { whole.context(name.clone())? }
    }

    let mut diff = compare::compare(&sides, are_moments, &rules, args.max_peak_increase);
    let [refusals, failures] = [Side::refusal, Side::failure].map(|of| [0, 1].map(|side| of(&sides[side])));
    let troubles = ["A", "B"].into_iter().cycle().zip(refusals.iter().chain(&failures));
    diff.warnings = troubles.filter_map(|(side, trouble)| Some(format!("In {side}, {}.", trouble.as_ref()?))).collect();
    diff.caches = caches::remarks_on_diff(sides.each_ref().map(|side| &side.processes[..]), are_moments);
    if let (Some(path), Some(curves)) = (&args.html, &curves) {
        report::save(path, &syclscope_report::diff::render(&diff, curves, &Sources::at_hand()))?;
    }
    let text = if args.source.json { view::json_of(&diff)? } else { view::diff::of(&diff).into() };
    // A closed pipe must not change the exit status, which is the verdict.
    let _ = io::stdout().write_all(&text);

    // If B was cut short, its true peak is at least the recorded one, so a rise still counts. If A was, nothing does.
    let is_baseline_sound = refusals[0].is_none() && failures[0].is_none();
    let has_risen = refusals[1].is_some() || diff.devices.iter().any(|device| device.regression);
    match args.max_peak_increase {
        Some(_) if is_baseline_sound && has_risen => Ok(REGRESSION),
        Some(_) if !diff.warnings.is_empty() => bail!("the peaks cannot be judged. {}", diff.warnings[0]),
        _ => Ok(0),
    }
}

/// A and B, and with `--html` what the page draws of them.
type Sides = ([Side; 2], Option<[Curve; 2]>);

async fn two_moments(args: &DiffArgs, rules: &Rules) -> Result<Sides> {
    ensure!(args.focus.moments.at.is_none(), "--at is for two recordings; A and B are moments already");
    let source = &mut source_with_mark(args).await?;
    let mut sides = [read(source, args, Some(&args.a), rules).await?, read(source, args, Some(&args.b), rules).await?];
    side::keep_those_with_both(&mut sides);
    let curves = curve(source, args, &sides[0], &args.a).await?.zip(curve(source, args, &sides[1], &args.b).await?);
    Ok((sides, curves.map(Into::into)))
}

async fn two_recordings(args: &DiffArgs, rules: &Rules) -> Result<Sides> {
    // Each recording leaves memory before the next is opened.
    let one = async |name: &String| -> Result<_> {
        let source = &mut Source::find(Some(name.as_ref())).await?;
        let side = read(source, args, None, rules).await.map_err(|error| anyhow!("{name}: {}", describe(&error)))?;
        Ok((curve(source, args, &side, name).await?, side))
    };
    let ((curve_a, a), (curve_b, b)) = (one(&args.a).await?, one(&args.b).await?);
    Ok(([a, b], curve_a.zip(curve_b).map(Into::into)))
}

/// `None` unless a page is wanted.
async fn curve(source: &Source, args: &DiffArgs, side: &Side, name: &str) -> Result<Option<Curve>> {
    if args.html.is_none() {
        return Ok(None);
    }
    let times = side.processes.iter().zip(side.profiles.iter().map(|profile| profile.time_micros));
    Curve::new(&source.client, times, name, &side.focus).await.map(Some)
}

/// One side: a whole recording, or the `moment` in it. If a mark is called `end` or `2s`, then that mark is meant.
async fn read(source: &mut Source, args: &DiffArgs, moment: Option<&String>, rules: &Rules) -> Result<Side> {
    let listed = source.list(args.pid, None).await?;
    let mut focus = args.focus.focus(&listed)?;
    let Some(moment) = moment else {
        // Recordings are compared at their peaks in any case.
        focus.at.take_if(|at| *at == When::PEAK);
        return Side::read(source, &listed, focus, rules).await;
    };
    let (mark, other) =
        (When::mark(moment), moment.parse::<Moment>().map_err(|why| anyhow!(why))?.in_life_of(&listed)?);
    let at = |when| Focus { at: Some(when), ..focus.clone() };
    let is_no_mark = |error: &anyhow::Error| {
        error.downcast_ref::<tonic::Status>().is_some_and(|it| it.message().contains(&format!("no mark {moment:?};")))
    };
    match Side::read(source, &listed, at(mark.clone()), rules).await {
        Err(error) if is_no_mark(&error) && other != mark => Side::read(source, &listed, at(other), rules).await,
        Err(error) if is_no_mark(&error) || listed.is_empty() => {
            bail!("{moment:?} is neither a recording nor a mark; `syclscope show` lists the marks")
        }
        side => side,
    }
}

/// The first source in which B is among a process's recent marks, or else the first source.
async fn source_with_mark(args: &DiffArgs) -> Result<Source> {
    let mut sources = Source::all(args.source.data_dir.as_deref()).await?;
    let is_b = |name: &str| name == args.b || args.b.rsplit_once('#').is_some_and(|(unnumbered, _)| unnumbered == name);
    if sources.len() > 1 {
        for index in 0..sources.len() {
            let listed = sources[index].list(args.pid, None).await?;
            let processes = sources[index].in_full(listed, &Rules::default()).await?;
            if processes.iter().flat_map(|process| &process.marks).any(|mark| is_b(&mark.name)) {
                return Ok(sources.swap_remove(index));
            }
        }
    }
    Ok(sources.swap_remove(0))
}
