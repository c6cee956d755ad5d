//! Macros that declare an item and also list it, so that none can escape the header test.
//!
//! `since` is a minor API version whose headers are known to have the item. It only tells the test
//! what to skip, and may be later than the version that introduced the item.

pub struct Constant {
    pub name: &'static str,
    pub value: u64,
    pub since: u32,
}

pub struct Struct {
    pub name: &'static str,
    pub size: usize,
    pub align: usize,
    pub fields: &'static [Field],
    pub since: u32,
}

pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

pub struct Signature {
    pub function: &'static str,
    pub argument_sizes: &'static [usize],
}

pub const STRUCTS: &[Struct] = crate::structs::STRUCTS;
pub const SIGNATURES: &[Signature] = crate::functions::SIGNATURES;

pub fn constants() -> impl Iterator<Item = &'static Constant> {
    crate::constants::CONSTANTS.iter().chain(crate::result::CONSTANTS)
}

macro_rules! since {
    () => {
        0
    };
    ($minor:literal) => {
        $minor
    };
}

macro_rules! c_constants {
    ($($name:ident: $type:ty = $value:expr $(, since $since:literal)?;)*) => {
        $(pub const $name: $type = $value;)*

        pub(crate) const CONSTANTS: &[$crate::declared::Constant] = &[$(
            $crate::declared::Constant {
                name: stringify!($name),
                value: $name as u64,
                since: since!($($since)?),
            }
        ),*];
    };
}

macro_rules! c_structs {
    ($($name:ident $(since $since:literal)? { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name {
                $(pub $field: $type),*
            }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: the fields are integers, raw pointers, and aggregates of those.
                    unsafe { core::mem::zeroed() }
                }
            }
        )*

        pub(crate) const STRUCTS: &[$crate::declared::Struct] = &[$(
            $crate::declared::Struct {
                name: stringify!($name),
                size: size_of::<$name>(),
                align: align_of::<$name>(),
                fields: &[$($crate::declared::Field {
                    name: stringify!($field),
                    offset: core::mem::offset_of!($name, $field),
                    size: size_of::<$type>(),
                }),*],
                since: since!($($since)?),
            }
        ),*];
    };
}

macro_rules! c_function_types {
    ($($alias:ident = $function:ident($($argument:ident: $type:ty),* $(,)?);)*) => {
        $(
            #[doc = concat!("The type of `", stringify!($function), "`.")]
            pub type $alias = unsafe extern "C" fn($($argument: $type),*) -> $crate::ze_result_t;
        )*

        pub(crate) const SIGNATURES: &[$crate::declared::Signature] = &[$(
            $crate::declared::Signature {
                function: stringify!($function),
                argument_sizes: &[$(size_of::<$type>()),*],
            }
        ),*];
    };
}
