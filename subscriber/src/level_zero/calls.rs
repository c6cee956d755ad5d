//! Turns Level Zero's calls into records.

use super::roles::{self, FUNCTIONS, Role};
use super::work::{self, Work};
use super::{Words, ask, code_sizes, ipc, residency};
use crate::recorder::Recorder;
use crate::sampling::{self, LiveEvents};
use crate::{blind_spots, definitions, os, ur};
use level_zero_sys::*;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use syclscope_endpoint::CALLS_VARIABLE;
use syclscope_proto::event::*;
use syclscope_proto::v1::{Layer, MemoryKind, ObjectKind};

static LOGS_ALL: LazyLock<bool> = LazyLock::new(|| std::env::var_os(CALLS_VARIABLE).is_some_and(|value| value == "1"));
static EVENTS: LiveEvents = LiveEvents::new();

static IS_ROUTINE: [AtomicBool; FUNCTIONS] = [const { AtomicBool::new(false) }; FUNCTIONS];

/// Prepares [`is_routine`] for `function`. Call it before the function's first call.
pub fn note_if_routine(function: usize) {
    IS_ROUTINE[function].store(roles::role(function) == Role::Other && !*LOGS_ALL, Relaxed);
}

/// Whether this call is recorded only if it fails. That holds for most calls of a UR adapter, and each launch makes
/// several.
#[inline(always)]
pub fn is_routine(function: usize) -> bool {
    IS_ROUTINE[function].load(Relaxed) && ur::is_inside()
}

