//! Writes a trace, a packet at a time. Perfetto sorts events by time, so they may come in any order.

use super::wire::*;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, uint64};
use std::io::{self, Write};

const SEQUENCE: u32 = 1;

/// The name of an event's argument. Its number is its id in the trace.
#[derive(Clone, Copy)]
pub enum Key {
    Bytes = 1,
    Address,
    Kind,
    Device,
    Thread,
    Stack,
    FreedBy,
}

const KEY_NAMES: [&str; 7] = ["bytes", "address", "kind", "device", "thread", "stack", "freed_by"];

/// The id of a text that is written once: an event's name, or an argument's value.
#[derive(Clone, Copy)]
pub struct Text(pub u64);

impl Key {
    pub fn number(self, number: impl Into<u64>) -> DebugAnnotation {
        DebugAnnotation { name_iid: self as u64, uint_value: Some(number.into()), ..Default::default() }
    }

    pub fn pointer(self, address: u64) -> DebugAnnotation {
        DebugAnnotation { name_iid: self as u64, pointer_value: Some(address), ..Default::default() }
    }

    pub fn text(self, text: Text) -> DebugAnnotation {
        DebugAnnotation { name_iid: self as u64, string_value_iid: text.0, ..Default::default() }
    }
}

pub struct Trace<W> {
    out: W,
    encoded: Vec<u8>,
    /// The fields that every event's packet has.
    packet_of_event: Vec<u8>,
    /// The last id handed out. Tracks and texts share one counter.
    last_id: u64,
    /// Where the present process starts, from the start of the trace.
    pub origin_micros: u64,
}

impl<W: Write> Trace<W> {
    pub fn start(out: W) -> io::Result<Self> {
        let packet = TracePacket { sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE, ..Default::default() };
        let packet_of_event = TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet }.encode_to_vec();
        let mut trace = Self { out, encoded: Vec::new(), packet_of_event, last_id: 0, origin_micros: 0 };
        let debug_annotation_names =
            (1..).zip(KEY_NAMES).map(|(iid, name)| Interned { iid, text: name.into() }).collect();
        trace.define(InternedData { debug_annotation_names, ..Default::default() }, SEQ_INCREMENTAL_STATE_CLEARED)?;
        Ok(trace)
    }

    pub fn event_name(&mut self, text: String) -> io::Result<Text> {
        let iid = self.new_id();
        let event_names = vec![Interned { iid, text }];
        self.define(InternedData { event_names, ..Default::default() }, SEQ_NEEDS_INCREMENTAL_STATE)?;
        Ok(Text(iid))
    }

    pub fn value(&mut self, text: String) -> io::Result<Text> {
        let iid = self.new_id();
        let debug_annotation_string_values = vec![Interned { iid, text }];
        self.define(
            InternedData { debug_annotation_string_values, ..Default::default() },
            SEQ_NEEDS_INCREMENTAL_STATE,
        )?;
        Ok(Text(iid))
    }

    pub fn process_track(&mut self, pid: u32, process_name: String) -> io::Result<u64> {
        let process = Some(ProcessDescriptor { pid: pid as i32, process_name });
        self.describe(TrackDescriptor { process, ..Default::default() })
    }

    /// Perfetto shows the tracks that have one parent and one name as one.
    pub fn track(&mut self, parent_uuid: u64, name: &str) -> io::Result<u64> {
        self.describe(TrackDescriptor { parent_uuid, name: name.into(), ..Default::default() })
    }

    pub fn bytes_track(&mut self, parent_uuid: u64, name: &str) -> io::Result<u64> {
        let counter = Some(CounterDescriptor { unit: UNIT_SIZE_BYTES });
        self.describe(TrackDescriptor { parent_uuid, name: name.into(), counter, ..Default::default() })
    }

    /// `micros` counts from the start of the present process.
    pub fn event(&mut self, micros: u64, track_uuid: u64, kind: EventType, event: TrackEvent) -> io::Result<()> {
        self.encoded_event(micros, track_uuid, kind, [], &event.encode_to_vec())
    }

    /// Like [`Self::event`], with the event's own `annotations` and the pre-encoded [`TrackEvent`] fields in `shared`.
    #[inline(always)]
    pub fn encoded_event<const N: usize>(
        &mut self,
        micros: u64,
        track_uuid: u64,
        kind: EventType,
        annotations: [DebugAnnotation; N],
        shared: &[u8],
    ) -> io::Result<()> {
        let nanos = self.origin_micros.saturating_add(micros).saturating_mul(1000);
        self.encoded.clear();
        nest(&mut self.encoded, PACKET_TAG, |packet| {
            uint64::encode(PACKET_TIMESTAMP_TAG, &nanos, packet);
            packet.extend_from_slice(&self.packet_of_event);
            nest(packet, PACKET_EVENT_TAG, |event| {
                for annotation in &annotations {
                    nest(event, EVENT_ANNOTATION_TAG, |out| annotation.encode_raw(out));
                }
                event.extend_from_slice(shared);
                uint64::encode(EVENT_TYPE_TAG, &(kind as u64), event);
                uint64::encode(EVENT_TRACK_TAG, &track_uuid, event);
            });
        });
        self.out.write_all(&self.encoded)
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn define(&mut self, texts: InternedData, sequence_flags: u32) -> io::Result<()> {
        self.write(TracePacket { interned_data: Some(texts), sequence_flags, ..Default::default() })
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        let uuid = self.new_id();
        self.write(TracePacket { track_descriptor: Some(TrackDescriptor { uuid, ..track }), ..Default::default() })?;
        Ok(uuid)
    }

    fn write(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.trusted_packet_sequence_id = SEQUENCE;
        self.encoded.clear();
        prost::encoding::message::encode(PACKET_TAG, &packet, &mut self.encoded);
        self.out.write_all(&self.encoded)
    }
}

/// Writes a message as a field. Its length is filled in afterwards, which saves working it out first.
#[inline(always)]
fn nest(out: &mut Vec<u8>, tag: u32, fields: impl FnOnce(&mut Vec<u8>)) {
    encode_key(tag, WireType::LengthDelimited, out);
    out.push(0);
    let start = out.len();
    fields(out);
    match out.len() - start {
        short @ ..0x80 => out[start - 1] = short as u8,
        long => {
            let mut length = Vec::new();
            encode_varint(long as u64, &mut length);
            out.splice(start - 1..start, length);
        }
    }
}
