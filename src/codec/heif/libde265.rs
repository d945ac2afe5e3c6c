//! Decodes an HEVC picture with the system's libde265, which is loaded on first use.
//!
//! That is the decoder that comes with libheif. It is called directly, because libheif drops its reports of damage.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

use super::hevc::HevcUnits;
use super::marked_planes::MarkedPlanes;
use super::planes::{CodedPicture, DecodedPlane};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::codec::Format;

const NAMES: &[&str] = if cfg!(target_os = "macos") {
    &["libde265.0.dylib", "/opt/homebrew/lib/libde265.0.dylib"]
} else if cfg!(windows) {
    &["libde265.dll", "de265.dll"]
} else {
    &["libde265.so.0"]
};

const HOW_TO_INSTALL: &str = "`apt install libheif1` (and `libheif-plugin-libde265` where that exists), \
                              `conda install -c conda-forge libheif` or `brew install libheif`";

/// Values of `de265_error` and `de265_param`.
const OK: c_int = 0;
const WAITING_FOR_INPUT: c_int = 13;
const DISABLE_SAO: c_int = 8;

/// The warnings that mean wrong pixels: a slice or a row of blocks that ends in the wrong place, a filter that was left
/// out, and values that a block cannot have. Sound files give some of the others.
const DAMAGE_WARNINGS: [c_int; 6] = [1002, 1004, 1017, 1024, 1034, 1035];

/// A decoder or an image.
type Object = *mut c_void;
/// Gives a number of one of an image's planes.
type PlaneQuery = unsafe extern "C" fn(Object, c_int) -> c_int;

/// The start of `de265_image_spec`.
#[repr(C)]
struct ImageSpec {
    _format: c_int,
    width: c_int,
    height: c_int,
}

/// `de265_image_allocation`.
#[repr(C)]
struct Allocator {
    allocate: unsafe extern "C" fn(Object, *const ImageSpec, Object, *mut c_void) -> c_int,
    release: extern "C" fn(Object, Object, *mut c_void),
}

/// The library's functions, with the types that `de265.h` gives them.
pub struct Libde265 {
    new_decoder: unsafe extern "C" fn() -> Object,
    free_decoder: unsafe extern "C" fn(Object) -> c_int,
    set_flag: unsafe extern "C" fn(Object, c_int, c_int),
    set_allocator: unsafe extern "C" fn(Object, *const Allocator, *mut c_void),
    push_unit: unsafe extern "C" fn(Object, *const u8, c_int, i64, *mut c_void) -> c_int,
    end_input: unsafe extern "C" fn(Object) -> c_int,
    decode: unsafe extern "C" fn(Object, *mut c_int) -> c_int,
    next_warning: unsafe extern "C" fn(Object) -> c_int,
    error_text: unsafe extern "C" fn(c_int) -> *const c_char,
    finished_image: unsafe extern "C" fn(Object) -> Object,
    set_plane: unsafe extern "C" fn(Object, c_int, *mut u8, c_int, *mut c_void),
    plane: unsafe extern "C" fn(Object, c_int, *mut c_int) -> *const u8,
    chroma_format: unsafe extern "C" fn(Object) -> c_int,
    width: PlaneQuery,
    height: PlaneQuery,
    bits: PlaneQuery,
    _library: Library,
}

