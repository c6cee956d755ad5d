//! Events and lifetimes as rows in the packed form, for streams of many millions. `docs/formats.md` gives the layout.
//!
//! A row takes about a tenth of the time of a protobuf message, and neither side allocates for it.

use crate::event::{MAX_BYTES, MAX_WORDS, Record};
use crate::packed::{self, Malformed, Packer};
use crate::v1::{Event, Lifetime, StreamEventsResponse, StreamLifetimesResponse};
use prost::Message;
use std::collections::HashMap;

/// The index of the word that has a bit for each field present. Above `SHAPE_SHIFT`, that word holds the index of the
/// event's shared part in the response's `events`.
const PRESENCE: usize = MAX_WORDS - 1;
const SHAPE_SHIFT: usize = 16;

/// A field of a message that fits in a word.
trait Field {
    fn word(&self) -> Option<u64>;
    fn from_word(word: Option<u64>) -> Self;
}

macro_rules! number_fields {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn word(&self) -> Option<u64> {
                Some(*self as u64)
            }

            fn from_word(word: Option<u64>) -> Self {
                word.unwrap_or(0) as Self
            }
        }
    )*};
}

number_fields!(u64, u32, i32);

impl Field for bool {
    fn word(&self) -> Option<u64> {
        self.then_some(0)
    }

    fn from_word(word: Option<u64>) -> Self {
        word.is_some()
    }
}

impl<T: Field> Field for Option<T> {
    fn word(&self) -> Option<u64> {
        self.as_ref()?.word()
    }

    fn from_word(word: Option<u64>) -> Self {
        word.map(|_| T::from_word(word))
    }
}

/// Names the field that each word of a message's row has.
macro_rules! row {
    ($message:ty { $($place:literal: $field:ident),* }) => {
        impl $message {
            #[inline]
            fn words(&self) -> [u64; MAX_WORDS] {
                let mut words = [0; MAX_WORDS];
                $(
                    words[$place] = self.$field.word().unwrap_or(0);
                    words[PRESENCE] |= u64::from(self.$field.word().is_some()) << $place;
                )*
                words
            }

            #[inline]
            fn set_words(&mut self, words: &[u64; MAX_WORDS]) {
                $(self.$field = Field::from_word((words[PRESENCE] >> $place & 1 != 0).then_some(words[$place]));)*
            }
        }
    };
}

row!(Event {
    0: time_micros,
    1: thread,
    2: sequence,
    3: stack_number,
    4: address,
    5: bytes,
    6: handle,
    7: memory_kind,
    8: device,
    9: context,
    10: alignment,
    11: buffer_id,
    12: object_kind,
    13: layer,
    14: duration_nanos
});

row!(Lifetime {
    0: freed_micros,
    1: since_micros,
    2: address,
    3: bytes,
    4: stack,
    5: freed_stack,
    6: thread,
    7: freed_thread,
    8: kind,
    9: device,
    10: buffer_id,
    11: is_segment
});

impl Lifetime {
    /// Appends this lifetime as a row. `use_micros` is left out.
    #[inline]
    pub fn pack(&self, rows: &mut Packer) {
        rows.push(Record { kind: 1, words: &self.words(), bytes: &[] });
    }
}

/// What events that share an entry in `events` have in common: their kind, `function`, `detail`, `result` and `pool`.
type ShapeKey = (u8, Option<String>, Option<String>, Option<u32>, Option<u64>);

/// The events of one process, for one response.
#[derive(Default)]
pub struct EventRows {
    rows: Packer,
    /// The parts of events that do not fit in a row, such as texts. Many rows can share one entry.
    shapes: Vec<Event>,
    shape_bytes: usize,
    /// Places in `shapes`: by kind for the many events that have only numbers, and by their key for the others.
    plain_shapes: Vec<Option<usize>>,
    other_shapes: HashMap<ShapeKey, usize>,
    work: Vec<u8>,
}

impl EventRows {
    /// Appends `event` as a row, and may move its texts out. `kind` is a number below 128 that stands for `kind_name`.
    #[inline]
    pub fn push(&mut self, kind: u8, kind_name: &str, event: &mut Event) {
        self.work.clear();
        if let Some(work) = event.work.take_if(|work| (1..=MAX_BYTES).contains(&work.encoded_len())) {
            work.encode_raw(&mut self.work);
        }
        let is_plain = matches!(
            event,
            Event { function: None, detail: None, result: None, pool: None, buffer: None, work: None, .. }
        );
        let known = self.plain_shapes.get(usize::from(kind)).copied().flatten().filter(|_| is_plain);
        let shape = known.unwrap_or_else(|| self.shape_of(kind, kind_name, event, is_plain));
        let mut words = event.words();
        words[PRESENCE] |= (shape as u64) << SHAPE_SHIFT;
        self.rows.push(Record { kind, words: &words, bytes: &self.work });
    }

