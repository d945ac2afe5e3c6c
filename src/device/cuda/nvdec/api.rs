//! The part of NVIDIA's decoding API that feedmill uses, loaded at run time. The types are those of `nvcuvid.h` and
//! `cuviddec.h`.

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::sync::LazyLock;

use bytemuck::Zeroable;
use libloading::Library;

use crate::base::error::{Result, error};
use crate::device::cuda::driver::{CudaError, CudaHandle, CudaResult, functions};
use crate::device::video::VideoCodec;

/// `cudaVideoChromaFormat_420`
pub const CHROMA_420: c_int = 1;
/// `cudaVideoCreate_PreferCUVID`
pub const PREFER_ENGINES: c_ulong = 4;
/// `CUVID_PKT_ENDOFPICTURE`. The parser then does not wait for the next packet.
pub const END_OF_PICTURE: c_ulong = 8;
/// `cuvidDecodeStatus_InProgress` and `cuvidDecodeStatus_Success`
pub const IN_PROGRESS: c_int = 1;
pub const SUCCESS: c_int = 2;

/// `cudaVideoCodec`
pub fn codec_number(codec: VideoCodec) -> c_int {
    match codec {
        VideoCodec::H264 => 4,
        VideoCodec::Hevc => 8,
        VideoCodec::Vp9 => 10,
    }
}

/// `cudaVideoSurfaceFormat_NV12`, or `cudaVideoSurfaceFormat_P016` for more than 8 bits.
pub fn surface_format(depth: u32) -> c_int {
    (depth > 8).into()
}

/// `CUVIDDECODECAPS`
#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Capabilities {
    pub codec: c_int,
    pub chroma: c_int,
    pub bits_above_8: c_uint,
    pub unused: [c_uint; 3],
    pub is_supported: u8,
    pub engines: u8,
    /// A bit for each surface format.
    pub surface_formats: u16,
    pub max_size: [c_uint; 2],
    pub max_macroblocks: c_uint,
    pub min_size: [u16; 2],
    pub unused_tail: [c_uint; 11],
}

/// `CUVIDDECODECREATEINFO`. Sizes have the width first.
#[repr(C)]
#[derive(Zeroable)]
pub struct DecoderSettings {
    pub size: [c_ulong; 2],
    pub surfaces: c_ulong,
    pub codec: c_int,
    pub chroma: c_int,
    pub flags: c_ulong,
    pub bits_above_8: c_ulong,
    pub is_intra_only: c_ulong,
    pub max_size: [c_ulong; 2],
    pub unused: c_ulong,
    /// Left, top, right and bottom.
    pub source_area: [i16; 4],
    pub surface_format: c_int,
    pub deinterlacing: c_int,
    pub target_size: [c_ulong; 2],
    pub output_surfaces: c_ulong,
    pub lock: CudaHandle,
    pub target_area: [i16; 4],
    pub unused_tail: [c_ulong; 5],
}

/// `CUVIDRECONFIGUREDECODERINFO`
#[repr(C)]
#[derive(Zeroable)]
pub struct DecoderChange {
    pub size: [c_uint; 2],
    pub target_size: [c_uint; 2],
    pub surfaces: c_uint,
    pub unused: [c_uint; 12],
    pub source_area: [i16; 4],
    pub target_area: [i16; 4],
    pub unused_tail: [c_uint; 11],
}

/// `CUVIDEOFORMAT`, as far as it is read.
#[repr(C)]
pub struct SequenceHeader {
    unused: [c_uint; 3],
    pub is_progressive: u8,
    /// Of luma and of chroma.
    pub bits_above_8: [u8; 2],
    pub min_surfaces: u8,
    pub coded_size: [c_uint; 2],
    /// Left, top, right and bottom.
    pub shown_area: [c_int; 4],
    pub chroma: c_int,
}

/// `CUVIDPICPARAMS`, as far as it is read.
#[repr(C)]
pub struct PictureParameters {
    pub macroblocks: [c_int; 2],
    pub surface: c_int,
    pub is_field: c_int,
}

/// `CUVIDPARSERDISPINFO`, as far as it is read.
#[repr(C)]
pub struct ShownPicture {
    pub surface: c_int,
}

