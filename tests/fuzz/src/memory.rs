//! The allocations of one call, and the faults that can be injected into their pointers.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::null_mut;

use crate::types::tlet_buf;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Input,
    /// An output of the scalar type or its real type.
    FloatOutput,
    OtherOutput,
    Workspace,
    /// A struct to read, or the report. Its bytes are not compared, since it may have padding.
    Struct,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Null,
    Misaligned,
    /// The length is one less. It applies only where a length is passed.
    Short,
    /// An output gets the address of the allocation with this lower index.
    Overlap(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub allocation_index: usize,
    pub kind: FaultKind,
}

pub struct Allocation {
    /// The name by which a report identifies it.
    pub argument: &'static str,
    pub role: Role,
    pub is_nullable: bool,
    pub alignment: usize,
    /// Its key among the arrays that persist between calls, if it is one.
    pub(crate) key: Option<&'static str>,
    pub(crate) initial_bytes: Vec<u8>,
    data: *mut u8,
    layout: Layout,
}

impl Allocation {
    pub fn is_output(&self) -> bool {
        !matches!(self.role, Role::Input | Role::Struct)
    }

    pub(crate) fn get_bytes(&self) -> &[u8] {
        // SAFETY: these bytes were initialized, and the call has returned.
        unsafe { std::slice::from_raw_parts(self.data, self.initial_bytes.len()) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `Memory::allocate` allocated `data` with this layout.
        unsafe { dealloc(self.data, self.layout) };
    }
}

#[derive(Default)]
pub struct Memory {
    pub allocations: Vec<Allocation>,
    pub fault: Option<Fault>,
    /// The minimum size of each allocation.
    min_size: usize,
}

impl Memory {
    /// Frees the arguments of the last call. A `fault` must refer to a repetition of that call.
    pub fn reset(&mut self, fault: Option<Fault>) {
        // An output that aliases an argument which the routine ignores is accepted, so it has to fit.
        self.min_size = match fault {
            Some(Fault { allocation_index, kind: FaultKind::Overlap(_) }) => {
                self.allocations[allocation_index].layout.size()
            }
            _ => 1,
        };
        self.allocations.clear();
        self.fault = fault;
    }

    /// Copies `values` to a new allocation, and applies the fault if it is for that one.
    pub fn allocate<U: Copy>(
        &mut self,
        argument: &'static str,
        role: Role,
        values: &[U],
    ) -> tlet_buf<U> {
        let (size, len) = (size_of_val(values), values.len());
        let layout = Layout::from_size_align(size.max(self.min_size), align_of::<u64>()).unwrap();
        // SAFETY: the layout is not empty, and has space for `values`. Only a struct has padding.
        let (data, initial_bytes) = unsafe {
            let data = alloc(layout);
            assert!(!data.is_null());
            data.cast::<U>().copy_from_nonoverlapping(values.as_ptr(), len);
            let compared_size = if role == Role::Struct { 0 } else { size };
            (data, std::slice::from_raw_parts(data, compared_size).to_vec())
        };
        let alignment = align_of::<U>();
        let allocation = Allocation {
            argument,
            role,
            is_nullable: false,
            alignment,
            key: None,
            initial_bytes,
            data,
            layout,
        };
        let fault = self.fault.filter(|fault| fault.allocation_index == self.allocations.len());
        let (data, len) = match fault.map(|fault| fault.kind) {
            Some(FaultKind::Null) => (null_mut(), len),
            Some(FaultKind::Misaligned) if alignment > 1 => (data.wrapping_add(1), len),
            Some(FaultKind::Short) => (data, len.saturating_sub(1)),
            Some(FaultKind::Overlap(index)) if allocation.is_output() => {
                (self.allocations[index].data, len)
            }
            _ => (data, len),
        };
        self.allocations.push(allocation);
        tlet_buf { data: data.cast(), len }
    }

    pub fn allocate_list<U: Copy>(&mut self, argument: &'static str, values: &[U]) -> *const U {
        self.allocate(argument, Role::Input, values).data
    }

    pub fn allocate_struct<S: Copy>(&mut self, argument: &'static str, value: S) -> *mut S {
        self.allocate(argument, Role::Struct, &[value]).data
    }

    pub fn get_last(&mut self) -> &mut Allocation {
        self.allocations.last_mut().unwrap()
    }

    /// Records that the last allocation may be replaced by NULL, and passes its pointer through.
    pub fn mark_nullable<P>(&mut self, pointer: P) -> P {
        self.get_last().is_nullable = true;
        pointer
    }

    /// The address of the last allocation, without the fault.
    pub fn get_last_address<S>(&mut self) -> *const S {
        self.get_last().data.cast()
    }
}
