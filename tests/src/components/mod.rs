//! The outside software of each group of tests.

pub mod applications;
pub mod fleet;
pub mod guest;
pub mod kokkos;
pub mod monitoring;
pub mod report;
pub mod ship;
pub mod views;

pub(crate) const ALL: &[&[crate::Component]] =
    &[applications::ALL, fleet::ALL, guest::ALL, kokkos::ALL, monitoring::ALL, report::ALL, ship::ALL, views::ALL];
