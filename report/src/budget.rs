//! Keeps a page under 5 MB whatever was recorded, by cutting its lists until it fits.

/// With ECharts' 1.03 MB, and 0.1 MB of our own scripts and styles, these make 4.8 MB.
pub const MARKUP_BYTES: usize = 1_200_000;
/// Of the markup. The largest picture of segments has room in it.
pub const SEGMENTS_BYTES: usize = 500_000;
pub const DATA_BYTES: usize = 2_500_000;

/// How often the lists have been halved.
#[derive(Clone, Copy)]
pub struct Share(u32);

impl Share {
    /// What is left of a limit.
    pub fn of(self, limit: usize) -> usize {
        limit >> self.0
    }

    /// The first items that are within what is left of `limit`, and how many others there are.
    pub fn cut<T>(self, items: &[T], limit: usize) -> (&[T], usize) {
        let kept = items.len().min(self.of(limit));
        (&items[..kept], items.len() - kept)
    }
}

/// The fullest text that has at most `bytes`. At the last try, no limit has anything left.
pub fn fit(bytes: usize, make: impl Fn(Share) -> String) -> String {
    const LAST: u32 = 16;
    (0..LAST)
        .map(|halvings| make(Share(halvings)))
        .find(|text| text.len() <= bytes)
        .unwrap_or_else(|| make(Share(LAST)))
}