impl Libde265 {
    /// The library, or an error that says how to get it.
    pub fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<Libde265, String>> = LazyLock::new(Libde265::load);
        LOADED.as_ref().map_err(|cause| {
            // A batch lists a failure without its help, so the message says how.
            error!(Sample, "HEIC files need libheif's decoder, libde265, from {HOW_TO_INSTALL}: {cause}")
                .with_help("install it and start again, or convert the file to JPEG")
        })
    }

    fn load() -> Result<Self, String> {
        // SAFETY: loading libde265 runs only its own set-up.
        let open = |name: &str| unsafe { Library::new(name) };
        let library = NAMES[1..].iter().fold(open(NAMES[0]), |opened, name| opened.or_else(|_| open(name)));
        let library = library.map_err(|cause| cause.to_string())?;
        macro_rules! function {
            ($name:literal $(as $type:ty)?) => {
                // SAFETY: each function is given the type that it has in `de265.h`, and `library` is kept with it.
                *unsafe { library.get$(::<$type>)?($name) }.map_err(|cause| cause.to_string())?
            };
        }
        // Without this, the library builds its tables again for each tile.
        let init = function!(b"de265_init" as unsafe extern "C" fn() -> c_int);
        // SAFETY: the function has no precondition.
        if unsafe { init() } != OK {
            return Err("it failed to start".into());
        }
        Ok(Self {
            new_decoder: function!(b"de265_new_decoder"),
            free_decoder: function!(b"de265_free_decoder"),
            set_flag: function!(b"de265_set_parameter_bool"),
            set_allocator: function!(b"de265_set_image_allocation_functions"),
            push_unit: function!(b"de265_push_NAL"),
            end_input: function!(b"de265_flush_data"),
            decode: function!(b"de265_decode"),
            next_warning: function!(b"de265_get_warning"),
            error_text: function!(b"de265_get_error_text"),
            finished_image: function!(b"de265_peek_next_picture"),
            set_plane: function!(b"de265_set_image_plane"),
            plane: function!(b"de265_get_image_plane"),
            chroma_format: function!(b"de265_get_chroma_format"),
            width: function!(b"de265_get_image_width"),
            height: function!(b"de265_get_image_height"),
            bits: function!(b"de265_get_bits_per_pixel"),
            _library: library,
        })
    }

    /// Decodes the picture, and gives `take` each of its planes.
    pub fn decode(&'static self, units: &HevcUnits, take: &mut dyn FnMut(usize, DecodedPlane)) -> Result<()> {
        let (picture, coded) = units.picture()?;
        let mut decoder = Decoder::new(self, picture, coded)?;
        // The library asks for planes only while its last filter is off. The filters run once the input has ended.
        decoder.set_flag(DISABLE_SAO, true);
        for unit in units.in_order() {
            decoder.push(unit)?;
        }
        if !decoder.has_all_blocks() {
            return Err(Format::Heic.damaged("its HEVC data ends before its picture does"));
        }
        decoder.set_flag(DISABLE_SAO, false);
        decoder.finish(picture, take)
    }
}

/// What the library's request for planes is answered from.
struct Loan {
    library: &'static Libde265,
    picture: CodedPicture,
    coded: Size,
    /// `None` until the library has asked.
    planes: Option<MarkedPlanes>,
}

/// Gives the library planes for its one image, if that is the one that the header states. Returns 0 otherwise.
///
/// # Safety
///
/// The arguments are the library's, and `loan` is the [`Loan`] of its decoder.
unsafe extern "C" fn lend_planes(
    _: Object,
    spec: *const ImageSpec,
    image: Object,
    loan: *mut c_void,
) -> c_int {
    // SAFETY: nothing else uses the loan during a call of the library.
    let (spec, loan) = unsafe { (&*spec, &mut *loan.cast::<Loan>()) };
    let Loan { library, picture, coded, .. } = *loan;
    let chroma_format = match picture.chroma_shifts {
        None => 0,
        Some((across, down)) => 3 - across - down,
    };
    // SAFETY: the image is alive, and has its format and depths by now.
    let is_expected = unsafe {
        (library.chroma_format)(image) as usize == chroma_format
            && (0..picture.plane_shifts().count())
                .all(|index| (library.bits)(image, index as c_int) as u32 == picture.bits)
    };
    if !is_expected || Size::new(spec.height as usize, spec.width as usize) != coded || loan.planes.is_some()
    {
        return 0;
    }
    for (index, (start, stride)) in loan.planes.insert(MarkedPlanes::new(picture, coded)).starts().enumerate()
    {
        // SAFETY: the plane has the image's size and depth, and outlives the decoder.
        unsafe { (library.set_plane)(image, index as c_int, start, stride as c_int, null_mut()) };
    }
    1
}

/// The planes are freed with their [`Loan`].
extern "C" fn keep_planes(_: Object, _: Object, _: *mut c_void) {}

/// A decoder of the library for one picture. It runs on the caller's thread.
struct Decoder {
    library: &'static Libde265,
    raw: Object,
    /// From a `Box`. The library has this pointer too.
    loan: *mut Loan,
}

