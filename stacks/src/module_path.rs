//! Finds an absolute path for a module, which another process can open.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// `name` is the loader's name for the module that holds `address`.
pub fn absolute(name: &[u8], address: usize) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(name));
    if path.is_absolute() {
        return path.to_owned();
    }
    // The executable has no name, and a relative one may date from another working directory.
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    mapped_file(&maps, address).map_or_else(|| path.to_owned(), with_newlines)
}

/// The program's own file. Empty if it is not known.
pub fn executable() -> PathBuf {
    // SAFETY: `getauxval` only reads what the process was started with.
    let [interpreter, headers] = [libc::AT_BASE, libc::AT_PHDR].map(|key| unsafe { libc::getauxval(key) } as usize);
    // With `ld.so ./app` the kernel loads no interpreter, and `/proc/self/exe` names `ld.so`. But `ld.so` points
    // `AT_PHDR` at the real program's headers, so the file that is mapped there is the program.
    let behind_loader = (interpreter == 0).then(|| absolute(b"", headers)).filter(|path| path.is_absolute());
    behind_loader.or_else(|| std::env::current_exe().ok()).unwrap_or_default()
}

/// Restores the newlines in a path from `/proc/self/maps`. The kernel writes a newline as `\012` but does not escape a
/// backslash, so a path that exists as listed is kept.
fn with_newlines(listed: &Path) -> PathBuf {
    listed
        .to_str()
        .filter(|_| !listed.exists())
        .map_or_else(|| listed.into(), |text| text.replace("\\012", "\n").into())
}

fn mapped_file(maps: &[u8], address: usize) -> Option<&Path> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(fields).ok()?.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        range.contains(&address).then(|| Path::new(OsStr::from_bytes(path)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newline_comes_back() {
        let maps = br"1000-2000 r-xp 00000000 fe:00 7   /no/such\012place/app";
        assert_eq!(with_newlines(mapped_file(maps, 0x1800).unwrap()), Path::new("/no/such\nplace/app"));
    }
}