/// A call in progress.
pub struct Call<'a> {
    recorder: &'a Recorder,
    function: usize,
    words: &'a Words,
    by_program: bool,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `words` are the arguments of a call to `function`, which lasts as long as the result.
    #[inline]
    pub unsafe fn new(recorder: &'a Recorder, function: usize, words: &'a Words) -> Self {
        Self { recorder, function, words, by_program: !ur::is_inside() }
    }

    /// The call's stack, or 0 for an adapter's call, whose stack is in the record of the enclosing UR call.
    fn origin(&self) -> u64 {
        if self.by_program { definitions::origin(self.recorder, 0) } else { 0 }
    }

    /// What a pointer argument points to. An output is read only after the call has succeeded.
    fn behind<T: Copy + Default>(&self, word: usize) -> T {
        // SAFETY: the role says that the word is null or points to a `T`.
        unsafe { (self.words[word] as *const T).as_ref() }.copied().unwrap_or_default()
    }

    /// The IPC handle that an argument points to, or the first of several.
    fn ipc_handle(&self, word: usize) -> Option<ipc::Handle> {
        let handle = self.words[word] as *const [u64; 8];
        // SAFETY: the role says that the word is null or points to a handle, which need not be aligned.
        (!handle.is_null()).then(|| ipc::Handle(unsafe { handle.read_unaligned() }))
    }

    #[inline]
    fn work(&self) -> Option<Work<'a>> {
        let (action, count) = self.by_program.then(|| roles::action(self.function))??;
        // SAFETY: promised when `self` was made.
        Some(unsafe { Work::new(self.recorder, action, self.words, count) })
    }

    /// Returns the time to pass to [`Call::end`].
    #[inline]
    pub fn begin(&self) -> u64 {
        let (recorder, words, by_program) = (self.recorder, self.words, self.by_program.into());
        match roles::role(self.function) {
            Role::Alloc { .. } => {
                if let Some(descriptor) = self.imported_descriptor() {
                    ipc::begin_import(ipc::keys_of_descriptor(descriptor));
                }
                if self.by_program {
                    sampling::start_timing();
                }
            }
            Role::Import => ipc::begin_import(ipc::Handle(std::array::from_fn(|word| words[6 + word])).imported()),
            Role::ImportTiles if words[2] as u32 > 0 => {
                ipc::begin_import(self.ipc_handle(3).map(ipc::Handle::imported).unwrap_or_default())
            }
            Role::Free { address } => recorder.record(SlabDestroy {
                origin: self.origin(),
                address: words[address],
                by_program,
                is_after_work: (self.by_program && self.frees_after_work()).into(),
            }),
            Role::Destroy { kind, handle } => {
                match kind {
                    ObjectKind::Image | ObjectKind::PhysicalMemory => {
                        recorder.record(SlabDestroy { address: words[handle], ..SlabDestroy::default() })
                    }
                    ObjectKind::Kernel => recorder.native_kernels.forget(words[handle]),
                    ObjectKind::Event if self.by_program => EVENTS.remove(),
                    _ => {}
                }
                if kind == ObjectKind::Image && self.by_program {
                    recorder.record(StorageRelease { origin: self.origin(), handle: words[handle] });
                }
                recorder.record(ObjectRelease { handle: words[handle], level_zero: 1 });
            }
            Role::Unmap if self.by_program => {
                recorder.record(Unmap { origin: self.origin(), address: words[1], bytes: words[2] })
            }
            Role::CloseImport => recorder.record(ImportClose { address: words[1] }),
            _ => {}
        }
        self.work().inspect(|work| work.begin());
        if *LOGS_ALL { os::monotonic_nanos() } else { 0 }
    }

    /// Whether this free waits for the memory's work to end, or is deferred until then.
    fn frees_after_work(&self) -> bool {
        let policies =
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE | ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
        self.function == Function::zeMemFreeExt as usize
            && self.behind::<ze_memory_free_ext_desc_t>(1).freePolicy & policies != 0
    }

    #[inline]
    pub fn end(&self, result: u32, began: u64) {
        let role = roles::role(self.function);
        let result = if role == Role::GetDefaultContext { 0 } else { result };
        let failed = result != 0 && !is_answer(result);
        let nanos = if *LOGS_ALL { os::monotonic_nanos().saturating_sub(began) } else { 0 };
        let logged = if role == Role::Other { NativeCall::default() } else { self.record(role, result) };
        self.work().inspect(|work| work.end(result));
        if *LOGS_ALL || failed {
            let function = definitions::text(self.recorder, roles::name(self.function).as_bytes()).into();
            let origin = if failed { definitions::origin(self.recorder, 0) } else { 0 };
            self.recorder.record(NativeCall { origin, function, result: result.into(), nanos, ..logged });
            if is_out_of_memory_or_lost(result) {
                self.ran_out(role, CallFailed { origin, function, result: result.into(), ..CallFailed::default() });
            }
        }
    }

    #[cold]
    fn ran_out(&self, role: Role, failed: CallFailed) {
        let words = self.words;
        let failed = match role {
            // These failures are already recorded as failed allocations.
            Role::Alloc { .. } | Role::Create { kind: ObjectKind::PhysicalMemory, .. } => return,
            Role::Map => CallFailed { subject: words[3], bytes: words[2], ..failed },
            Role::Residency { .. } => CallFailed { device: words[1], bytes: words[3], ..failed },
            Role::Create { device: Some(word), .. } => CallFailed { device: words[word], ..failed },
            Role::Import | Role::ImportTiles => CallFailed { device: words[1], ..failed },
            _ => CallFailed { subject: words[0], ..failed },
        };
        if self.by_program { self.recorder.record(failed) } else { ur::note_refusal(ur::Refusal::Call(failed)) }
    }

    /// Records what the call did, and returns its arguments for the log.
    #[inline(never)]
    fn record(&self, role: Role, result: u32) -> NativeCall {
        let (recorder, words) = (self.recorder, self.words);
        let output = |word| if result == 0 { self.behind(word) } else { 0 };
        let mut call = NativeCall { context: words[0], ..NativeCall::default() };
        match role {
            Role::Alloc { kind, size, device, made } => {
                (call.subject, call.bytes, call.alignment) = (output(made), words[size], words[size + 1]);
                call.device = device.map_or(0, |word| words[word]);
                match (result == 0).then(|| self.imported_descriptor()).flatten() {
                    Some(_) => self.imported(call, 0),
                    None => self.allocated(kind, call, result),
                }
            }
            Role::Free { address } => {
                call.subject = words[address];
                if result != 0 {
                    recorder.record(SlabKept {
                        origin: self.origin(),
                        address: call.subject,
                        by_program: self.by_program.into(),
                        result: result.into(),
                    });
                }
            }
            Role::Create { kind, device, made } => {
                (call.subject, call.device) = (output(made), device.map_or(0, |word| words[word]));
                if result == 0 {
                    self.created(kind, call);
                    call.bytes = self.created_memory(kind, call);
                    self.created_code(kind, call);
                } else if kind == ObjectKind::PhysicalMemory {
                    call.bytes = self.behind::<ze_physical_mem_desc_t>(2).size as u64;
                    self.allocated(MemoryKind::Physical, call, result);
                }
            }
            Role::CreateView if result == 0 => {
                (call.subject, call.device) = (output(4), words[1]);
                self.created(ObjectKind::Image, call);
            }
            Role::Destroy { handle, .. } => call = NativeCall { subject: words[handle], ..NativeCall::default() },
            Role::Map | Role::Unmap => {
                (call.subject, call.bytes) = (words[1], words[2]);
                if role == Role::Map && result == 0 && self.by_program {
                    recorder.record(Map {
                        origin: self.origin(),
                        address: words[1],
                        bytes: words[2],
                        physical: words[3],
                        offset: words[4],
                    });
                }
            }
            Role::Export { handle } if result == 0 => (call.subject, call.bytes) = self.exported(handle),
            Role::ExportTiles if result == 0 && self.behind::<u32>(2) > 0 => {
                (call.subject, call.bytes) = self.exported(3)
            }
            Role::Import | Role::ImportTiles if result == 0 => {
                (call.subject, call.device) = (output(if role == Role::Import { 3 } else { 5 }), words[1]);
                // If the allocation lies in one of the driver's pools, the driver opens the whole pool.
                let (base, bytes) = ask::address_range(words[0], call.subject);
                let leading_bytes = call.subject.saturating_sub(base).min(bytes);
                call.bytes = bytes - leading_bytes;
                self.imported(call, leading_bytes);
            }
            Role::Residency { is_resident } => {
                let [_, device, address, bytes, ..] = *words;
                (call.device, call.subject, call.bytes) = (device, address, bytes);
                let change =
                    Residency { address, bytes, device, is_resident: is_resident.into(), result: result.into() };
                residency::record(recorder, change, self.by_program);
            }
            Role::CloseImport => call.subject = words[1],
            Role::AskDevice if result == 0 => {
                // An adapter answers the first queries about a UR device by asking Level Zero, which shows us which
                // Level Zero device that is.
                if let Some(ur_device) = ur::take_device_in_question() {
                    ask::define_device(recorder, words[0], Some(ur_device));
                }
                call = NativeCall::default();
            }
            _ => call = NativeCall::default(),
        }
        call
    }

    /// The descriptor of another process's memory, if an allocation's description has one.
    fn imported_descriptor(&self) -> Option<i32> {
        let mut next = self.words[1] as *const ze_base_properties_t;
        // SAFETY: the description is a chain of structs that begin alike, and the type says which each is.
        unsafe {
            while next.as_ref()?.stype != ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD {
                next = (*next).pNext.cast();
            }
            Some((*next.cast::<ze_external_memory_import_fd_t>()).fd)
        }
    }

    /// Records an export, whose IPC handle is behind word `handle`. Returns the allocation's address and size.
    fn exported(&self, handle: usize) -> (u64, u64) {
        let (address, bytes) = ask::address_range(self.words[0], self.words[1]);
        if let Some(ipc::Keys { file, digest, offset }) = self.ipc_handle(handle).map(ipc::Handle::exported) {
            self.recorder.record(Export { address, bytes, file, digest, offset });
        }
        (address, bytes)
    }

    fn imported(&self, call: NativeCall, leading_bytes: u64) {
        let ipc::Keys { file, digest, offset } = ipc::end_import();
        let NativeCall { subject: address, bytes, device, .. } = call;
        ask::define_device(self.recorder, device, None);
        self.recorder.record(Import {
            origin: definitions::origin(self.recorder, 0),
            address,
            bytes,
            file,
            digest,
            device,
            offset,
            leading_bytes,
        });
    }

    fn allocated(&self, kind: MemoryKind, call: NativeCall, result: u32) {
        let NativeCall { subject: address, context, device, bytes, alignment, .. } = call;
        let (kind, nanos) = (kind as u64, if self.by_program { sampling::nanos() } else { 0 });
        if [0, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, ZE_RESULT_ERROR_UNSUPPORTED_SIZE].contains(&result) {
            ask::define_device(self.recorder, device, None);
        }
        if result == 0 {
            let (id, page_bytes) = ask::allocation_properties(context, address);
            let needs_origin = kind == MemoryKind::Device as u64 && !self.by_program && !ur::is_allocating();
            let origin = if needs_origin { crate::locations::origin(self.recorder) } else { 0 };
            self.recorder.record(SlabCreate { address, bytes, kind, device, id, page_bytes, origin });
            residency::note_allocation(address, device);
            ur::note_native_context(context);
        }
        let alloc = Alloc {
            address,
            bytes,
            kind,
            context,
            device,
            alignment,
            result: result.into(),
            nanos,
            ..Alloc::default()
        };
        if self.by_program {
            blind_spots::check_xpti(self.recorder);
            self.recorder.record(Alloc { origin: self.origin(), role: role::NATIVE, ..alloc });
        } else if result != 0 {
            ur::note_refusal(ur::Refusal::Alloc(alloc));
        }
    }

    fn created(&self, kind: ObjectKind, call: NativeCall) {
        let layer = if self.by_program { Layer::LevelZero } else { Layer::Adapter };
        let is_event = kind == ObjectKind::Event;
        if kind == ObjectKind::Context {
            ur::note_native_context(call.subject);
        }
        if !is_event {
            ask::define_device(self.recorder, call.device, None);
        }
        let origin =
            if is_event && !(self.by_program && EVENTS.add()) { 0 } else { definitions::origin(self.recorder, 0) };
        self.recorder.record(ObjectCreate {
            origin,
            handle: call.subject,
            kind: kind as u64,
            layer: layer as u64,
            parent: call.context,
            device: call.device,
        });
        if self.by_program && matches!(kind, ObjectKind::Queue | ObjectKind::CommandList) {
            work::record_order(self.recorder, Function::ALL[self.function], call.subject, || self.behind(2));
        }
    }

    fn created_code(&self, kind: ObjectKind, call: NativeCall) {
        match kind {
            ObjectKind::Module => code_sizes::record_module(self.recorder, call.subject, call.device),
            ObjectKind::Kernel => {
                // SAFETY: the driver has just found a kernel by this C string.
                let name = unsafe { os::c_bytes(self.behind::<ze_kernel_desc_t>(1).pKernelName) };
                self.recorder.kernel_names.set(call.subject, definitions::text(self.recorder, name));
                code_sizes::record_kernel(self.recorder, call.subject, self.words[0], name);
            }
            _ => {}
        }
    }

    /// Records the memory of an object that has some, and returns its size.
    fn created_memory(&self, kind: ObjectKind, call: NativeCall) -> u64 {
        let NativeCall { subject: handle, context, mut device, .. } = call;
        let (kind, bytes) = match kind {
            ObjectKind::Image => {
                (MemoryKind::Image as u64, self.behind::<ze_image_desc_t>(2).packed_bytes().unwrap_or(0))
            }
            ObjectKind::PhysicalMemory => {
                let description = self.behind::<ze_physical_mem_desc_t>(2);
                if description.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST != 0 {
                    device = 0;
                }
                (MemoryKind::Physical as u64, description.size as u64)
            }
            _ => return 0,
        };
        self.recorder.record(SlabCreate { address: handle, bytes, kind, device, ..SlabCreate::default() });
        if kind == MemoryKind::Image as u64 && self.by_program {
            self.recorder.record(StorageCreate {
                origin: self.origin(),
                handle,
                bytes,
                kind,
                context,
                device,
                ..StorageCreate::default()
            });
        }
        bytes
    }
}

/// Whether the result answers a question, and so is no failure.
fn is_answer(result: u32) -> bool {
    matches!(
        result,
        ZE_RESULT_NOT_READY
            | ZE_RESULT_QUERY_TRUE
            | ZE_RESULT_QUERY_FALSE
            | ZE_RESULT_QUERY_TRUE_EXP
            | ZE_RESULT_QUERY_FALSE_EXP
    )
}

fn is_out_of_memory_or_lost(result: u32) -> bool {
    matches!(
        result,
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY | ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY | ZE_RESULT_ERROR_DEVICE_LOST
    )
}