impl Decoder {
    fn new(library: &'static Libde265, picture: CodedPicture, coded: Size) -> Result<Self> {
        static ALLOCATOR: Allocator = Allocator { allocate: lend_planes, release: keep_planes };
        // SAFETY: the function has no precondition.
        let raw = unsafe { (library.new_decoder)() };
        if raw.is_null() {
            return Err(error!(Sample, "libde265 failed to make a decoder"));
        }
        let loan = Box::into_raw(Box::new(Loan { library, picture, coded, planes: None }));
        // SAFETY: the decoder is alive, and is freed before the loan.
        unsafe { (library.set_allocator)(raw, &ALLOCATOR, loan.cast()) };
        Ok(Self { library, raw, loan })
    }

    fn set_flag(&mut self, flag: c_int, is_set: bool) {
        // SAFETY: the decoder is alive.
        unsafe { (self.library.set_flag)(self.raw, flag, is_set.into()) }
    }

    fn push(&mut self, unit: &[u8]) -> Result<()> {
        let len =
            c_int::try_from(unit.len()).map_err(|_| Format::Heic.unsupported("a slice of over 2 GiB"))?;
        // SAFETY: the decoder is alive, and copies the unit.
        match unsafe { (self.library.push_unit)(self.raw, unit.as_ptr(), len, 0, null_mut()) } {
            OK => self.run(),
            code => Err(self.damage(code)),
        }
    }

    /// Decodes until the library needs more input, has an image or has nothing left to do.
    fn run(&mut self) -> Result<()> {
        loop {
            let mut has_more = 0;
            // SAFETY: the decoder is alive.
            let code = unsafe { (self.library.decode)(self.raw, &mut has_more) };
            // SAFETY: the decoder is alive.
            let warnings = std::iter::repeat_with(|| unsafe { (self.library.next_warning)(self.raw) });
            let warning = warnings.take_while(|&code| code != OK).find(|code| DAMAGE_WARNINGS.contains(code));
            match warning.unwrap_or(code) {
                OK if has_more != 0 && self.image().is_null() => {}
                OK | WAITING_FOR_INPUT => return Ok(()),
                code => return Err(self.damage(code)),
            }
        }
    }

    fn has_all_blocks(&self) -> bool {
        // SAFETY: the library uses the loan only during its calls.
        unsafe { &*self.loan }.planes.as_ref().is_some_and(MarkedPlanes::is_filled)
    }

    /// The finished image, or null.
    fn image(&self) -> Object {
        // SAFETY: the decoder is alive.
        unsafe { (self.library.finished_image)(self.raw) }
    }

    /// Runs the filters, and gives `take` each plane without its padding.
    fn finish(mut self, expected: CodedPicture, take: &mut dyn FnMut(usize, DecodedPlane)) -> Result<()> {
        let library = self.library;
        // SAFETY: the decoder is alive.
        unsafe { (library.end_input)(self.raw) };
        self.run()?;
        let image = self.image();
        if image.is_null() {
            return Err(Format::Heic.damaged("its HEVC data shows no picture"));
        }
        let is_deep = expected.bits > 8;
        for (index, (across, down)) in expected.plane_shifts().enumerate() {
            let (channel, mut stride) = (index as c_int, 0);
            // SAFETY: the image is alive, and has this plane.
            let (start, found) = unsafe {
                let found = [library.width, library.height].map(|query| query(image, channel) as usize);
                ((library.plane)(image, channel, &mut stride), found)
            };
            let (width, height) = (expected.size.width >> across, expected.size.height >> down);
            if found != [width, height] {
                return Err(Format::Heic.damaged("its picture is not the one that its header states"));
            }
            let stride = stride as usize;
            // SAFETY: the plane has `height` rows of `width` samples, `stride` bytes apart, while the decoder is alive.
            let bytes = unsafe {
                std::slice::from_raw_parts(start, (height - 1) * stride + (width << usize::from(is_deep)))
            };
            take(index, DecodedPlane { bytes, stride, is_deep });
        }
        Ok(())
    }

    fn damage(&self, code: c_int) -> Error {
        // SAFETY: the function gives a static string for any number.
        let text = unsafe { CStr::from_ptr((self.library.error_text)(code)) }.to_string_lossy();
        Format::Heic.damaged(format_args!("its HEVC data cannot be decoded: {text}"))
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: both were made by `new`, and the library is done with the loan once its decoder is freed.
        unsafe {
            (self.library.free_decoder)(self.raw);
            drop(Box::from_raw(self.loan));
        }
    }
}
