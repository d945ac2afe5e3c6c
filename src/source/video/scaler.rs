//! Converts frames from one form to another, with FFmpeg's swscale.

use ffmpeg_next::software::scaling::{Context, Flags};
use ffmpeg_next::{ffi, frame};

use super::form::FrameForm;
use crate::base::error::{Result, error};

/// The conversions that one frame may need.
const MAX_CONTEXTS: usize = 3;

/// Keeps the contexts of the last conversions, each with its two forms. They are slow to make.
#[derive(Default)]
pub struct Scaler(Vec<([FrameForm; 2], Context)>);

// SAFETY: a context belongs to no thread, and is used only through `&mut`.
unsafe impl Send for Scaler {}

impl Scaler {
    /// Converts a frame whose form is `from`. Two planar forms must agree in their matrix and range.
    pub fn convert(&mut self, frame: &frame::Video, from: FrameForm, to: FrameForm) -> Result<frame::Video> {
        let failed = |fault| {
            error!(
                Sample,
                "cannot convert a frame of {} in {:?} to {}: {fault}", from.size, from.format, to.size
            )
        };
        let known = self.0.iter().position(|(forms, _)| *forms == [from, to]);
        if known.is_none() {
            self.0.truncate(MAX_CONTEXTS - 1);
            self.0.insert(0, ([from, to], new_context(from, to).map_err(failed)?));
        }
        let mut converted = frame::Video::empty();
        self.0[known.unwrap_or(0)].1.run(frame, &mut converted).map_err(failed)?;
        Ok(converted)
    }
}

fn new_context(from: FrameForm, to: FrameForm) -> Result<Context, ffmpeg_next::Error> {
    let filter = if from.size == to.size { Flags::POINT } else { Flags::BICUBIC | Flags::BITEXACT };
    let flags = filter | Flags::ACCURATE_RND | Flags::FULL_CHR_H_INT;
    let [(from_width, from_height), (width, height)] =
        [from, to].map(|form| (form.size.width as u32, form.size.height as u32));
    let mut context = Context::get(from.format, from_width, from_height, to.format, width, height, flags)?;
    let space = if to.is_planar() { to.space } else { from.space };
    let [is_from_full, is_to_full] = [from, to].map(|form| i32::from(form.is_full_range));
    // SAFETY: the context is ours, and any number gives one of the static tables.
    unsafe {
        let table = ffi::sws_getCoefficients(ffi::AVColorSpace::from(space) as i32);
        ffi::sws_setColorspaceDetails(
            context.as_mut_ptr(),
            table,
            is_from_full,
            table,
            is_to_full,
            0,
            1 << 16,
            1 << 16,
        );
    }
    Ok(context)
}
