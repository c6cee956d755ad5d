//! Finds the files that debug information was split into, where GDB looks for them.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use gimli::Reader;

use crate::View;
use crate::elf_file::ElfFile;
use crate::reader::SectionReader;

/// Where to look.
#[derive(Clone)]
pub struct Search {
    pub view: View,
    /// Directories laid out like `/usr/lib/debug`.
    pub roots: Vec<PathBuf>,
}

/// A file, and the path that its own links are relative to.
pub type Found = (ElfFile, PathBuf);

pub fn by_build_id(build_id: &[u8], search: &Search) -> Option<Found> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!(".build-id/{first:02x}/{rest}.debug");
    first_match(&search.view, search.roots.iter().map(|root| root.join(&name)), |file| file.build_id == build_id)
}

/// Follows `.gnu_debuglink`.
pub fn by_debug_link(binary: &ElfFile, path: &Path, search: &Search) -> Option<Found> {
    let mut link = binary.section(".gnu_debuglink")?;
    let name = read_path(&mut link)?;
    link.skip(link.len().checked_sub(4)?).ok()?;
    let checksum = link.read_u32().ok()?;

    // Libraries are usually loaded through a symbolic link.
    let real_path = real_path(&search.view, path);
    let directories = [Some(path), real_path.as_deref()].into_iter().flatten().filter_map(Path::parent);
    let candidates = directories.flat_map(|directory| {
        let relative = directory.strip_prefix("/").unwrap_or(directory);
        [directory.to_owned(), directory.join(".debug")]
            .into_iter()
            .chain(search.roots.iter().map(move |root| root.join(relative)))
    });
    first_match(&search.view, candidates.map(|directory| directory.join(&name)), |file| {
        // Compare build ids where there are any, since the checksum needs the whole file to be read.
        file.source.stamp() != binary.source.stamp()
            && file.build_id == binary.build_id
            && (!file.build_id.is_empty() || crc32(file) == Some(checksum))
    })
}

/// Follows `.gnu_debugaltlink`, to what `dwz` found common to several debug files.
pub fn supplement(debug: &ElfFile, path: &Path, search: &Search) -> Option<ElfFile> {
    let mut link = debug.section(".gnu_debugaltlink")?;
    let named = real_path(&search.view, path)?.parent()?.join(read_path(&mut link)?);
    let build_id = link.to_slice().ok()?;
    let (file, _) = first_match(&search.view, [named], |file| file.build_id == *build_id)
        .or_else(|| by_build_id(&build_id, search))?;
    Some(file)
}

/// The DWARF package beside a binary. Its units are matched by their own ids.
pub fn package(view: &View, path: &Path) -> Option<ElfFile> {
    [Some(path.to_owned()), real_path(view, path)].into_iter().flatten().find_map(|mut path| {
        path.as_mut_os_string().push(".dwp");
        ElfFile::open(view, &path)
    })
}

pub fn to_path(bytes: &SectionReader) -> Option<PathBuf> {
    Some(OsString::from_vec(bytes.to_slice().ok()?.into_owned()).into())
}

fn real_path(view: &View, path: &Path) -> Option<PathBuf> {
    view.open(path).map(|(_, real_path)| real_path)
}

fn read_path(link: &mut SectionReader) -> Option<PathBuf> {
    to_path(&link.read_null_terminated_slice().ok()?)
}

fn first_match(
    view: &View,
    paths: impl IntoIterator<Item = PathBuf>,
    matches: impl Fn(&ElfFile) -> bool,
) -> Option<Found> {
    paths.into_iter().find_map(|path| Some((ElfFile::open(view, &path).filter(&matches)?, path)))
}

fn crc32(file: &ElfFile) -> Option<u32> {
    let mut reader = BufReader::with_capacity(1 << 16, file.source.cursor());
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let bytes = reader.fill_buf().ok()?;
        if bytes.is_empty() {
            return Some(hasher.finalize());
        }
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
}
