//! Declares what we share with C code, in a way that tests can check against the installed headers.

/// Declares the leading fields of C structs, each as `rust_name = "c_name": Type`, and constants.
macro_rules! c_declarations {
    (
        $(struct $name:ident = $c_name:literal { $($field:ident = $c_field:literal: $type:ty),* $(,)? })*
        $(const $constant:ident: $constant_type:ty = $value:literal, $c_constant:literal;)*
    ) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type),* }
        )*
        $(pub const $constant: $constant_type = $value;)*

        /// C++ conditions that hold if the declarations are right.
        #[cfg(test)]
        pub fn conditions() -> Vec<String> {
            vec![
                $($(format!(
                    "offsetof({0}, {1}) == {2} && sizeof({0}::{1}) == {3}",
                    $c_name, $c_field, std::mem::offset_of!($name, $field), size_of::<$type>(),
                ),)*)*
                $(format!("(long)({}) == {}", $c_constant, $value),)*
            ]
        }
    };
}

#[cfg(test)]
mod tests {
    use syclscope_tests::Runtime;

    #[test]
    fn declarations_match_the_installed_headers() {
        for runtime in Runtime::installed() {
            let mut conditions = crate::xpti::conditions();
            conditions
                .extend(crate::ur::conditions(syclscope_runtime_detection::Release::of(runtime.release).unwrap()));
            assert!(conditions.len() > 50);
            runtime.check_against_headers(&conditions);
        }
    }
}
