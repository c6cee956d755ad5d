//! Compiles the `.proto` files with protox, so that no system `protoc` is needed.

use prost::Message;
use std::{env, error::Error, fs, path::PathBuf};

/// How the fields of Query's messages look in the CLI's JSON, where they differ from plain serde.
const JSON: &[(&str, &[&str])] = &[
    // `syclscope events` adds the stack itself, so that it can format one stack once for many events.
    ("skip", &["Event.stack", "Event.stack_number"]),
    (r#"serialize_with = "crate::names::name::<FrameKind, _>""#, &["Frame.kind"]),
    // Most frames are plain code, and have neither field set.
    (r#"skip_serializing_if = "crate::names::is_unset""#, &["Frame.kind", "Frame.series"]),
    (r#"skip_serializing_if = "Option::is_none""#, &["Holder.pinned_idle_bytes"]),
    ("flatten", &["Process.held", "Process.totals", "Device.totals", "MemoryTotals.totals"]),
    (r#"serialize_with = "crate::names::name::<End, _>""#, &["Process.end"]),
    (
        r#"serialize_with = "crate::names::name::<FindingKind, _>""#,
        &["Finding.kind", "OmittedFindings.kind", "Suppression.kind"],
    ),
    (r#"serialize_with = "crate::names::name::<ObjectKind, _>""#, &["object_kind"]),
    (r#"serialize_with = "crate::names::name::<WorkKind, _>""#, &["Submission.kind"]),
    (r#"serialize_with = "crate::names::name::<Layer, _>""#, &["layer"]),
    (r#"serialize_with = "crate::names::name::<LossClass, _>""#, &["Loss.class"]),
    (r#"serialize_with = "crate::names::name::<LossCause, _>""#, &["Loss.cause"]),
    (r#"serialize_with = "crate::names::name::<AdviceKind, _>""#, &["Advice.kind"]),
    (r#"serialize_with = "crate::names::name::<crate::v1::AdviceObstacle, _>""#, &["obstacle"]),
    (r#"serialize_with = "crate::names::name::<Certainty, _>""#, &["Advice.certainty"]),
    (r#"serialize_with = "crate::names::names::<Doubt, _>""#, &["Advice.doubts"]),
    (r#"serialize_with = "crate::names::name::<Direction, _>""#, &["TransferSite.direction"]),
    (r#"serialize_with = "crate::names::name::<Hook, _>""#, &["Process.level_zero_hook"]),
    (
        r#"serialize_with = "crate::names::name::<MemoryKind, _>""#,
        &["MemoryTotals.kind", "Allocation.kind", "Slab.kind", "Lifetime.kind", "Holder.kind", "memory_kind"],
    ),
    (
        r#"serialize_with = "crate::names::hex""#,
        &["address", "context", "handle", "host_pointer", "pool", "base", "offset", "Work.queue", "Work.signal"],
    ),
    (
        r#"serialize_with = "crate::names::hex_list""#,
        &["Work.waits_for", "Work.pointers", "Work.accessors", "Work.addresses"],
    ),
];

/// The messages that a ledger contains. They need `Deserialize`, so that checkpoints can be read back.
const IN_CHECKPOINTS: [&str; 11] = [
    "Frame",
    "KernelScratch",
    "Misuse",
    "ObjectCounts",
    "Pool",
    "Slab",
    "TensorCache",
    "TensorFailure",
    "Totals",
    "Transfers",
    "GetTimelineResponse.Point",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=syclscope");
    let descriptors = protox::compile(["syclscope/v1/ingest.proto", "syclscope/v1/query.proto"], ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::SliceCodec")
        .btree_map(".")
        .boxed("Event.work")
        .message_attribute(".", "#[derive(serde::Serialize)]")
        .enum_attribute(".", "#[derive(serde::Serialize)]");
    for name in IN_CHECKPOINTS {
        builder = builder
            .message_attribute(format!(".syclscope.v1.{name}"), "#[derive(serde::Deserialize)] #[serde(default)]");
    }
    for name in ["End", "FindingKind", "Hook", "Layer", "MemoryKind", "ObjectKind", "WorkKind"] {
        builder = builder.enum_attribute(format!(".syclscope.v1.{name}"), "#[derive(serde::Deserialize)]");
    }
    for (attribute, fields) in JSON {
        for field in *fields {
            builder = builder.field_attribute(field, format!("#[serde({attribute})]"));
        }
    }
    // Each kind of event or finding uses few of the optional fields, so leave the absent ones out of the JSON.
    let messages = descriptors.file.iter().flat_map(|file| &file.message_type);
    for message in messages.filter(|message| ["Event", "Finding"].contains(&message.name())) {
        for field in message.field.iter().filter(|field| field.proto3_optional()) {
            let path = format!("{}.{}", message.name(), field.name());
            builder = builder.field_attribute(path, r#"#[serde(skip_serializing_if = "Option::is_none")]"#);
        }
    }
    builder.compile_fds(descriptors)?;
    Ok(())
}
