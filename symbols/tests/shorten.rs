//! Names as symbol tables, demanglers and `__PRETTY_FUNCTION__` spell them.

use syclscope_symbols::shorten;

const CASES: &[(&str, &str)] = &[
    ("main", "main"),
    ("f", "f"),
    ("", ""),
    ("<module>", "<module>"),
    ("_Znonsense", "_Znonsense"),
    ("load.part.0.cold", "load"),
    ("memcpy@@GLIBC_2.14", "memcpy"),
    ("_GLOBAL__sub_I_app.cpp", "_GLOBAL__sub_I_app.cpp"),
    ("_Z4loadi.constprop.0.isra.0", "load"),
    ("_Z4nameB5cxx11v", "name"),
    ("_Znam", "operator new[]"),
    ("_ZN12_GLOBAL__N_14loadEv", "load"),
    ("_ZNSt6vectorIiSaIiEED2Ev", "std::vector::~vector"),
    ("_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6appendEPKc", "std::basic_string::append"),
    ("_ZZ4mainENKUliE0_clEi", "main::{lambda}"),
    ("_ZZ4mainENK3$_0clEv", "main::{lambda}"),
    ("_ZZN3app4loadIiEEvT_ENKUlvE_clEv", "app::load::{lambda}"),
    ("_ZThn8_N4Pool4growEv", "Pool::grow"),
    ("_ZTv0_n24_N4PoolD1Ev", "Pool::~Pool"),
    ("_ZN6SolverI16laplace_operatorE8allocateEv", "Solver::allocate"),
    ("_ZTH5cache", "cache"),
    ("T* sycl::_V1::malloc_device(size_t, const queue&) [with T = float]", "sycl::malloc_device"),
    ("const std::map<int, long> &app::Cache<int>::all() const &", "app::Cache::all"),
    ("unsigned long (anonymous namespace)::count(int)", "count"),
    ("void (*app::handler(int))(int)", "app::handler"),
    ("decltype (a<b) app::less<int>(int, int)", "app::less"),
    ("void app::fill<(3)>(2), void (*)(int)>(int) [clone .cold]", "app::fill"),
    ("bool app::operator< <int>(int, int)", "app::operator<"),
    ("std::ostream& operator<<(std::ostream&, int)", "operator<<"),
    ("void app::call<&Pool::operator> >()", "app::call"),
    ("Pool::operator()(int) const", "Pool::operator()"),
    ("Pool::operator bool() const", "Pool::operator bool"),
    ("operators::add(int)", "operators::add"),
    ("main()::<lambda(sycl::_V1::handler&)> mutable", "main::{lambda}"),
    ("auto main()::(anonymous class)::operator()(int) const", "main::{lambda}"),
    (
        "Pool::run() const::{lambda()#2}::operator()() const::{lambda(int)#1}::operator()(int)",
        "Pool::run::{lambda}::{lambda}",
    ),
    ("größe<int>(int)", "größe"),
];

#[test]
fn names_are_shortened() {
    let wrong: Vec<_> = CASES
        .iter()
        .map(|&(name, expected)| (name, expected, shorten(name)))
        .filter(|(_, expected, found)| expected != found)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_short_name_stays_as_it_is() {
    for (_, short) in CASES {
        assert_eq!(shorten(short), *short);
    }
}

#[test]
fn a_name_that_is_cut_off_still_gives_one() {
    for (name, _) in CASES {
        for (index, _) in name.char_indices().skip(1) {
            assert!(!shorten(&name[..index]).is_empty());
            assert!(!shorten(&name[index..]).is_empty());
        }
    }
}
