//! Numbers for outputs of many millions of lines, where `fmt` would take most of the time.

/// With `padding` before it, up to `width`.
#[inline(always)]
pub fn put_decimal(out: &mut Vec<u8>, number: u64, width: usize, padding: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    (digits.len()..width).for_each(|_| out.push(padding));
    out.extend_from_slice(digits);
}

/// As `{:#x}` writes it.
#[inline(always)]
pub fn put_hex(out: &mut Vec<u8>, number: u64) {
    let length = (number | 1).ilog2() as usize / 4 + 1;
    let (leading, end) = (number << (64 - 4 * length), out.len() + 2 + length);
    // A copy of a fixed size needs no call.
    let digit = |place| b"0123456789abcdef"[(leading >> (60 - 4 * place) & 15) as usize];
    out.extend_from_slice(b"0x");
    out.extend_from_slice(&std::array::from_fn::<_, 16, _>(digit));
    out.truncate(end);
}

#[test]
fn they_write_what_fmt_would() {
    for number in (0..64).map(|shift| 0xfedc_ba98_7654_3210 >> shift).chain([0]) {
        let mut out = Vec::new();
        put_hex(&mut out, number);
        put_decimal(&mut out, number, 6, b' ');
        assert_eq!(out, format!("{number:#x}{number:6}").as_bytes());
    }
}
