//! Hears when a command should stop.

use std::io;
use std::task::Poll;
use tokio::signal::unix::{SignalKind, signal};

/// From now on these signals do not end the process, so that it can clean up. Gives the exit status for the first.
pub fn stopped_by(kinds: &[SignalKind]) -> io::Result<impl Future<Output = u8> + use<>> {
    let mut signals: Vec<_> = kinds.iter().map(|&kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>()?;
    Ok(std::future::poll_fn(move |context| {
        let heard = signals.iter_mut().find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
        heard.map_or(Poll::Pending, |kind| Poll::Ready(128 + kind.as_raw_value() as u8))
    }))
}
