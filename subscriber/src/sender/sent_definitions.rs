//! Keeps every definition that was sent, for a collector that lacks the start of the stream.
//!
//! The copies take up the program's memory, and most of them are stacks. So each stack keeps only the frames that
//! differ from the previous stack, in their short form.

use syclscope_journal::{BATCH_BYTES, short_stack};
use syclscope_proto::event::{Fact, MAX_WORDS, Record, Stack};
use syclscope_proto::packed::{self, Packer};

const FRAME_BYTES: usize = size_of::<u64>();
/// A kept stack has two more fields than a [`Stack`]: how many bytes it shares with the previous stack, at its inner
/// and at its outer end.
const INNER: usize = MAX_WORDS - 2;
const OUTER: usize = MAX_WORDS - 1;

#[derive(Default)]
pub struct SentDefinitions {
    full: Vec<Box<[u8]>>,
    open: Packer,
    /// The size that `open` would have if its stacks were not shortened.
    open_bytes: usize,
    last_stack: Vec<u8>,
}

impl SentDefinitions {
    pub fn push(&mut self, record: Record) {
        if self.open_bytes >= BATCH_BYTES {
            self.full.push(std::mem::take(&mut self.open).finish().into());
            self.open_bytes = 0;
            self.last_stack.clear();
        }
        self.open_bytes += size_of_val(record.words) + record.bytes.len();
        if record.kind != Stack::KIND {
            return self.open.push(record);
        }
        let (frames, last) = (record.bytes.as_chunks::<FRAME_BYTES>().0, self.last_stack.as_chunks::<FRAME_BYTES>().0);
        let inner = frames.iter().zip(last).take_while(|(new, old)| new == old).count();
        let outer = frames[inner..].iter().rev().zip(last.iter().rev()).take_while(|(new, old)| new == old).count();
        let own = short_stack::shorten(frames[inner..frames.len() - outer].iter().copied().map(u64::from_le_bytes));
        let mut words = *record.words;
        (words[INNER], words[OUTER]) = ((inner * FRAME_BYTES) as u64, (outer * FRAME_BYTES) as u64);
        self.open.push(Record { kind: Stack::KIND, words: &words, bytes: &own });
        record.bytes.clone_into(&mut self.last_stack);
    }

    /// All the definitions in packed form, in pieces that each fit one request.
    pub fn pieces(&self) -> impl Iterator<Item = Vec<u8>> {
        let kept = self.full.iter().map(|piece| &piece[..]).chain([self.open.packed()]);
        kept.filter(|piece| !piece.is_empty()).map(restore)
    }
}

fn restore(piece: &[u8]) -> Vec<u8> {
    let (mut packer, mut last) = (Packer::default(), Vec::new());
    // Unpacking cannot fail, since `push` packed these bytes.
    let _ = packed::unpack(piece, |record| {
        if record.kind != Stack::KIND {
            return packer.push(record);
        }
        let mut words = *record.words;
        let [inner, outer] = [INNER, OUTER].map(|end| std::mem::take(&mut words[end]) as usize);
        let mut frames = last[..inner].to_vec();
        short_stack::expand(record.bytes, &mut frames);
        frames.extend_from_slice(&last[last.len() - outer..]);
        packer.push(Record { kind: Stack::KIND, words: &words, bytes: &frames });
        last = frames;
    });
    packer.finish()
}

#[test]
fn definitions_come_back_whole_from_a_fraction_of_their_size() {
    use syclscope_proto::event::Text;
    let (mut kept, mut given) = (SentDefinitions::default(), Vec::new());
    for id in 0..10_000u64 {
        let path = (0..20 - id / 100 % 3).map(|level| 2 << 48 | (5000 + 30 * (id >> level & 1)));
        let frames = [1 << 48 | 77].into_iter().chain(path).chain([3 << 48]).filter(|_| id % 1000 != 7);
        given.push((Stack::KIND, Stack { id }.words(id, 1), frames.flat_map(u64::to_le_bytes).collect::<Vec<_>>()));
        given.extend((id % 500 == 0).then(|| (Text::KIND, Text { id }.words(id, 1), b"name".to_vec())));
    }
    given.iter().for_each(|(kind, words, bytes)| kept.push(Record { kind: *kind, words, bytes }));
    let mut restored = Vec::new();
    for piece in kept.pieces() {
        assert!(piece.len() < BATCH_BYTES);
        packed::unpack(&piece, |record| restored.push((record.kind, *record.words, record.bytes.to_vec()))).unwrap();
    }
    assert!(restored == given && kept.full.len() > 1);
    assert!(kept.full.iter().map(|piece| piece.len()).sum::<usize>() < 24 * given.len());
}
