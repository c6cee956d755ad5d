//! Gives each rank a file of its own, where all were given one name.

use std::path::{Path, PathBuf};

/// `out.rank3.json` for `out.json`. A name that holds the rank already, and a pipe or a device, stay as they are.
pub fn of(name: &Path, rank: u32, ranks: Option<u32>) -> PathBuf {
    let is_stream = name.metadata().is_ok_and(|status| !status.is_file())
        || ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| name.starts_with(start));
    if is_stream || rank_in(name, ranks) == Some(rank) {
        return name.into();
    }
    let mut extension = std::ffi::OsString::from(format!("rank{rank}"));
    name.extension().inspect(|old| extension.extend([".".as_ref(), *old]));
    name.with_extension(extension)
}

/// Only one number of a name counts, so of the ranks that share a name at most one keeps it.
fn rank_in(name: &Path, ranks: Option<u32>) -> Option<u32> {
    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let [whole, file, folder] =
        [Some(name.as_os_str()), name.file_name(), name.parent().and_then(Path::file_name)].map(text);
    let is_no_digit = |letter: char| !letter.is_ascii_digit();
    let labelled = whole.rmatch_indices("rank").filter_map(|(start, word)| {
        whole[start + word.len()..].trim_start_matches(['-', '_', '.', '=']).split(is_no_digit).next()
    });
    // A temporary folder has digits among its letters by chance.
    let numbers =
        labelled.chain(file.rsplit(is_no_digit)).chain(folder.rsplit(|letter: char| !letter.is_alphanumeric()));
    numbers.filter_map(|digits| digits.parse().ok()).find(|&number| ranks.is_none_or(|ranks| number < ranks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_the_rank_unless_it_has_it() {
        for (name, given) in [
            ("out.json", "out.rank3.json"),
            ("out", "out.rank3"),
            ("a.b/out.v2.html", "a.b/out.v2.rank3.html"),
            ("out-13.json", "out-13.rank3.json"),
            (".tmp3Ab/out.json", ".tmp3Ab/out.rank3.json"),
        ] {
            assert_eq!(of(name.as_ref(), 3, Some(16)), Path::new(given));
        }
        for name in
            ["out3.json", "out-003-4711.json", "rank_3/logs/gpu0.json", "job/3/out.json", "/dev/stdout", "/dev/null"]
        {
            assert_eq!(of(name.as_ref(), 3, Some(16)), Path::new(name));
        }
    }

    #[test]
    fn no_two_ranks_keep_a_name_that_they_share() {
        let names = (0..4).map(|rank| of("run-0/model-1-2.json".as_ref(), rank, None));
        assert_eq!(std::collections::HashSet::<_>::from_iter(names).len(), 4);
    }
}
