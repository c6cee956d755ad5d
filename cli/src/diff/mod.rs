//! `syclscope diff`: two recordings at each device's peak, or two marks of one, by holder.

mod changes;
mod compare;
mod matching;
mod side;

use crate::args::SourceArgs;
use crate::focus::{FocusArgs, Moment};
use crate::pid_or_id::PidOrId;
use crate::source::Source;
use crate::{report, rules, view};
use anyhow::{Context, Result, anyhow, bail, ensure};
use compare::Allowance;
use side::Side;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use syclscope_proto::v1::{Focus, Rules, When};
use syclscope_report::Sources;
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
    /// The same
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

pub async fn diff(args: DiffArgs) -> Result<u8> {
    let (rules, names) = (rules::read(args.suppress.as_deref())?, [&args.a, &args.b]);
    let are_marks =
        args.source.data_dir.is_some() || !names.iter().any(|name| name.contains('/') || Path::new(name).is_dir());
    ensure!(!are_marks || args.focus.moments.at.is_none(), "--at is for two recordings; A and B are moments already");
    let (mut sides, mut curves) = (Vec::new(), Vec::new());
    let mut marked = if are_marks { Some(marked_with(&args).await?) } else { None };
    for name in names {
        // One recording at a time is in memory.
        let mut stored = None;
        let source = match &mut marked {
            Some(source) => source,
            None => stored.insert(Source::find(Some(name.as_ref())).await?),
        };
        let side = read(source, &args, are_marks.then_some(name), &rules).await;
        let side = if are_marks { side? } else { side.map_err(in_words).context(name.clone())? };
        if args.html.is_some() {
            let times = side.processes.iter().zip(side.profiles.iter().map(|profile| profile.time_micros));
            curves.push(syclscope_report::diff::Side::new(&source.client, times, name, &side.focus).await?);
        }
        sides.push(side);
    }
    let Ok(mut sides) = <[Side; 2]>::try_from(sides) else { unreachable!("there are two names") };
    side::keep_those_with_both(&mut sides);
    for (side, name) in sides.iter().zip(names) {
        let whole = side.check_whole();
        if are_marks { whole? } else { whole.context(name.clone())? }
    }

    let mut diff = compare::compare(&sides, are_marks, &rules, args.max_peak_increase);
    let [refusals, failures] = [Side::refusal, Side::failure].map(|of| [0, 1].map(|side| of(&sides[side])));
    let troubles = ["A", "B"].into_iter().cycle().zip(refusals.iter().chain(&failures));
    diff.warnings = troubles.filter_map(|(side, trouble)| Some(format!("In {side}, {}.", trouble.as_ref()?))).collect();
    diff.caches = caches::remarks_on_diff(sides.each_ref().map(|side| &side.processes[..]), are_marks);
    if let (Some(path), Some(curves)) = (&args.html, curves.first_chunk()) {
        report::save(path, &syclscope_report::diff::render(&diff, curves, &Sources::at_hand()))?;
    }
    let text = if args.source.json { view::json_of(&diff)? } else { view::diff::of(&diff).into() };
    // The status is the verdict, also where nobody reads on.
    let _ = io::stdout().write_all(&text);

    // A run that was cut short would have had at least the peak that it had.
    let is_baseline_sound = refusals[0].is_none() && failures[0].is_none();
    let has_risen = refusals[1].is_some() || diff.devices.iter().any(|device| device.regression);
    match args.max_peak_increase {
        Some(_) if is_baseline_sound && has_risen => Ok(REGRESSION),
        Some(_) if !diff.warnings.is_empty() => bail!("the peaks cannot be judged. {}", diff.warnings[0]),
        _ => Ok(0),
    }
}

/// One side: a whole recording, or the `moment` in it. A mark of just that name comes first, even `end` or `2s`.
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

/// So that it can be told which recording it is about.
fn in_words(error: anyhow::Error) -> anyhow::Error {
    error.downcast::<tonic::Status>().map_or_else(|other| other, |status| anyhow!("{}", status.message()))
}

/// The first source in which a process has mark B lately, else the first.
async fn marked_with(args: &DiffArgs) -> Result<Source> {
    let mut sources = Source::all(args.source.data_dir.as_deref()).await?;
    for index in if sources.len() > 1 { 0..sources.len() } else { 0..0 } {
        let listed = sources[index].list(args.pid, None).await?;
        let processes = sources[index].in_full(listed, &Rules::default()).await?;
        if processes
            .iter()
            .flat_map(|process| &process.marks)
            .any(|mark| mark.name == args.b || args.b.rsplit_once('#').is_some_and(|(name, _)| name == mark.name))
        {
            return Ok(sources.swap_remove(index));
        }
    }
    Ok(sources.swap_remove(0))
}
