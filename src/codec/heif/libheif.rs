//! Decodes an HEVC picture with the system's libheif, which is loaded on first use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libloading::Library;

use super::hevc::HevcUnits;
use super::planes::{CodedPicture, DecodedPlane};
use super::wrapper;
use crate::base::error::{Result, error};
use crate::codec::Format;

const NAMES: &[&str] = if cfg!(target_os = "macos") {
    &["libheif.1.dylib", "/opt/homebrew/lib/libheif.1.dylib"]
} else if cfg!(windows) {
    &["heif.dll", "libheif.dll"]
} else {
    &["libheif.so.1"]
};

const HOW_TO_INSTALL: &str = "`apt install libheif1` (and `libheif-plugin-libde265` where that exists), \
                              `conda install -c conda-forge libheif` or `brew install libheif`";

/// Values of `heif_compression_format`, `heif_colorspace`, `heif_chroma` and `heif_channel`.
const HEVC: c_int = 1;
const RGB: c_int = 1;
const AS_CODED: c_int = 99;
const LUMA_CHROMA: [c_int; 3] = [0, 1, 2];
const GREEN_BLUE_RED: [c_int; 3] = [4, 5, 3];

/// The matrix coefficients that newer versions convert to, and so leave alone, and those that change no sample.
const BT601_MATRIX: u8 = 6;
const IDENTITY_MATRIX: u8 = 0;

/// A context, an image's handle or an image.
type Object = *mut c_void;
type Release = unsafe extern "C" fn(Object);
/// Gives a number of one of an image's planes.
type PlaneQuery = unsafe extern "C" fn(Object, c_int) -> c_int;

/// `struct heif_error`.
#[repr(C)]
struct Status {
    code: c_int,
    subcode: c_int,
    message: *const c_char,
}

/// The library's functions, with the types that `heif.h` gives them.
pub struct Libheif {
    new_context: unsafe extern "C" fn() -> Object,
    read: unsafe extern "C" fn(Object, *const u8, usize, *const c_void) -> Status,
    primary_handle: unsafe extern "C" fn(Object, *mut Object) -> Status,
    decode: unsafe extern "C" fn(Object, *mut Object, c_int, c_int, *const c_void) -> Status,
    plane: unsafe extern "C" fn(Object, c_int, *mut c_int) -> *const u8,
    colour_space: unsafe extern "C" fn(Object) -> c_int,
    width: PlaneQuery,
    height: PlaneQuery,
    bits: PlaneQuery,
    release_context: Release,
    release_handle: Release,
    release_image: Release,
    /// Whether this version has been seen to convert to RGB unasked, as 1.15 does. It is then told that the planes are
    /// green, blue and red already, and only repeats the samples of the smaller ones.
    makes_rgb: AtomicBool,
    _library: Library,
}

/// An object of the library, or null, with the function that releases it.
struct Owned(Object, Release);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the library made the object, and the function is the one for its type.
            unsafe { (self.1)(self.0) }
        }
    }
}

