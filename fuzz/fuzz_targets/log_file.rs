#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| syclscope_collector::fuzzing::log_file(bytes));
