//! `perf_event_open`, its ioctls and its ring buffer.

#![allow(unsafe_code, reason = "these system calls have no safe wrappers")]

use std::ffi::{CString, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::attr::Attr;
use crate::host;

const CLOSE_ON_EXEC: libc::c_ulong = 8;
/// Offsets in `struct perf_event_mmap_page`.
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

mod ioctl {
    nix::ioctl_write_int_bad!(enable, nix::request_code_none!(b'$', 0));
    nix::ioctl_write_int_bad!(disable, nix::request_code_none!(b'$', 1));
    nix::ioctl_write_int_bad!(set_output, nix::request_code_none!(b'$', 5));
    nix::ioctl_write_ptr_bad!(
        set_filter,
        nix::request_code_write!(b'$', 6, size_of::<usize>()),
        libc::c_char
    );
}

/// One event on one CPU or thread.
pub(super) struct Descriptor(File);

impl Descriptor {
    /// `None` stands for every thread, and for every CPU.
    pub(super) fn open(attr: &Attr, thread: Option<u32>, cpu: Option<u32>) -> io::Result<Self> {
        let mut attr = attr.encode();
        let [thread, cpu, no_group] = [thread, cpu, None].map(|id| id.map_or(-1, u32::cast_signed));
        // SAFETY: `attr` is as long as its size field says, and outlives the call.
        let fd = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                attr.as_mut_ptr(),
                thread,
                cpu,
                no_group,
                CLOSE_ON_EXEC,
            )
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just returned this descriptor, so nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd as libc::c_int) }))
    }

    pub(super) fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled { ioctl::enable } else { ioctl::disable };
        // SAFETY: both requests take an integer, and touch no memory.
        unsafe { request(self.0.as_raw_fd(), 0) }?;
        Ok(())
    }

    /// Sends this event's records to the ring buffer of `owner`.
    pub(super) fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request takes a descriptor, and touches no memory.
        unsafe { ioctl::set_output(self.0.as_raw_fd(), owner.0.as_raw_fd()) }?;
        Ok(())
    }

    pub(super) fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the request reads a C string, which outlives the call.
        unsafe { ioctl::set_filter(self.0.as_raw_fd(), filter.as_ptr()) }?;
        Ok(())
    }

    /// The count, and the words that `read_format` adds. Those that it lacks are 0, as are all for a
    /// pinned event that found no counter.
    pub(super) fn read(&self) -> io::Result<[u64; 3]> {
        let mut words = [[0; 8]; 3];
        let _size = (&self.0).read(words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A page of positions, then the buffer into which the kernel writes records.
pub(super) struct Ring {
    start: NonNull<c_void>,
    page_size: usize,
    data_size: usize,
}

impl Ring {
    /// `data_size` is a power of two, and at least a page.
    pub(super) fn map(event: &Descriptor, data_size: usize) -> io::Result<Self> {
        let page_size = host::page_size();
        let length = data_size
            .checked_add(page_size)
            .and_then(NonZeroUsize::new)
            .ok_or(io::ErrorKind::InvalidInput)?;
        // Being writable tells the kernel not to overwrite what has not been read.
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { mmap(None, length, protection, MapFlags::MAP_SHARED, event, 0) }?;
        Ok(Self { start, page_size, data_size })
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both positions are aligned words in the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.start.as_ptr().byte_add(offset).cast()) }
    }

    /// Moves the finished records to the end of `out`.
    pub(super) fn drain(&mut self, out: &mut Vec<u8>) {
        let head = self.position(DATA_HEAD).load(Ordering::Acquire);
        let tail = self.position(DATA_TAIL).load(Ordering::Relaxed);
        // A 32-bit kernel lets the positions wrap at 4 GiB.
        let size = (head.wrapping_sub(tail) as u32 as usize).min(self.data_size);
        let first = tail as usize % self.data_size;
        let before_wrap = size.min(self.data_size - first);
        for (offset, length) in [(first, before_wrap), (0, size - before_wrap)] {
            // SAFETY: the range lies in the mapping, and the kernel leaves it alone until the tail moves.
            let part = unsafe {
                std::slice::from_raw_parts(
                    self.start.as_ptr().byte_add(self.page_size + offset).cast(),
                    length,
                )
            };
            out.extend_from_slice(part);
        }
        self.position(DATA_TAIL).store(head, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.start, self.page_size + self.data_size) };
    }
}
