//! How much of each card and tile the recorded processes account for. The rest is used by others.

use foldhash::HashMap;
use syclscope_host_probes::DriverCharge;
use syclscope_ledger::objects::Gpu;

/// Bytes on one tile, or with `None` on a card as a whole.
type Share = (Option<u32>, u64);

#[derive(Default)]
pub struct Explained {
    by_card: HashMap<Card, Vec<Share>>,
}

/// Identifies a card in the same way for all its tiles and in every process. The PCI address is preferred, because root
/// may see a different UUID than a user.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Card {
    Pci(u64),
    /// The UUID without its last byte, which identifies the tile.
    Uuid(u128),
}

impl Card {
    pub fn of(gpu: &Gpu) -> Self {
        match gpu.description.pci {
            0 => Self::Uuid(u128::from_be_bytes(gpu.uuid) >> 8),
            pci => Self::Pci(pci),
        }
    }
}

impl Explained {
    /// Adds one process's part of a card: what the kernel driver charges to it, or else what it has reserved.
    pub fn add(&mut self, card: Card, reserved: &[Share], charge: Option<&DriverCharge>) {
        let shares = self.by_card.entry(card).or_default();
        let all_reserved: u128 = reserved.iter().map(|&(_, bytes)| u128::from(bytes)).sum();
        match charge {
            None => shares.extend(reserved),
            Some(charge) if !charge.tile_bytes.is_empty() => {
                shares.extend(charge.tile_bytes.iter().map(|(&tile, &bytes)| (Some(tile), bytes)));
            }
            Some(charge) if all_reserved == 0 => shares.push((None, charge.device_bytes)),
            // The driver gives one figure for the card, so split it over the tiles in proportion to reserved bytes.
            Some(charge) => shares.extend(reserved.iter().map(|&(tile, bytes)| {
                (tile, (u128::from(charge.device_bytes) * u128::from(bytes) / all_reserved) as u64)
            })),
        }
    }

    /// The bytes accounted for on `tile`, of a card that has `tiles` tiles. If `tile` is `None` or `tiles` is 0,
    /// returns the bytes of the whole card.
    pub fn on(&self, card: Card, tile: Option<u32>, tiles: u32) -> u64 {
        let part = |&(place, bytes): &Share| match (tile.filter(|_| tiles > 0), place) {
            (None, _) => bytes,
            // The driver spreads what is allocated on a card evenly over its tiles.
            (Some(_), None) => bytes / u64::from(tiles),
            (Some(tile), Some(place)) if tile == place => bytes,
            _ => 0,
        };
        self.by_card.get(&card).into_iter().flatten().map(part).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARD: Card = Card::Pci(1);

    fn on_tiles_and_card(explained: &Explained) -> [u64; 3] {
        [Some(0), Some(1), None].map(|tile| explained.on(CARD, tile, 2))
    }

    #[test]
    fn memory_of_a_whole_card_is_spread_over_its_tiles() {
        let mut explained = Explained::default();
        explained.add(CARD, &[(None, 100)], None);
        explained.add(CARD, &[(Some(1), 7)], None);
        explained.add(Card::Pci(2), &[(Some(1), 1000)], None);
        assert_eq!(on_tiles_and_card(&explained), [50, 57, 107]);
        assert_eq!(explained.on(CARD, Some(0), 0), 107);
    }

    #[test]
    fn a_charge_that_names_no_tile_follows_the_reserved_memory() {
        let (mut explained, charge) = (Explained::default(), DriverCharge { device_bytes: 80, ..Default::default() });
        explained.add(CARD, &[(Some(0), 10), (Some(1), 30)], Some(&charge));
        assert_eq!(on_tiles_and_card(&explained), [20, 60, 80]);
        explained.add(CARD, &[(Some(0), 0), (Some(1), 0)], Some(&charge));
        assert_eq!(on_tiles_and_card(&explained), [60, 100, 160]);
    }
}
