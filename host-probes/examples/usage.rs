//! Prints what sysman says about each device whose UUID is given, as 32 hexadecimal digits.

use syclscope_host_probes::Sysman;

fn main() {
    let Some(sysman) = Sysman::open() else { return println!("no sysman") };
    for argument in std::env::args().skip(1) {
        let uuid = u128::from_str_radix(&argument.replace('-', ""), 16).expect("a hexadecimal UUID");
        println!("{argument}: {:?}", sysman.memory(uuid.to_be_bytes()));
    }
}
