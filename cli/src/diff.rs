//! `syclscope diff`: two recordings at their peaks, or two marks of one, by stack.

use crate::args::SourceArgs;
use crate::progress::Progress;
use crate::source::Source;
use crate::{report, view};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use syclscope_proto::v1::{End, Frame, GetProfileRequest, GetProfileResponse, Process, Rules};
use syclscope_report::Sources;
use syclscope_report::diff::{DevicePeaks, Diff, Side, StackChange};
use syclscope_wording::file_name;

const REGRESSION: u8 = 1;

/// Of A, or of B.
type Profiles = Vec<(Process, GetProfileResponse)>;

/// Compare two recordings at their peaks, or two marks of one, by stack
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 for a pass, 1 for a regression, and 125 for an empty or incomplete recording.

Examples:
  syclscope diff ./before ./after --max-peak-increase 5%
  syclscope diff 'step 1' 'step 100' --html steps.html")]
pub struct DiffArgs {
    /// A recording's directory, or a mark's name
    pub a: String,
    /// The same
    pub b: String,
    /// Exit with 1 if a device's peak rises by more than this, such as 64MiB or 5%
    #[arg(long, value_name = "AMOUNT")]
    pub max_peak_increase: Option<Allowance>,
    /// Compare this process only
    #[arg(long)]
    pub pid: Option<u32>,
    /// Also write the comparison to FILE as HTML
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub source: SourceArgs,
}

/// How much a device's peak may rise.
#[derive(Clone, Copy)]
pub enum Allowance {
    Bytes(u64),
    Percent(f64),
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowance = match text.strip_suffix('%') {
            Some(number) => number
                .trim()
                .parse()
                .ok()
                .filter(|percent: &f64| percent.is_finite() && *percent >= 0.)
                .map(Self::Percent),
            None => text.parse::<bytesize::ByteSize>().ok().map(|size| Self::Bytes(size.as_u64())),
        };
        allowance.ok_or("write bytes or a percentage, such as 4096, 64MiB or 5%")
    }
}

pub async fn diff(args: DiffArgs) -> Result<u8> {
    let names = [&args.a, &args.b];
    let are_marks =
        args.source.data_dir.is_some() || !names.iter().any(|name| name.contains('/') || Path::new(name).is_dir());
    let (mut profiles, mut clients) = (Vec::new(), Vec::new());
    if are_marks {
        let mut source = marked_with(&args).await?;
        for mark in names {
            profiles.push(profiles_of(&mut source, args.pid, mark).await?);
            clients.push(source.client.clone());
        }
        keep_those_with_both(&mut profiles);
        profiles.iter().try_for_each(|side| check_whole(side, true))?;
    } else {
        for name in names {
            let mut source = Source::find(Some(name.as_ref())).await?;
            let found = profiles_of(&mut source, args.pid, "").await;
            profiles.push(found.and_then(|side| check_whole(&side, false).map(|()| side)).context(name.clone())?);
            clients.push(source.client);
        }
    }
    let mut sides = Vec::new();
    for ((side, client), name) in profiles.iter().zip(&clients).zip(names).filter(|_| args.html.is_some()) {
        sides.push(Side::new(client, side.iter().map(|(process, _)| process), name, are_marks).await?);
    }
    let diff = compare(profiles, args.max_peak_increase);
    if let (Some(path), Some(sides)) = (&args.html, sides.first_chunk()) {
        report::save(path, &syclscope_report::diff::render(&diff, sides, &Sources::at_hand()))?;
    }
    let text = if args.source.json { view::json_of(&diff)? } else { view::diff::of(&diff).into() };
    // The status is the verdict, also where nobody reads on.
    let _ = io::stdout().write_all(&text);
    Ok(if diff.devices.iter().any(|device| device.regression) { REGRESSION } else { 0 })
}

