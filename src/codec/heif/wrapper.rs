//! Writes the smallest HEIF file around one HEVC picture.
//!
//! libheif is given such a file for each tile. So it decodes only the tiles of a region, only units that have been
//! checked, and neither turns nor converts them, whatever its version.

use super::hevc::{self, CONFIGURATION_HEAD, HevcUnits};
use crate::base::geometry::Size;

/// The version and flags of a box that has them.
const VERSION_0: &[u8] = &[0; 4];
/// The picture's id, and also a count of 1.
const ONE: &[u8] = &[0, 1];

fn boxed(name: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let len = 8 + parts.iter().map(|part| part.len()).sum::<usize>();
    [&[&four_bytes(len), name.as_slice()], parts].concat().concat()
}

fn four_bytes(number: usize) -> [u8; 4] {
    (number as u32).to_be_bytes()
}

/// The file states sRGB in full range, with the coefficients that H.273 numbers as `matrix`.
pub fn file(units: &HevcUnits, size: Size, matrix: u8) -> Vec<u8> {
    let data = Vec::from_iter(
        units
            .slices
            .iter()
            .flat_map(|slice| four_bytes(slice.len()).into_iter().chain(slice.iter().copied())),
    );
    let brands = boxed(b"ftyp", &[b"heic", &[0; 4], b"mif1heic"]);
    let properties = boxed(
        b"ipco",
        &[
            &boxed(b"hvcC", &[&configuration(units)]),
            &boxed(b"ispe", &[VERSION_0, &four_bytes(size.width), &four_bytes(size.height)]),
            &boxed(b"colr", &[b"nclx", &[0, 1, 0, 13, 0, matrix, 0x80]]),
        ],
    );
    let associations = boxed(b"ipma", &[VERSION_0, &four_bytes(1), ONE, &[3, 0x81, 2, 3]]);
    let meta = |offset: usize| {
        let extent = [four_bytes(offset), four_bytes(data.len())];
        boxed(
            b"meta",
            &[
                VERSION_0,
                &boxed(b"hdlr", &[VERSION_0, &[0; 4], b"pict", &[0; 13]]),
                &boxed(b"pitm", &[VERSION_0, ONE]),
                &boxed(b"iloc", &[VERSION_0, &[0x44, 0], ONE, ONE, &[0, 0], ONE, extent.as_flattened()]),
                &boxed(
                    b"iinf",
                    &[VERSION_0, ONE, &boxed(b"infe", &[&[2, 0, 0, 0], ONE, &[0, 0], b"hvc1\0"])],
                ),
                &boxed(b"iprp", &[&properties, &associations]),
            ],
        )
    };
    let meta = meta(brands.len() + meta(0).len() + 8);
    [&brands, &meta, four_bytes(8 + data.len()).as_slice(), b"mdat", &data].concat()
}

/// The contents of `hvcC`, with a list for each kind of parameter set.
fn configuration(units: &HevcUnits) -> Vec<u8> {
    let mut contents = units.configuration_head.to_vec();
    // A slice's length has four bytes.
    contents[CONFIGURATION_HEAD - 1] |= 3;
    contents.push(hevc::PARAMETER_SETS.len() as u8);
    for kind in hevc::PARAMETER_SETS {
        let sets = units.parameter_sets.iter().filter(|unit| hevc::kind(unit) == kind);
        contents.push(0x80 | kind);
        contents.extend((sets.clone().count() as u16).to_be_bytes());
        for set in sets {
            contents.extend((set.len() as u16).to_be_bytes());
            contents.extend(*set);
        }
    }
    contents
}
