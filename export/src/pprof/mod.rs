//! A heap profile, with a sample for each stack of each process.

mod wire;

use crate::query::Query;
use crate::signed;
use anyhow::Result;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use std::io::Write;
use syclscope_proto::v1::{Frame, GetProfileResponse, Measure, Process};
use syclscope_wording::{frames, holders};
use wire::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};

/// Each gives two sample types: `_objects` and `_space`. The first four are those of Go's heap profiles.
const MEASURES: [(&str, Measure); 3] =
    [("alloc", Measure::Allocated), ("inuse", Measure::Now), ("peak", Measure::Unspecified)];
const MAPPING: u64 = 1;

pub async fn write(query: &mut Query<'_>, processes: &[Process], out: impl Write) -> Result<()> {
    let mut tables = Tables::default();
    // The format wants the empty text first.
    tables.text("");
    let mut gzip = GzEncoder::new(out, flate2::Compression::default());
    for process in processes {
        let mut by_stack = IndexMap::<(Box<[u32]>, [i64; 2]), [[u64; 2]; MEASURES.len()]>::new();
        for (column, (_, measure)) in MEASURES.into_iter().enumerate() {
            let GetProfileResponse { tree, amounts, .. } = query.profile(process, measure).await?;
            let tree = tree.unwrap_or_default();
            let locations =
                Vec::from_iter(tree.frames.iter().map(|frame| frame.is_code().then(|| tables.location(frame))));
            for amount in amounts {
                // Names and scopes become labels. As frames, they would get the bytes that belong to source lines.
                let (name, scopes) = tree.name_and_scopes(amount.stack);
                let names = [name, &holders::scope(&scopes)].map(|text| tables.text(text));
                let mut stack = Vec::from_iter(tree.frame_numbers(amount.stack).filter_map(|frame| locations[frame]));
                // pprof's views leave out a sample that has no location.
                stack.extend(stack.is_empty().then(|| tables.location(&Frame::default())));
                let [count, bytes] = &mut by_stack.entry((stack.into(), names)).or_default()[column];
                (*count, *bytes) = (*count + amount.count, bytes.saturating_add(amount.bytes));
            }
        }
        let label = tables.labels(process);
        // Protobuf messages that follow each other read as one, so each sample can go out by itself.
        for ((stack, names), values) in by_stack {
            let names = ["name", "scope"].into_iter().zip(names).filter(|&(_, text)| text != 0);
            let names = names.map(|(key, str)| Label { key: tables.text(key), str });
            let (location_id, value) =
                (stack.iter().map(|&id| id.into()).collect(), values.into_iter().flatten().map(signed).collect());
            let sample = vec![Sample { location_id, value, label: label.iter().cloned().chain(names).collect() }];
            gzip.write_all(&Profile { sample, ..Profile::default() }.encode_to_vec())?;
        }
    }
    gzip.write_all(&tables.into_profile(processes.first()).encode_to_vec())?;
    gzip.finish()?;
    Ok(())
}

/// What samples refer to. An id is one more than the place in its table.
#[derive(Default)]
struct Tables {
    texts: IndexSet<String>,
    /// The string ids of each function's name and file.
    functions: IndexSet<(i64, i64)>,
    locations: IndexSet<Line>,
}

impl Tables {
    fn text(&mut self, text: &str) -> i64 {
        self.texts.insert_full(text.into()).0 as i64
    }

    fn location(&mut self, frame: &Frame) -> u32 {
        let function = (self.text(&frames::function(frame)), self.text(&frame.file));
        let function_id = self.functions.insert_full(function).0 as u64 + 1;
        self.locations.insert_full(Line { function_id, line: frame.line.into() }).0 as u32 + 1
    }

    /// The labels of a process's samples. All are strings, since pprof treats a numeric label of 0 as absent.
    fn labels(&mut self, process: &Process) -> Vec<Label> {
        let job = process.job.clone().unwrap_or_default();
        let labels = [
            ("process_id", process.id.clone()),
            ("pid", process.pid.to_string()),
            ("executable", process.executable.clone()),
            ("host", process.host.clone()),
            ("job", job.id),
            ("rank", job.rank.map(|rank| rank.to_string()).unwrap_or_default()),
        ];
        let known = labels.iter().filter(|(_, value)| !value.is_empty());
        known.map(|(key, value)| Label { key: self.text(key), str: self.text(value) }).collect()
    }

    fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType { r#type: self.text(name), unit: self.text(unit) }
    }

    fn into_profile(mut self, first: Option<&Process>) -> Profile {
        let types = MEASURES.iter().flat_map(|(name, _)| [(name, "objects", "count"), (name, "space", "bytes")]);
        Profile {
            sample: Vec::new(),
            sample_type: types.map(|(name, what, unit)| self.value_type(&format!("{name}_{what}"), unit)).collect(),
            default_sample_type: self.text("inuse_space"),
            period_type: Some(self.value_type("space", "bytes")),
            period: 1,
            time_nanos: signed(first.map_or(0, |process| process.start_unix_micros).saturating_mul(1000)),
            // The mapping says that the profile is already symbolised, so that pprof looks for no binary.
            mapping: vec![Mapping {
                id: MAPPING,
                filename: self.text(first.map_or("", |process| &process.executable)),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
            }],
            location: (1..)
                .zip(self.locations)
                .map(|(id, line)| Location { id, mapping_id: MAPPING, line: vec![line] })
                .collect(),
            function: (1..).zip(self.functions).map(|(id, (name, filename))| Function { id, name, filename }).collect(),
            string_table: self.texts.into_iter().collect(),
        }
    }
}