/// The first source in which a process has mark B lately, else the first.
async fn marked_with(args: &DiffArgs) -> Result<Source> {
    let mut sources = Source::all(args.source.data_dir.as_deref()).await?;
    for index in if sources.len() > 1 { 0..sources.len() } else { 0..0 } {
        let listed = sources[index].list(args.pid, None).await?;
        let processes = sources[index].in_full(listed, &Rules::default()).await?;
        if processes.iter().flat_map(|process| &process.marks).any(|mark| mark.name == args.b) {
            return Ok(sources.swap_remove(index));
        }
    }
    Ok(sources.swap_remove(0))
}

/// One for each process: at its peak, or at `mark` if it has that.
async fn profiles_of(source: &mut Source, pid: Option<u32>, mark: &str) -> Result<Profiles> {
    let _progress = Progress::start("Comparing");
    let mut profiles = Vec::new();
    for process in source.list(pid, None).await? {
        let request = GetProfileRequest { process: process.selector(), mark: mark.into(), ..Default::default() };
        let profile = match source.client.get_profile(request).await {
            Err(status) if status.code() == tonic::Code::NotFound => continue,
            profile => profile?.into_inner(),
        };
        profiles.push((process, profile));
    }
    ensure!(!profiles.is_empty() || !mark.is_empty(), "nothing was recorded");
    ensure!(!profiles.is_empty(), "{mark:?} is neither a recording nor a mark; `syclscope show` lists the marks");
    Ok(profiles)
}

/// An earlier run that ended between the marks would count on one side only. Marks of different processes stay.
fn keep_those_with_both(sides: &mut [Profiles]) {
    let [a, b] = [0, 1].map(|side| HashSet::<_>::from_iter(sides[side].iter().map(|(process, _)| process.id.clone())));
    if !a.is_disjoint(&b) {
        sides
            .iter_mut()
            .for_each(|side| side.retain(|(process, _)| a.contains(&process.id) && b.contains(&process.id)));
    }
}

fn check_whole(side: &Profiles, may_be_running: bool) -> Result<()> {
    for (process, _) in side {
        let is_whole = !process.incomplete && (may_be_running || process.end() != End::Running);
        ensure!(is_whole, "the recording of process {} is incomplete", process.pid);
    }
    Ok(())
}

fn compare(sides: Vec<Profiles>, allowance: Option<Allowance>) -> Diff {
    let (mut devices, mut stacks) = (BTreeMap::<_, DevicePeaks>::new(), BTreeMap::<_, StackChange>::new());
    for (side, profiles) in sides.into_iter().enumerate() {
        for (_, profile) in profiles {
            for device in profile.devices {
                let peaks = devices.entry(device.index).or_default();
                peaks.peak_bytes[side] = peaks.peak_bytes[side].max(device.totals.unwrap_or_default().peak_bytes);
                (peaks.index, peaks.name) = (device.index, device.name);
            }
            for holder in profile.holders {
                let change = stacks.entry(without_lines(&holder.stack)).or_default();
                // Of a function's several lines, the one that holds the most in B's first process stands for all.
                if change.count[side] == 0 {
                    (change.call_site, change.stack) = (holder.call_site, holder.stack);
                }
                (change.bytes[side], change.count[side]) =
                    (change.bytes[side].saturating_add(holder.bytes), change.count[side] + holder.count);
            }
        }
    }
    for device in devices.values_mut() {
        let [before, after] = device.peak_bytes;
        device.regression = allowance.is_some_and(|allowance| match allowance {
            Allowance::Bytes(bytes) => after.saturating_sub(before) > bytes,
            Allowance::Percent(percent) => after.saturating_sub(before) as f64 * 100. > before as f64 * percent,
        });
    }
    let mut stacks: Vec<_> = stacks.into_values().filter(|change| change.bytes[0] != change.bytes[1]).collect();
    stacks.sort_by_key(|change| std::cmp::Reverse(change.bytes[0].abs_diff(change.bytes[1])));
    Diff { devices: devices.into_values().collect(), stacks }
}

/// What stays the same of a stack when a rebuild moves its lines, or is done in another directory.
fn without_lines(stack: &[Frame]) -> Vec<String> {
    let name = |frame: &Frame| {
        if frame.function.is_empty() { file_name(&frame.module).into() } else { frame.function.clone() }
    };
    stack.iter().map(name).collect()
}
