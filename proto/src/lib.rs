//! The wire types: the gRPC package, the events, and how both are encoded.

mod codec;
pub mod event;
mod focus;
pub mod frame;
pub mod identity;
pub mod job;
pub mod names;
pub mod packed;
pub mod rows;
mod stack_tree;
mod timeline;
pub mod work;

/// The gRPC package `syclscope.v1`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("syclscope.v1");

    impl Process {
        pub fn selector(&self) -> Option<ProcessSelector> {
            ProcessSelector::by_id(&self.id)
        }
    }

    impl TensorCache {
        /// What PyTorch keeps for later tensors.
        pub fn idle_bytes(&self) -> u64 {
            self.reserved_bytes.saturating_sub(self.live_bytes)
        }
    }

    impl ProcessSelector {
        /// Selects the process with this id. Returns an `Option` because a request's field has that type.
        pub fn by_id(id: &str) -> Option<Self> {
            Some(Self { by: Some(process_selector::By::Id(id.into())) })
        }
    }
}

/// The package's descriptors, for server reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The version of the journal, the packed form and the log files. See `docs/formats.md`.
pub const FORMAT_VERSION: u32 = 1;
