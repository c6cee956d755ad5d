//! Looks addresses up in DWARF, which may be spread over `.dwo` files or a package of them.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, Frame, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, DwarfSections, Reader};

use crate::debug_files::{self, to_path};
use crate::elf_file::ElfFile;
use crate::reader::SectionReader;
use crate::units::Units;
use crate::{SourceFrame, View, scopes, shorten};

pub struct DebugInfo {
    units: Units,
    package: Option<DwarfPackage<SectionReader>>,
    /// The supplement and the package, whichever exist.
    files: Vec<ElfFile>,
    view: View,
    binary_directory: PathBuf,
    dwo_bytes: Cell<usize>,
}

impl DebugInfo {
    pub fn load(view: &View, file: &ElfFile, supplement: Option<ElfFile>, binary: &Path) -> Option<Self> {
        let sections = |file| DwarfSections::load(|id| section(file, Some(id.name()))).ok();
        let units = Units::new(sections(file)?, supplement.as_ref().and_then(sections));
        let package_file = debug_files::package(view, binary);
        let package = package_file
            .as_ref()
            .and_then(|file| DwarfPackage::load(|id| section(file, id.dwo_name()), SectionReader::default()).ok());
        Some(Self {
            units,
            package,
            files: supplement.into_iter().chain(package_file).collect(),
            view: view.clone(),
            binary_directory: binary.parent().unwrap_or(binary).to_owned(),
            dwo_bytes: Cell::new(0),
        })
    }

    /// Innermost first. Damaged information gives no frames rather than some of them.
    pub fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        self.units.context_at(address).and_then(|context| self.try_frames_at(context, address).ok()).unwrap_or_default()
    }

    pub fn is_unchanged(&self) -> bool {
        self.files.iter().all(|file| file.source.is_unchanged())
    }

    pub fn loaded_bytes(&self) -> usize {
        self.dwo_bytes.get() + self.files.iter().map(|file| file.source.loaded_bytes()).sum::<usize>()
    }

    fn try_frames_at(&self, context: &Context<SectionReader>, address: u64) -> gimli::Result<Vec<SourceFrame>> {
        let mut found = self.complete(context.find_frames(address))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                function: self.function_name(context, &frame, address),
                file: location.and_then(|location| location.file).map(str::to_owned),
                line: location.and_then(|location| location.line).filter(|&line| line != 0),
            });
        }
        Ok(frames)
    }

    fn function_name(
        &self,
        context: &Context<SectionReader>,
        frame: &Frame<SectionReader>,
        address: u64,
    ) -> Option<String> {
        let recorded = frame.function.as_ref()?.name.to_string_lossy().ok()?;
        let short = shorten(&recorded);
        if recorded.starts_with("_Z") && !short.starts_with("_Z") {
            return Some(short);
        }
        // GCC records no mangled name for lambdas and for functions with internal linkage.
        let qualified = self
            .complete(context.find_dwarf_and_unit(address))
            .and_then(|unit| scopes::qualified_name(unit, frame.dw_die_offset?));
        Some(qualified.map_or(short, |name| shorten(&name)))
    }

    /// Loads the split units that a look-up asks for.
    fn complete<L: LookupContinuation<Buf = SectionReader>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new));
                }
            }
        }
    }

    fn split_unit(&self, load: &SplitDwarfLoad<SectionReader>) -> Option<Dwarf<SectionReader>> {
        let packaged = self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?);
        packaged.or_else(|| {
            let name = to_path(load.path.as_ref()?)?;
            let directory = load.comp_dir.as_ref().and_then(to_path).unwrap_or_default();
            let as_built = self.binary_directory.join(directory).join(&name);
            let moved = self.binary_directory.join(name.file_name()?);
            self.read_dwo(&as_built, load).or_else(|| self.read_dwo(&moved, load))
        })
    }

    /// Reads a `.dwo` file into memory, since a module can have more such files than we may keep open.
    fn read_dwo(&self, path: &Path, load: &SplitDwarfLoad<SectionReader>) -> Option<Dwarf<SectionReader>> {
        let file = ElfFile::open(&self.view, path)?;
        let mut dwarf = Dwarf::load(|id| section(&file, id.dwo_name())?.detach()).ok()?;
        dwarf.make_dwo(&load.parent);
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            if dwarf.unit(header).ok()?.dwo_id == Some(load.dwo_id) && file.source.is_unchanged() {
                self.dwo_bytes.set(self.dwo_bytes.get() + file.source.loaded_bytes());
                return Some(dwarf);
            }
        }
        None
    }
}

/// A section that is missing is empty.
fn section(file: &ElfFile, name: Option<&str>) -> gimli::Result<SectionReader> {
    Ok(name.and_then(|name| file.section(name)).unwrap_or_default())
}
