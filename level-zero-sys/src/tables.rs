//! The dispatch tables as constant data.
//!
//! The loader hands each table to the driver and then to each layer, through an exported
//! [`GetProcAddrTableFn`](crate::GetProcAddrTableFn). Tables only grow at the end, and the caller's
//! table is only as long as the API version that it passes.

use crate::{make_version, ze_api_version_t};

/// The newest API version whose slots are all described here.
pub const DESCRIBED_API_VERSION: ze_api_version_t = make_version(1, 17);

/// One dispatch table.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// The export that fills it, such as `zeGetMemProcAddrTable`.
    pub export: &'static str,
    pub slots: &'static [Slot],
}

/// One function pointer in a table.
///
/// No function takes or returns a float. All return a `ze_result_t`, except
/// `zeDriverGetDefaultContext`, which returns a handle.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub name: &'static str,
    /// The API version that added the slot. The macros give the minor number alone.
    pub since: ze_api_version_t,
    /// The number of C arguments.
    pub args: u8,
    /// How many `usize` arguments a wrapper must take and pass on to forward the call unchanged,
    /// under the x86-64 System V ABI.
    ///
    /// It differs from `args` only where a struct is passed by value. A 64-byte IPC handle goes on
    /// the stack, so it is words 6 to 13 and the other arguments close up in the registers. A
    /// struct of 9 to 16 bytes takes two registers.
    pub words: u8,
}

impl Table {
    /// The slots that a caller asking for `version` has room for.
    pub fn slots_in(&self, version: ze_api_version_t) -> &'static [Slot] {
        &self.slots[..self.slots.partition_point(|slot| slot.since <= version)]
    }
}

macro_rules! table_data {
    ($($export:ident {
        $($function:ident(since $since:literal, args $args:tt, words $words:tt))*
    })*) => {
        &[$(Table {
            export: stringify!($export),
            slots: &[$(Slot {
                name: stringify!($function),
                since: make_version(1, $since),
                args: $args,
                words: $words,
            }),*],
        }),*]
    };
}

/// Every `ze` table.
pub const CORE_TABLES: &[Table] = crate::with_core_tables!(table_data);

/// The `zes` tables that lead to a device's memory state.
pub const SYSMAN_TABLES: &[Table] = crate::with_sysman_tables!(table_data);

macro_rules! function_enum {
    ($($export:ident { $($function:ident $numbers:tt)* })*) => {
        /// A core function, numbered from 0 in the order of [`CORE_TABLES`].
        ///
        /// The numbers shift when a table grows: store names, not numbers.
        #[repr(u16)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($($function,)*)*
        }

        impl Function {
            /// Every function, indexed by its number.
            pub const ALL: &[Self] = &[$($(Self::$function,)*)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$function => stringify!($function),)*)*
                }
            }
        }
    };
}

crate::with_core_tables!(function_enum);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_only_grow_at_the_end() {
        for table in CORE_TABLES.iter().chain(SYSMAN_TABLES) {
            assert!(table.slots.is_sorted_by_key(|slot| slot.since), "{table:?}");
            assert_eq!(table.slots_in(DESCRIBED_API_VERSION).len(), table.slots.len());
        }
    }
}