/// A parser calls these while it reads a packet. They give 0 to fail.
type Callback<T> = Option<unsafe extern "system" fn(*mut c_void, *const T) -> c_int>;

/// `CUVIDPARSERPARAMS`
#[repr(C)]
pub struct ParserSettings {
    pub codec: c_int,
    pub surfaces: c_uint,
    pub unused: [c_uint; 8],
    pub context: *mut c_void,
    pub on_sequence: Callback<SequenceHeader>,
    pub on_coded_picture: Callback<PictureParameters>,
    pub on_shown_picture: Callback<ShownPicture>,
    pub unused_tail: [usize; 8],
}

/// `CUVIDSOURCEDATAPACKET`
#[repr(C)]
pub struct ParserInput {
    pub flags: c_ulong,
    pub len: c_ulong,
    pub bytes: *const u8,
    pub time: i64,
}

/// `CUVIDPROCPARAMS`
#[repr(C)]
#[derive(Zeroable)]
pub struct MapSettings {
    pub is_progressive: c_int,
    pub unused: [c_uint; 13],
    pub stream: CudaHandle,
    pub unused_tail: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`
#[repr(C)]
#[derive(Zeroable)]
pub struct PictureStatus {
    pub status: c_int,
    unused: [c_uint; 31],
    unused_tail: [usize; 8],
}

functions! {
    Nvcuvid;
    capabilities = "cuvidGetDecoderCaps" (capabilities: &mut Capabilities);
    create_parser = "cuvidCreateVideoParser" (parser: &mut CudaHandle, settings: &mut ParserSettings);
    parse = "cuvidParseVideoData" (parser: CudaHandle, input: &mut ParserInput);
    destroy_parser = "cuvidDestroyVideoParser" (parser: CudaHandle);
    create_decoder = "cuvidCreateDecoder" (decoder: &mut CudaHandle, settings: &mut DecoderSettings);
    change_decoder = "cuvidReconfigureDecoder" (decoder: CudaHandle, change: &mut DecoderChange);
    destroy_decoder = "cuvidDestroyDecoder" (decoder: CudaHandle);
    decode = "cuvidDecodePicture" (decoder: CudaHandle, picture: *const PictureParameters);
    status = "cuvidGetDecodeStatus" (decoder: CudaHandle, surface: c_int, status: &mut PictureStatus);
    map = "cuvidMapVideoFrame64" (
        decoder: CudaHandle, surface: c_int, address: &mut u64, stride: &mut c_uint, settings: &mut MapSettings
    );
    unmap = "cuvidUnmapVideoFrame64" (decoder: CudaHandle, address: u64);
}

/// The library, or why it cannot be loaded. It is never unloaded.
static NVCUVID: LazyLock<Result<Nvcuvid>> = LazyLock::new(|| {
    // SAFETY: loading the library only sets up its own state.
    let library = unsafe { Library::new("libnvcuvid.so.1") }.map_err(|cause| {
        error!(Device, "cannot load NVIDIA's library for video: {cause}").with_help(
            "install the driver's libnvcuvid; in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES",
        )
    })?;
    Ok(Nvcuvid::of(library))
});

impl Nvcuvid {
    pub fn get() -> Result<&'static Self> {
        NVCUVID.as_ref().map_err(Clone::clone)
    }
}

#[cfg(all(test, unix, target_pointer_width = "64"))]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// The numbers are what a C compiler gives for NVIDIA's headers.
    #[test]
    fn the_types_lie_in_memory_as_in_c() {
        assert_eq!([size_of::<Capabilities>(), offset_of!(Capabilities, min_size)], [88, 40]);
        assert_eq!([size_of::<DecoderSettings>(), offset_of!(DecoderSettings, target_size)], [176, 96]);
        assert_eq!([size_of::<DecoderChange>(), offset_of!(DecoderChange, source_area)], [128, 68]);
        assert_eq!([size_of::<ParserSettings>(), offset_of!(ParserSettings, context)], [136, 40]);
        assert_eq!([size_of::<MapSettings>(), offset_of!(MapSettings, stream)], [264, 56]);
        assert_eq!([size_of::<PictureStatus>(), offset_of!(SequenceHeader, chroma)], [192, 40]);
    }
}