    #[inline(never)]
    fn shape_of(&mut self, kind: u8, kind_name: &str, event: &mut Event, is_plain: bool) -> usize {
        let key = (kind, event.function.take(), event.detail.take(), event.result, event.pool);
        let can_be_shared = event.buffer.is_none() && event.work.is_none();
        if let Some(&known) = self.other_shapes.get(&key).filter(|_| can_be_shared) {
            return known;
        }
        let (place, (_, function, detail, result, pool)) = (self.shapes.len(), key.clone());
        let (error, buffer, work) = (event.error.take(), event.buffer.take(), event.work.take());
        let texts = Event { kind: kind_name.into(), function, detail, error, ..Event::default() };
        let shape = Event { pid: event.pid, result, pool, buffer, work, ..texts };
        self.shape_bytes += shape.encoded_len();
        self.shapes.push(shape);
        if is_plain {
            self.plain_shapes.resize(self.plain_shapes.len().max(usize::from(kind) + 1), None);
            self.plain_shapes[usize::from(kind)] = Some(place);
        } else if can_be_shared {
            self.other_shapes.insert(key, place);
        }
        place
    }

    /// Roughly how many bytes the events add to a response.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.rows.packed().len() + self.shape_bytes
    }

    pub fn finish(self, response: &mut StreamEventsResponse) {
        (response.events, response.packed) = (self.shapes, self.rows.finish());
    }
}

/// Hands each record to `visit`, up to its first error.
#[inline]
fn try_unpack<E: From<Malformed>>(packed: &[u8], mut visit: impl FnMut(Record) -> Result<(), E>) -> Result<(), E> {
    let mut error = None;
    packed::unpack(packed, |record| {
        if error.is_none() {
            error = visit(record).err();
        }
    })?;
    error.map_or(Ok(()), Err)
}

impl StreamEventsResponse {
    /// Calls `visit` with each event, packed or not. Unpacking overwrites `events`, so do not read them afterwards.
    #[inline]
    pub fn for_each<E: From<Malformed>>(&mut self, mut visit: impl FnMut(&Event) -> Result<(), E>) -> Result<(), E> {
        if self.packed.is_empty() {
            return self.events.iter().try_for_each(visit);
        }
        // One `Work` is reused for all events, so that its lists are allocated once.
        let mut spare_work = None;
        try_unpack(&self.packed, |Record { words, bytes, .. }| {
            let event = self.events.get_mut((words[PRESENCE] >> SHAPE_SHIFT) as usize).ok_or(Malformed)?;
            event.set_words(words);
            if !bytes.is_empty() {
                let work = event.work.insert(spare_work.take().unwrap_or_default());
                work.clear();
                work.merge(bytes).map_err(|_| Malformed)?;
            }
            visit(event)?;
            if !bytes.is_empty() {
                spare_work = event.work.take();
            }
            Ok(())
        })
    }
}

impl StreamLifetimesResponse {
    /// Calls `visit` with each lifetime, packed or not.
    #[inline]
    pub fn for_each<E: From<Malformed>>(&self, mut visit: impl FnMut(&Lifetime) -> Result<(), E>) -> Result<(), E> {
        self.lifetimes.iter().try_for_each(&mut visit)?;
        let mut lifetime = Lifetime::default();
        try_unpack(&self.packed, |record| {
            lifetime.set_words(record.words);
            visit(&lifetime)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Buffer, Work};

    /// Sets every field, so that a new one does not compile until it is here, and fails until it is packed.
    fn full_event(number: u64) -> Event {
        let (small, text) = (number as u32, Some(format!("text {}", number % 2)));
        Event {
            pid: 7,
            sequence: number,
            time_micros: number + 1,
            thread: small + 2,
            kind: "full".into(),
            address: Some(u64::MAX - number),
            bytes: Some(0),
            memory_kind: Some(2),
            device: Some(small),
            context: Some(number + 3),
            alignment: Some(number + 4),
            handle: Some(number + 5),
            buffer_id: Some(number + 6),
            buffer: (number == 3).then(|| Buffer { id: 1, ..Buffer::default() }),
            result: Some(small % 2),
            detail: text.clone(),
            stack: Vec::new(),
            error: text.clone(),
            object_kind: Some(3),
            layer: Some(1),
            function: text,
            duration_nanos: Some(number + 7),
            pool: Some(8),
            stack_number: Some(small),
            // None, an empty one, small ones, and some that are too large for a row.
            work: (number > 0)
                .then(|| Work { addresses: vec![u64::MAX; (number as usize - 1) * 900], ..Work::default() }.into()),
        }
    }

    #[test]
    fn events_come_back_whole() {
        let plain = |sequence| Event { pid: 7, sequence, kind: "plain".into(), ..Event::default() };
        let events = Vec::from_iter((0..8).chain(0..8).flat_map(|number| [full_event(number), plain(number)]));
        let (mut rows, mut response, mut read) = (EventRows::default(), StreamEventsResponse::default(), Vec::new());
        events.iter().for_each(|event| rows.push(event.kind.len() as u8, &event.kind, &mut event.clone()));
        rows.finish(&mut response);
        assert!(response.events.len() < events.len() / 2);
        let keep = |event: &Event| {
            read.push(event.clone());
            Ok::<_, Malformed>(())
        };
        response.for_each(keep).unwrap();
        assert_eq!(read, events);
        response.events.clear();
        assert_eq!(response.for_each(|_| Ok(())), Err(Malformed));
    }
}
