//! Gives native frames their names, and stores them so that a recording outlives its binaries.

use crate::recording::{Recording, Stream};
use anyhow::Result;
use syclscope_proto::event::{MAX_BYTES, Symbol};
use syclscope_proto::packed::Packer;
use syclscope_symbols::{ModuleRef, SourceFrame};

/// Keeps an entry of the log small.
const FRAMES_AT_ONCE: usize = 256;

impl Recording {
    /// Resolves every frame of `stream` that has no symbols yet. A reader leaves them as they are.
    pub(crate) fn symbolise(&self, stream: &Stream) -> Result<()> {
        while self.store.is_writable() && stream.ledger().places.unresolved().next().is_some() {
            let mut symbolizer = self.symbolizer.lock().unwrap();
            let ledger = stream.ledger();
            let frames: Vec<_> = ledger
                .places
                .unresolved()
                .take(FRAMES_AT_ONCE)
                .map(|(word, module, offset)| (word, module.clone(), offset))
                .collect();
            let now = ledger.now();
            drop(ledger);

            let mut packer = Packer::default();
            for of_module in frames.chunk_by(|(_, first, _), (_, second, _)| first == second) {
                let module = &of_module[0].1;
                let offsets: Vec<_> = of_module.iter().map(|&(_, _, offset)| offset).collect();
                let resolved = symbolizer
                    .resolve(ModuleRef { path: &module.path, build_id: &module.build_id, file: None }, &offsets);
                for (&(frame, _, _), mut sources) in of_module.iter().zip(resolved) {
                    // That it has no symbol is stored too.
                    sources.resize_with(sources.len().max(1), || SourceFrame {
                        function: None,
                        file: None,
                        line: None,
                    });
                    for (depth, SourceFrame { function, file, line }) in (0..).zip(sources) {
                        let [function, file] = [function, file]
                            .map(|text| text.unwrap_or_default().into_bytes().into_iter().take(MAX_BYTES / 8));
                        let symbol = Symbol {
                            frame,
                            depth,
                            line: line.unwrap_or(0).into(),
                            function_bytes: function.len() as u64,
                        };
                        packer.push_fact(now, 0, symbol, &function.chain(file).collect::<Vec<_>>());
                    }
                }
            }
            self.add_unnumbered(stream, packer.finish())?;
        }
        Ok(())
    }
}
