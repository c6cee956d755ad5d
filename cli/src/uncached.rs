//! `--uncached`: the switches that the rules know for frameworks' caches.

use crate::args::ModeArgs;
use crate::process::say;
use crate::run::RunArgs;
use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use syclscope_proto::v1::{Process, Rules};
use syclscope_wording::{caches, printable};

/// A longer command would push the findings off the screen.
const MAX_COMMAND_BYTES: usize = 400;

/// Gives the variables to set, and tells the user about each. One that the user has set is left alone.
pub fn variables(mode: &ModeArgs, rules: &Rules) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    if !mode.uncached {
        return variables;
    }
    for cache in syclscope_rules::with_built_in(Some(rules.clone())).named_caches {
        for (name, value) in cache.uncached {
            if variables.contains_key(&name) {
                continue;
            }
            let (wanted, cache) = (quoted(value.as_ref()), &cache.name);
            match env::var_os(&name) {
                Some(own) if own == *value => say(&format!("--uncached: {name}={wanted} is set already")),
                Some(own) => say(&format!(
                    "--uncached leaves your {name}={} as it is; {name}={wanted} would switch off {cache}",
                    quoted(&own)
                )),
                None => {
                    say(&format!("--uncached sets {name}={wanted}, which switches off {cache}"));
                    variables.insert(name, value);
                }
            }
        }
    }
    variables
}

/// If a cache with a switch hid the program's memory: the command that records it without, or why there is none.
pub fn next_step(args: &RunArgs, processes: &[Process]) -> Option<String> {
    let switches = BTreeMap::from_iter(caches::notable(processes).into_iter().flat_map(|cache| &cache.uncached));
    let (first, _) = switches.first_key_value()?;
    let set_otherwise =
        switches.iter().filter(|(name, value)| env::var_os(name).is_some_and(|own| own != value.as_str()));
    let in_the_way = Vec::from_iter(set_otherwise.map(|(name, _)| name.as_str()));
    if in_the_way.is_empty() && (args.mode.uncached || switches.keys().all(|name| env::var_os(name).is_some())) {
        return Some(format!("The cache was on all the same. Does the program set {first} itself?"));
    }
    let mut words = Vec::from_iter((!in_the_way.is_empty()).then_some("env"));
    words.extend(in_the_way.iter().flat_map(|name| ["-u", name]));
    words.extend(["syclscope", "run", "--uncached"]);
    words.extend(args.mode.plain.then_some("--plain"));
    // The outputs are left out, so that this run's are kept.
    let rules = args.suppress.iter().flat_map(|file| ["--suppress".into(), quoted(file.as_ref())]);
    let start = Vec::from_iter(words.into_iter().map(String::from).chain(rules)).join(" ");
    let program = Vec::from_iter(args.command.iter().map(|word| quoted(word))).join(" ");
    let program = if program.len() > MAX_COMMAND_BYTES { "(the same program and arguments)" } else { &program };
    Some(format!("Without the cache: {start} -- {program}"))
}

/// For a shell, on one line and with nothing that a terminal would act on.
fn quoted(word: &OsStr) -> String {
    let plain = word.to_str().filter(|text| printable(text) == *text).and_then(|text| shlex::try_quote(text).ok());
    plain.map_or_else(|| format!("$'{}'", word.as_bytes().escape_ascii()), String::from)
}

#[test]
fn a_shell_reads_each_word_back() {
    for word in [&b"plain"[..], b"", b"it's \"$HOME\" *", b"import a\nb('\\n')\t", b"\xff\x1b[2Jab", "größe".as_bytes()]
    {
        let script = format!("printf %s {}", quoted(OsStr::from_bytes(word)));
        assert_eq!(printable(&script), script);
        assert_eq!(std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout, word);
    }
}
