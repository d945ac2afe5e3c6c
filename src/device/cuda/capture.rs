//! Tells whether the program is capturing a CUDA graph.
//!
//! CUDA answers that only for a given stream, so the program names the streams on which it captures.

use std::collections::BTreeSet;

use parking_lot::RwLock;

use super::driver::{CudaHandle, Driver};

/// `CU_STREAM_CAPTURE_STATUS_NONE`
const NOT_CAPTURING: i32 = 0;

static STREAMS: RwLock<BTreeSet<CudaHandle>> = RwLock::new(BTreeSet::new());

/// Names a `CUstream` on which the program may capture graphs, so that a tensor which was left
/// [for CUDA](crate::Spec::for_cuda) can be dropped during a capture.
///
/// # Safety
/// The stream is valid for as long as any such tensor exists.
pub unsafe fn add_cuda_capture_stream(stream: *mut std::ffi::c_void) {
    STREAMS.write().insert(stream.addr());
}

/// Whether one of the named streams is capturing, or cannot say.
pub fn is_under_way(driver: &Driver) -> bool {
    STREAMS.read().iter().any(|&stream| {
        let mut status = NOT_CAPTURING;
        // SAFETY: whoever named the stream keeps it valid. Asking does not disturb a capture.
        unsafe { driver.capture_status(stream, &mut status) }.is_err() || status != NOT_CAPTURING
    })
}
