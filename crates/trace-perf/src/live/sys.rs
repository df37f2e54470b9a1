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
const THREAD_IS_CGROUP: libc::c_ulong = 4;
/// Offsets in `struct perf_event_mmap_page`.
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

mod ioctl {
    nix::ioctl_write_int_bad!(enable, nix::request_code_none!(b'$', 0));
    nix::ioctl_write_int_bad!(disable, nix::request_code_none!(b'$', 1));
    nix::ioctl_write_int_bad!(set_output, nix::request_code_none!(b'$', 5));
    nix::ioctl_read_bad!(id, nix::request_code_read!(b'$', 7, size_of::<usize>()), u64);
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
    pub(super) fn open(
        attr: &Attr,
        (thread, cpu): (Option<u32>, Option<u32>),
        leader: Option<&Self>,
        cgroup: Option<&File>,
    ) -> io::Result<Self> {
        let mut attr = attr.encode();
        let [thread, cpu] = [thread, cpu].map(|id| id.map_or(-1, u32::cast_signed));
        let (thread, flags) = match cgroup {
            Some(folder) => (folder.as_raw_fd(), CLOSE_ON_EXEC | THREAD_IS_CGROUP),
            None => (thread, CLOSE_ON_EXEC),
        };
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: `attr` is as long as its size field says, and outlives the call.
        let fd = unsafe {
            libc::syscall(libc::SYS_perf_event_open, attr.as_mut_ptr(), thread, cpu, leader, flags)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just returned this descriptor, so nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd as libc::c_int) }))
    }

    pub(super) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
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

    /// The number by which records name the event.
    pub(super) fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the request writes one 64-bit word, which outlives the call.
        unsafe { ioctl::id(self.0.as_raw_fd(), &mut id) }?;
        Ok(id)
    }

    /// The records that the event has dropped, if its `read_format` is `ID | LOST`, with or without
    /// `GROUP`.
    pub(super) fn lost(&self) -> io::Result<u64> {
        // The kernel lets a group's counts take 16 KiB.
        let (mut words, id) = (vec![[0; 8]; 2048], self.id()?);
        let count = (&self.0).read(words.as_flattened_mut())? / 8;
        let own = words[..count].rchunks_exact(3).find(|entry| entry[1] == id.to_ne_bytes());
        Ok(own.map_or(0, |entry| u64::from_ne_bytes(entry[2])))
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
    /// In a buffer that is written backward, where the head was when it was last read.
    last_head: u64,
}

impl Ring {
    /// `data_size` is a power of two, and at least a page.
    pub(super) fn map(event: &Descriptor, data_size: usize, overwrites: bool) -> io::Result<Self> {
        let page_size = host::page_size();
        let length = data_size
            .checked_add(page_size)
            .and_then(NonZeroUsize::new)
            .ok_or(io::ErrorKind::InvalidInput)?;
        // Being writable tells the kernel not to overwrite what has not been read.
        let mut protection = ProtFlags::PROT_READ;
        protection.set(ProtFlags::PROT_WRITE, !overwrites);
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { mmap(None, length, protection, MapFlags::MAP_SHARED, event, 0) }?;
        Ok(Self { start, page_size, data_size, last_head: 0 })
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
        self.copy(tail, size, out);
        self.position(DATA_TAIL).store(head, Ordering::Release);
    }

    /// What is new in a buffer that is written backward, from the newest record on.
    ///
    /// Pausing the buffer would drop the samples that come meanwhile. So the kernel writes on, and
    /// the oldest bytes of the copy are cut off if it may have reached them.
    pub(super) fn newest_first(&mut self, is_written: bool) -> Vec<u8> {
        const LONGEST_RECORD: usize = 1 << 16;
        let (head, mut out) = (self.backward_head(), Vec::new());
        let written = std::mem::replace(&mut self.last_head, head).wrapping_sub(head) as usize;
        self.copy(head, written.min(self.data_size), &mut out);
        let meanwhile = head.wrapping_sub(self.backward_head()) as usize;
        let unfinished = if is_written { LONGEST_RECORD.min(self.data_size / 2) } else { 0 };
        out.truncate(self.data_size.saturating_sub(meanwhile.saturating_add(unfinished)));
        out
    }

    fn backward_head(&self) -> u64 {
        std::sync::atomic::fence(Ordering::Acquire);
        // SAFETY: the head is an aligned word in the first page. That is read-only here, and an
        // atomic load of 64 bits may write on a 32-bit machine, which uses only the lower half.
        let head = unsafe { self.start.as_ptr().byte_add(DATA_HEAD).cast::<u64>().read_volatile() };
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    fn copy(&self, position: u64, size: usize, out: &mut Vec<u8>) {
        let first = position as usize % self.data_size;
        let before_wrap = size.min(self.data_size - first);
        for (offset, length) in [(first, before_wrap), (0, size - before_wrap)] {
            // SAFETY: the range lies in the mapping, and the kernel leaves it alone until the tail
            // moves. Of a buffer without a tail, the caller drops what may have changed.
            let part = unsafe {
                std::slice::from_raw_parts(
                    self.start.as_ptr().byte_add(self.page_size + offset).cast(),
                    length,
                )
            };
            out.extend_from_slice(part);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.start, self.page_size + self.data_size) };
    }
}
