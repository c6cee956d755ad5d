//! Writes Python's pickle format as it goes, with only the opcodes that the viewer's own reader has.
//!
//! No pickle crate can refer back to a repeated value. Without that, each entry would carry its whole stack.

use foldhash::HashMap;
use std::io::{Result, Write};

const PROTOCOL_4: [u8; 2] = [0x80, 4];
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const EMPTY_DICT: u8 = b'}';
const SETITEMS: u8 = b'u';
const EMPTY_LIST: u8 = b']';
const APPEND: u8 = b'a';
const TUPLE2: u8 = 0x86;
const NEWTRUE: u8 = 0x88;
const NEWFALSE: u8 = 0x89;
const BININT1: u8 = b'K';
const LONG1: u8 = 0x8a;
const BINUNICODE: u8 = b'X';
const MEMOIZE: u8 = 0x94;
const BINGET: u8 = b'h';
const LONG_BINGET: u8 = b'j';

/// A value that has been written, and can be referred to.
#[derive(Clone, Copy)]
pub struct Memo(u32);

pub struct Pickle<W> {
    out: W,
    memos: u32,
    words: HashMap<&'static str, Memo>,
}

impl<W: Write> Pickle<W> {
    pub fn start(mut out: W) -> Result<Self> {
        out.write_all(&PROTOCOL_4)?;
        Ok(Self { out, memos: 0, words: HashMap::default() })
    }

    pub fn finish(mut self) -> Result<()> {
        self.put(&[STOP]).map(drop)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<&mut Self> {
        self.out.write_all(bytes).map(|()| self)
    }

    /// Starts a dict. Write keys and values alternately, and then call [`Self::end_dict`].
    pub fn begin_dict(&mut self) -> Result<&mut Self> {
        self.put(&[EMPTY_DICT, MARK])
    }

    pub fn end_dict(&mut self) -> Result<&mut Self> {
        self.put(&[SETITEMS])
    }

    pub fn empty_list(&mut self) -> Result<&mut Self> {
        self.put(&[EMPTY_LIST])
    }

    /// Moves the latest value into the list before it.
    pub fn append(&mut self) -> Result<&mut Self> {
        self.put(&[APPEND])
    }

    /// Makes a tuple of the two latest values.
    pub fn pair(&mut self) -> Result<&mut Self> {
        self.put(&[TUPLE2])
    }

    pub fn truth(&mut self, value: bool) -> Result<&mut Self> {
        self.put(&[if value { NEWTRUE } else { NEWFALSE }])
    }

    /// The viewer takes no number of more than 8 bytes.
    pub fn number(&mut self, number: u64) -> Result<&mut Self> {
        if let Ok(small) = u8::try_from(number) {
            return self.put(&[BININT1, small]);
        }
        let number = crate::signed(number);
        // The length in bytes, with room for a sign bit.
        let length = (number.ilog2() + 1) / 8 + 1;
        self.put(&[LONG1, length as u8])?.put(&number.to_le_bytes()[..length as usize])
    }

    pub fn text(&mut self, text: &str) -> Result<&mut Self> {
        self.put(&[BINUNICODE])?.put(&(text.len() as u32).to_le_bytes())?.put(text.as_bytes())
    }

    /// Writes a string that repeats often. It is stored once, and referred to afterwards.
    pub fn word(&mut self, word: &'static str) -> Result<&mut Self> {
        if let Some(&memo) = self.words.get(word) {
            return self.recall(memo);
        }
        let memo = self.text(word)?.remember()?;
        self.words.insert(word, memo);
        Ok(self)
    }

    /// Writes keys and their numbers into the open dict.
    pub fn numbers(&mut self, fields: &[(&'static str, u64)]) -> Result<&mut Self> {
        fields.iter().try_fold(self, |pickle, &(key, value)| pickle.word(key)?.number(value))
    }

    /// Memoizes the latest value, so that [`Self::recall`] can refer to it.
    pub fn remember(&mut self) -> Result<Memo> {
        self.put(&[MEMOIZE])?.memos += 1;
        Ok(Memo(self.memos - 1))
    }

    pub fn recall(&mut self, Memo(number): Memo) -> Result<&mut Self> {
        match u8::try_from(number) {
            Ok(small) => self.put(&[BINGET, small]),
            Err(_) => self.put(&[LONG_BINGET])?.put(&number.to_le_bytes()),
        }
    }
}
