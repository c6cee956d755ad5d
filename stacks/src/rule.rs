//! Reduces a function's `.eh_frame` entry to what it takes to find its caller.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, LittleEndian, Operation, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, X86_64,
};

use crate::image::Image;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

/// How to leave a frame. Its return address is the word below its end.
#[derive(Clone, Copy)]
pub struct Rule {
    pub end: FrameEnd,
    pub callers_bp: SavedBp,
}

/// The caller's stack pointer: DWARF's canonical frame address.
#[derive(Clone, Copy)]
pub enum FrameEnd {
    SpPlus(i32),
    BpPlus(i32),
    /// GCC's form for a function that realigns its stack.
    StoredNearBp(i32),
}

#[derive(Clone, Copy)]
pub enum SavedBp {
    Unchanged,
    AtEndPlus(i32),
    AtBpPlus(i32),
    Lost,
}

/// A fraction of gimli's default size, with no allocation: the thread's stack may be small.
struct SmallStorage;

impl UnwindContextStorage<usize> for SmallStorage {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl Rule {
    /// The rule for the frame at `address`. `None` ends the unwind: at an outermost frame, a signal frame, or tables
    /// that we cannot use.
    pub fn find(image: &Image, address: usize) -> Option<Self> {
        let header = image.eh_frame_hdr()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
        let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let section = EhFrame::new(image.bytes_from(start as usize)?, LittleEndian);
        let bases = bases.set_eh_frame(start);
        let entry = header.table()?.fde_for_address(&section, &bases, address as u64, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::<usize, SmallStorage>::new_in();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;
        if row.register(X86_64::RA) != RegisterRule::Offset(-8) {
            return None;
        }

        let encoding = entry.cie().encoding();
        let end = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => match register {
                X86_64::RSP => FrameEnd::SpPlus(offset.try_into().ok()?),
                X86_64::RBP => FrameEnd::BpPlus(offset.try_into().ok()?),
                _ => return None,
            },
            CfaRule::Expression(expression) => match bp_relative(expression, &section, encoding)? {
                (offset, Access::Address) => FrameEnd::BpPlus(offset),
                (offset, Access::Load) => FrameEnd::StoredNearBp(offset),
            },
        };
        let callers_bp = match row.register(X86_64::RBP) {
            // gimli also says `Undefined` of a register that the function never touches.
            RegisterRule::Undefined | RegisterRule::SameValue => SavedBp::Unchanged,
            RegisterRule::Offset(offset) => SavedBp::AtEndPlus(offset.try_into().ok()?),
            RegisterRule::Expression(expression) => match bp_relative(expression, &section, encoding) {
                Some((offset, Access::Address)) => SavedBp::AtBpPlus(offset),
                _ => SavedBp::Lost,
            },
            _ => SavedBp::Lost,
        };
        Some(Self { end, callers_bp })
    }
}

enum Access {
    Address,
    Load,
}

/// Recognises the expressions `rbp + offset` and `*(rbp + offset)`.
fn bp_relative(expression: UnwindExpression<usize>, section: &Section, encoding: Encoding) -> Option<(i32, Access)> {
    let mut operations = expression.get(section).ok()?.operations(encoding);
    let Operation::RegisterOffset { register: X86_64::RBP, offset, .. } = operations.next().ok()?? else {
        return None;
    };
    let access = match (operations.next().ok()?, operations.next().ok()?) {
        (None, None) => Access::Address,
        (Some(Operation::Deref { size: 8, .. }), None) => Access::Load,
        _ => return None,
    };
    Some((offset.try_into().ok()?, access))
}
