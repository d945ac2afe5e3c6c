//! Converts a row of full-size components to pixels, in libjpeg's and Pillow's arithmetic.

use super::frame::Colour;
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;

#[inline(always)]
fn pack([red, green, blue]: [i32; 3]) -> Rgb8 {
    (red | green << 8 | blue << 16) as Rgb8
}

#[inline(always)]
fn from_ycbcr(y: u8, cb: u8, cr: u8) -> [i32; 3] {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    let channel = |chroma: i32| (i32::from(y) + ((chroma + (1 << 15)) >> 16)).clamp(0, 255);
    [channel(91_881 * cr), channel(-22_554 * cb - 46_802 * cr), channel(116_130 * cb)]
}

/// Converts CMYK. `inverted_black` is the stored fourth component: Adobe's files invert their inks.
#[inline(always)]
fn from_inks(inks: [i32; 3], inverted_black: u8) -> Rgb8 {
    pack(inks.map(|ink| {
        let product = ink * i32::from(inverted_black) + 128;
        i32::from(inverted_black) - ((product + (product >> 8)) >> 8)
    }))
}

vectorised! {
    pub fn convert(colour: Colour, rows: [&[u8]; 4], into: &mut [Rgb8]) {
        let [a, b, c, d] = rows;
        let triples = a.iter().zip(b).zip(c).map(|((&a, &b), &c)| [a, b, c]);
        match colour {
            Colour::Grey => into.iter_mut().zip(a).for_each(|(into, &y)| *into = pack([y.into(); 3])),
            Colour::Rgb => into.iter_mut().zip(triples).for_each(|(into, rgb)| *into = pack(rgb.map(i32::from))),
            Colour::YCbCr => {
                for (into, [y, cb, cr]) in into.iter_mut().zip(triples) {
                    *into = pack(from_ycbcr(y, cb, cr));
                }
            }
            Colour::Cmyk => {
                for ((into, stored), &inverted_black) in into.iter_mut().zip(triples).zip(d) {
                    *into = from_inks(stored.map(|sample| i32::from(!sample)), inverted_black);
                }
            }
            Colour::FourBands => {
                for ((into, [a, b, c]), &d) in into.iter_mut().zip(triples).zip(d) {
                    *into = Rgb8::from_le_bytes([a, b, c, d]);
                }
            }
            Colour::CmykInks => {
                for ((into, [a, b, c]), &d) in into.iter_mut().zip(triples).zip(d) {
                    *into = !Rgb8::from_le_bytes([a, b, c, d]);
                }
            }
            Colour::YcckInks => {
                for ((into, [y, cb, cr]), &inverted_black) in into.iter_mut().zip(triples).zip(d) {
                    *into = pack(from_ycbcr(y, cb, cr)) | Rgb8::from(!inverted_black) << 24;
                }
            }
            Colour::Ycck => {
                for ((into, [y, cb, cr]), &inverted_black) in into.iter_mut().zip(triples).zip(d) {
                    *into = from_inks(from_ycbcr(y, cb, cr), inverted_black);
                }
            }
        }
    }
}
