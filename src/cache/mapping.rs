//! Reads from a mapped cache file that survive its truncation.
//!
//! Touching a mapped page that the file no longer has, or that the disk cannot read, raises
//! SIGBUS. While a thread copies from a [`Mapping`], the handler here puts zeros in place of such
//! a page; the copy then fails its checksum like any other damage.

use std::cell::Cell;
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};

/// Linux allows a process 65,530 mappings by default, and the allocator needs some.
const MOST_MAPPINGS: usize = 48_000;

static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
static PAGE_SIZE: OnceLock<usize> = OnceLock::new();

thread_local! {
    /// The addresses that this thread is copying from.
    static COPYING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

pub struct Mapping(memmap2::MmapRaw);

impl Mapping {
    /// Maps `len` bytes of `file`. The mapping keeps the file's locks after it is closed.
    pub fn new(file: &File, len: u64) -> Option<Self> {
        PAGE_SIZE.get_or_init(install_handler);
        if MAPPINGS.load(Ordering::Relaxed) >= MOST_MAPPINGS {
            return None;
        }
        let map = memmap2::MmapOptions::new().len(len as usize).map_raw_read_only(file).ok()?;
        MAPPINGS.fetch_add(1, Ordering::Relaxed);
        Some(Self(map))
    }

    /// Appends `len` bytes from `offset` to `out`, if they lie within the mapping.
    pub fn copy(&self, offset: usize, len: usize, out: &mut Vec<u8>) -> bool {
        if offset.checked_add(len).is_none_or(|end| end > self.0.len()) {
            return false;
        }
        out.reserve(len);
        let start = self.0.as_ptr() as usize + offset;
        COPYING.set((start, start + len));
        compiler_fence(Ordering::SeqCst);
        // SAFETY: both ranges were checked above. No reference to the mapped bytes is made, so
        // another process writing to them can only change what is copied, which callers verify.
        unsafe {
            let to = out.as_mut_ptr().add(out.len());
            std::ptr::copy_nonoverlapping(self.0.as_ptr().add(offset), to, len);
            out.set_len(out.len() + len);
        }
        compiler_fence(Ordering::SeqCst);
        COPYING.set((0, 0));
        true
    }

    /// Asks the processor to begin finding and loading bytes that are about to be copied. Their
    /// ends are enough: the wait is mostly for the pages' addresses.
    pub fn prefetch(&self, offset: usize, len: usize) {
        for _address in [offset, offset + len].map(|at| self.0.as_ptr().wrapping_add(at)) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: it is only a hint, and faults on no address.
            unsafe {
                std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T1);
            }
        }
    }

    /// Reads the file and fills the page tables now, in one call and not a fault at a time.
    pub fn populate(&self, offset: usize, len: usize) {
        // Without it, pages are read when they are first touched.
        self.0.advise_range(memmap2::Advice::PopulateRead, offset, len).ok();
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Returns the page size, which the handler cannot ask for.
fn install_handler() -> usize {
    // SAFETY: a zeroed `sigaction` is valid, and the handler makes only system calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
        libc::sysconf(libc::_SC_PAGESIZE) as usize
    }
}

extern "C" fn on_bus_error(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let (start, end) = COPYING.get();
    let page = PAGE_SIZE.get().copied().unwrap_or(1);
    // SAFETY: the kernel passes a valid `info`. The page that is replaced lies within a mapping
    // that this thread has borrowed, and is unmapped with it.
    unsafe {
        let address = (*info).si_addr() as usize / page * page;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let mended = (start / page * page..end).contains(&address)
            && libc::mmap(address as _, page, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED;
        if !mended {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