impl Libheif {
    /// The library, or an error that says how to get it.
    pub fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<Libheif, String>> = LazyLock::new(Libheif::load);
        LOADED.as_ref().map_err(|cause| {
            // A batch lists a failure without its help, so the message says how.
            error!(Sample, "HEIC files need libheif with a decoder for HEVC, from {HOW_TO_INSTALL}: {cause}")
                .with_help("install it and start again, or convert the file to JPEG")
        })
    }

    fn load() -> Result<Self, String> {
        // SAFETY: loading libheif runs only its own set-up.
        let open = |name: &str| unsafe { Library::new(name) };
        let library = NAMES[1..].iter().fold(open(NAMES[0]), |opened, name| opened.or_else(|_| open(name)));
        let library = library.map_err(|cause| cause.to_string())?;
        macro_rules! function {
            ($name:literal $(as $type:ty)?) => {
                // SAFETY: each function is given the type that it has in `heif.h`, and `library` is kept with it.
                *unsafe { library.get$(::<$type>)?($name) }.map_err(|cause| cause.to_string())?
            };
        }
        // SAFETY: as for `function`. From version 1.13 on, this loads the decoders that are plugins.
        let init = unsafe { library.get::<unsafe extern "C" fn(*const c_void) -> Status>(b"heif_init") };
        if let Ok(init) = init {
            // SAFETY: null stands for the default parameters.
            unsafe { init(null()) };
        }
        let has_decoder = function!(b"heif_have_decoder_for_format" as unsafe extern "C" fn(c_int) -> c_int);
        // SAFETY: the function takes any number.
        if unsafe { has_decoder(HEVC) } == 0 {
            return Err("the one that is installed has none".into());
        }
        Ok(Self {
            new_context: function!(b"heif_context_alloc"),
            read: function!(b"heif_context_read_from_memory"),
            primary_handle: function!(b"heif_context_get_primary_image_handle"),
            decode: function!(b"heif_decode_image"),
            plane: function!(b"heif_image_get_plane_readonly"),
            colour_space: function!(b"heif_image_get_colorspace"),
            width: function!(b"heif_image_get_width"),
            height: function!(b"heif_image_get_height"),
            bits: function!(b"heif_image_get_bits_per_pixel_range"),
            release_context: function!(b"heif_context_free"),
            release_handle: function!(b"heif_image_handle_release"),
            release_image: function!(b"heif_image_release"),
            makes_rgb: AtomicBool::new(false),
            _library: library,
        })
    }

    /// Decodes the `expected` picture, and gives `take` each of its planes.
    pub fn decode(
        &self,
        units: &HevcUnits,
        expected: CodedPicture,
        take: &mut dyn FnMut(usize, DecodedPlane),
    ) -> Result<()> {
        let was_identity = self.makes_rgb.load(Relaxed);
        let matrix = if was_identity { IDENTITY_MATRIX } else { BT601_MATRIX };
        let image = self.image(&wrapper::file(units, expected.size, matrix))?;
        // SAFETY: the image is alive.
        let is_rgb = unsafe { (self.colour_space)(image.0) } == RGB;
        if is_rgb && !was_identity {
            self.makes_rgb.store(true, Relaxed);
            drop(image);
            return self.decode(units, expected, take);
        }
        let channels = if is_rgb { GREEN_BLUE_RED } else { LUMA_CHROMA };
        for (index, (channel, shifts)) in channels.into_iter().zip(expected.plane_shifts()).enumerate() {
            let (stored, repeated) = if is_rgb { ((0, 0), shifts) } else { (shifts, (0, 0)) };
            let mut stride = 0;
            // SAFETY: the image is alive. For a plane that it lacks, these give null and -1.
            let (start, found) = unsafe {
                let queries = [self.width, self.height, self.bits];
                ((self.plane)(image.0, channel, &mut stride), queries.map(|query| query(image.0, channel)))
            };
            let width = expected.size.width.div_ceil(1 << stored.0);
            let height = expected.size.height.div_ceil(1 << stored.1);
            if start.is_null()
                || found.map(|number| number as usize) != [width, height, expected.bits as usize]
            {
                return Err(Format::Heic.damaged("its picture is not the one that its header states"));
            }
            let is_deep = expected.bits > 8;
            let stride = stride as usize;
            // SAFETY: the plane has `height` rows of `width` samples, `stride` bytes apart, while the image is alive.
            let bytes = unsafe {
                std::slice::from_raw_parts(start, (height - 1) * stride + (width << usize::from(is_deep)))
            };
            take(
                index,
                DecodedPlane { bytes, stride: stride << repeated.1, repeats: 1 << repeated.0, is_deep },
            );
        }
        Ok(())
    }

    /// Decodes a file's primary image.
    fn image(&self, file: &[u8]) -> Result<Owned> {
        // SAFETY: the function has no precondition.
        let context = Owned(unsafe { (self.new_context)() }, self.release_context);
        let mut handle = Owned(null_mut(), self.release_handle);
        let mut image = Owned(null_mut(), self.release_image);
        // SAFETY: the context copies `file`, and each call that succeeds makes the object that the next one takes.
        // Null stands for the default options. A status is checked while its context is alive.
        unsafe {
            check((self.read)(context.0, file.as_ptr(), file.len(), null()))?;
            check((self.primary_handle)(context.0, &mut handle.0))?;
            check((self.decode)(handle.0, &mut image.0, AS_CODED, AS_CODED, null()))?;
        }
        Ok(image)
    }
}

/// # Safety
///
/// The status is from the library, and the object that gave it is alive.
unsafe fn check(status: Status) -> Result<()> {
    if status.code == 0 {
        return Ok(());
    }
    // SAFETY: the message is never null, and lives as long as that object.
    let message = unsafe { CStr::from_ptr(status.message) }.to_string_lossy();
    Err(Format::Heic.damaged(format_args!("libheif says: {}", message.trim())))
}
