//! What the lines that move memory are called.

use crate::{counted, holders};
use syclscope_proto::v1::{Direction, TransferSite};

pub fn direction(direction: Direction) -> &'static str {
    match direction {
        Direction::ToDevice => "to device",
        Direction::FromDevice => "from device",
        Direction::OnDevice => "on device",
        Direction::OnHost => "on host",
        Direction::Fill | Direction::Unspecified => "fill",
    }
}

pub fn give_name(site: &mut TransferSite) {
    let own = || holders::name(site.call_site.as_ref(), site.part.as_ref());
    site.name = site.others.map_or_else(own, |count| counted(count, "other line"));
}
