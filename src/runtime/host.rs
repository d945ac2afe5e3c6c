//! Host memory that several threads fill side by side.

use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::Pod;
use bytesize::ByteSize;
use memmap2::{MmapMut, MmapRaw};

use super::budget::Allocator;
use crate::base::error::{Result, error};

/// A view of initialised bytes whose owner keeps them alive and in place.
pub struct RawBytes {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the bytes are plain data, and every access to them is an unsafe call that rules out races.
unsafe impl Send for RawBytes {}
// SAFETY: a shared view reaches the bytes only through unsafe calls, whose callers rule out races.
unsafe impl Sync for RawBytes {}

impl RawBytes {
    /// # Safety
    /// `len` bytes at `start` are readable and writable for as long as the result lives.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of `range`, which is checked to lie within the view.
    pub fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside {}", self.len);
        self.start.as_ptr().wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing writes to the bytes in `range` while the result lives.
    pub unsafe fn get<T: Pod>(&self, range: Range<usize>) -> &[T] {
        // SAFETY: `pointer` checks the range, and the caller rules out writers.
        bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(self.pointer(&range), range.len()) })
    }

    /// # Safety
    /// Nothing else reads or writes the bytes in `range` while the result lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn get_mut<T: Pod>(&self, range: Range<usize>) -> &mut [T] {
        // SAFETY: `pointer` checks the range, and the caller rules out all other access.
        bytemuck::cast_slice_mut(unsafe { std::slice::from_raw_parts_mut(self.pointer(&range), range.len()) })
    }
}

/// Pages straight from the system. Unlike heap blocks they cannot fragment, and they return to the
/// system the moment that they are freed.
pub struct HostBuffer {
    bytes: RawBytes,
    _map: MmapRaw,
}

impl HostBuffer {
    pub fn new(len: usize) -> Result<Self> {
        let map = MmapRaw::from(MmapMut::map_anon(len.max(1)).map_err(|cause| {
            error!(Overload, "the system refused {} of memory: {cause}", ByteSize(len as u64))
                .with_help("lower `limits.memory`, `prefetch` or `batch_size`")
        })?);
        // Only a hint: large pages save faults and TLB misses on the tensors.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = NonNull::new(map.as_mut_ptr()).expect("a mapping is not null");
        // SAFETY: the mapping is writable, and lives beside the view.
        Ok(Self { bytes: unsafe { RawBytes::new(start, len) }, _map: map })
    }
}

impl std::ops::Deref for HostBuffer {
    type Target = RawBytes;

    fn deref(&self) -> &RawBytes {
        &self.bytes
    }
}

/// A heap allocation that is aligned for any element, for the many tensors too small to take pages of their own.
pub struct HeapBuffer {
    bytes: RawBytes,
    _words: Vec<u64>,
}

impl HeapBuffer {
    /// Copies `len` bytes from `start`.
    ///
    /// # Safety
    /// `len` bytes at `start` are readable, and nothing writes to them during the call.
    pub unsafe fn copy_of(start: *const u8, len: usize) -> Self {
        let mut words = vec![0u64; len.div_ceil(8)];
        let copy = NonNull::new(words.as_mut_ptr().cast::<u8>()).expect("a vector's pointer is not null");
        // SAFETY: the words are new, and hold at least `len` bytes. They live beside the view, and are not touched
        // again but through it.
        let bytes = unsafe {
            copy.as_ptr().copy_from_nonoverlapping(start, len);
            RawBytes::new(copy, len)
        };
        Self { bytes, _words: words }
    }
}

impl std::ops::Deref for HeapBuffer {
    type Target = RawBytes;

    fn deref(&self) -> &RawBytes {
        &self.bytes
    }
}

/// Allocates [`HostBuffer`]s.
pub struct HostAllocator;

impl Allocator for HostAllocator {
    type Buffer = HostBuffer;

    async fn allocate(&self, bytes: usize) -> Result<HostBuffer> {
        HostBuffer::new(bytes)
    }
}

/// Hands out consecutive slices of a scratch buffer.
pub struct BumpAllocator<'a>(pub &'a mut [u8]);

impl<'a> BumpAllocator<'a> {
    /// The bytes that a slice of `count` elements uses up: whole cache lines.
    pub fn bytes<T>(count: usize) -> usize {
        (count * size_of::<T>()).next_multiple_of(64)
    }

    /// The next `count` elements, with whatever the buffer held before. Panics if they do not fit.
    pub fn take<T: Pod>(&mut self, count: usize) -> &'a mut [T] {
        let (taken, rest) = std::mem::take(&mut self.0).split_at_mut(Self::bytes::<T>(count));
        self.0 = rest;
        bytemuck::cast_slice_mut(&mut taken[..count * size_of::<T>()])
    }
}
