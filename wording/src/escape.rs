//! Keeps a program's names from moving a terminal's cursor, starting a line, or reordering the text around them.

use std::borrow::Cow;
use std::fmt::Write;

fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, is_wanted: impl Fn(char) -> bool, spell: impl Fn(&mut String, char)) -> Cow<'_, str> {
    if !text.contains(&is_wanted) {
        return text.into();
    }
    let mut safe = String::new();
    text.chars().for_each(|c| if is_wanted(c) { spell(&mut safe, c) } else { safe.push(c) });
    safe.into()
}

/// With `\n` and `\u{1b}` spelt out.
#[inline]
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    replace(text, is_active, |safe, c| safe.extend(c.escape_default()))
}

/// The same JSON, with escapes also for what JSON itself allows in a string: DEL, the C1 controls and the like.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    // A search that does not stop early takes many bytes at a time.
    if json.bytes().fold(0, u8::max) < 0x7f {
        return json.into();
    }
    replace(json, |c| c > ' ' && is_active(c), |safe, c| _ = write!(safe, "\\u{:04x}", u32::from(c)))
}

#[test]
fn only_what_is_active_is_spelt_out() {
    assert_eq!(printable("größe<\\'>\x1b[2J\n\u{9b}\u{202e}"), r"größe<\'>\u{1b}[2J\n\u{9b}\u{202e}");
    assert_eq!(printable_json("[\n\"ö\x7f\u{9b}\u{202e}\"]"), "[\n\"ö\\u007f\\u009b\\u202e\"]");
}
