//! The transform from one colour space to sRGB, with the perceptual intent and as Little CMS maps black.

use std::sync::Arc;

use moxcms::{ColorProfile, DataColorSpace, Layout, Transform16BitExecutor, TransformOptions};

use super::{ColourSpace, cannot_convert, damaged, profile};
use crate::base::error::Result;
use crate::codec::layout::ColourModel;

/// One level of 8 bits, in 16.
const LEVEL: u16 = 257;
const WHITE: f32 = u16::MAX as f32;

/// The luminance of black in the perceptual tables of version 4, and the highest that is taken for a black.
const VERSION_4_BLACK: f32 = 0.003_473;
const LIGHTEST_BLACK: f32 = 0.184;

/// What a colour space needs.
#[derive(Clone)]
pub enum Conversion {
    /// It is sRGB, to within one level of 8 bits.
    None,
    By(Arc<Transform>),
}

impl Conversion {
    pub fn of(space: &ColourSpace) -> Result<Self> {
        let transform = match *space {
            ColourSpace::Unstated => return Ok(Self::None),
            ColourSpace::Profile(ref bytes) => Transform::new(
                &profile::parse(bytes)?,
                &profile::standard_srgb(),
                bytes[profile::VERSION] >= 4,
            ),
            ColourSpace::Codes { primaries, transfer } => {
                Transform::new(&profile::of_codes(primaries, transfer)?, &ColorProfile::new_srgb(), false)
            }
        }?;
        Ok(if transform.changes_colours()? { Self::By(Arc::new(transform)) } else { Self::None })
    }
}

/// Takes samples of 16 bits to sRGB.
pub struct Transform {
    /// Grey, RGB or CMYK.
    pub model: ColourModel,
    /// From a profile that is a table to a wide gamut. The library interpolates in a table of its results, which
    /// would be far off where sRGB clips them.
    table: Option<Arc<Transform16BitExecutor>>,
    /// From RGB with curves and a matrix, which is that wide gamut where there is a table.
    matrix: Arc<Transform16BitExecutor>,
    /// The curves that take the profile's black to sRGB's, where they differ.
    black_curves: Option<[Vec<u16>; 3]>,
}

impl Transform {
    fn new(source: &ColorProfile, srgb: &ColorProfile, is_version_4: bool) -> Result<Self> {
        let has_table = source.lut_a_to_b_perceptual.is_some();
        let (model, layout) = match source.color_space {
            DataColorSpace::Gray if source.gray_trc.is_some() && !has_table => {
                (ColourModel::Grey, Layout::Rgb)
            }
            DataColorSpace::Rgb if has_table || source.is_matrix_shaper() => (ColourModel::Rgb, Layout::Rgb),
            DataColorSpace::Cmyk if has_table => (ColourModel::Cmyk, Layout::Rgba),
            DataColorSpace::Gray | DataColorSpace::Rgb | DataColorSpace::Cmyk if !has_table => {
                return Err(damaged("it has neither curves nor a table"));
            }
            other => return Err(cannot_convert(format_args!("the ICC profile is a table for {other:?}"))),
        };
        let grey = (model == ColourModel::Grey).then(|| grey_as_rgb(source, srgb)).transpose()?;
        let options = TransformOptions {
            allow_use_cicp_transfer: false,
            prefer_fixed_point: false,
            ..Default::default()
        };
        let between = |from: &ColorProfile, layout, to| {
            from.create_transform_16bit(layout, to, Layout::Rgb, options).map_err(damaged)
        };
        let wide = ColorProfile::new_pro_photo_rgb();
        let table = has_table.then(|| between(source, layout, &wide)).transpose()?;
        let matrix =
            between(if has_table { &wide } else { grey.as_ref().unwrap_or(source) }, Layout::Rgb, srgb)?;
        let mut transform = Self { model, table, matrix, black_curves: None };
        let black =
            if has_table && is_version_4 { [VERSION_4_BLACK; 3] } else { transform.darkest_light()? };
        if black != [0.0; 3] {
            transform.black_curves = Some(black.map(|black| {
                (0..=u16::MAX).map(|sample| encoded((linear(sample) - black) / (1.0 - black))).collect()
            }));
        }
        Ok(transform)
    }

    /// Whether it can convert a picture of this many colours. Profiles of grey and of RGB serve for each other.
    pub fn takes(&self, colours: usize) -> bool {
        if self.model == ColourModel::Cmyk { colours == 4 } else { matches!(colours, 1 | 3) }
    }

    /// Writes three samples for each pixel of `stored`. `spare` is as long as `srgb`.
    pub fn apply(&self, stored: &[u16], spare: &mut [u16], srgb: &mut [u16]) -> Result<()> {
        let is_grey = stored.len() < srgb.len();
        let repeat = |into: &mut [u16]| {
            into.as_chunks_mut().0.iter_mut().zip(stored).for_each(|(into, &grey)| *into = [grey; 3]);
        };
        match &self.table {
            Some(table) if is_grey => {
                repeat(srgb);
                table.transform(srgb, spare).map_err(damaged)?;
            }
            Some(table) => table.transform(stored, spare).map_err(damaged)?,
            None if is_grey => repeat(spare),
            None => spare.copy_from_slice(stored),
        }
        self.matrix.transform(spare, srgb).map_err(damaged)?;
        if let Some(curves) = &self.black_curves {
            for pixel in srgb.as_chunks_mut::<3>().0 {
                pixel
                    .iter_mut()
                    .zip(curves)
                    .for_each(|(sample, curve)| *sample = curve[usize::from(*sample)]);
            }
        }
        Ok(())
    }

    /// The red, green and blue light of the darkest colour.
    fn darkest_light(&self) -> Result<[f32; 3]> {
        let darkest: &[u16] = if self.model == ColourModel::Cmyk { &[u16::MAX; 4] } else { &[0; 3] };
        let mut srgb = [0; 3];
        self.apply(darkest, &mut [0; 3], &mut srgb)?;
        Ok(srgb.map(|sample| linear(sample).min(LIGHTEST_BLACK)))
    }

    /// Whether any grey, or any of a grid of colours, moves by more than one level of 8 bits.
    fn changes_colours(&self) -> Result<bool> {
        if self.model == ColourModel::Cmyk {
            return Ok(true);
        }
        // Next to the edge of the gamut, the rounding of a profile's numbers alone would move a colour that far.
        let steps = [64, 128, 192, 255];
        let grid = (0..64).map(|index| [index % 4, index / 4 % 4, index / 16].map(|step| steps[step]));
        let probes =
            Vec::from_iter((0..=255).map(|grey| [grey; 3]).chain(grid).flatten().map(|level| level * LEVEL));
        let mut srgb = vec![0; probes.len()];
        self.apply(&probes, &mut probes.clone(), &mut srgb)?;
        Ok(probes.iter().zip(srgb).any(|(probe, sample)| probe.abs_diff(sample) > LEVEL))
    }
}

/// The profile that has a grey one's curve for each of sRGB's primaries.
fn grey_as_rgb(grey: &ColorProfile, srgb: &ColorProfile) -> Result<ColorProfile> {
    if grey.pcs != DataColorSpace::Xyz {
        return Err(cannot_convert("the ICC profile gives grey as a lightness"));
    }
    let mut profile = srgb.clone();
    profile.red_trc = grey.gray_trc.clone();
    profile.green_trc = grey.gray_trc.clone();
    profile.blue_trc = grey.gray_trc.clone();
    Ok(profile)
}

/// The light of an sRGB sample, from 0 to 1.
fn linear(sample: u16) -> f32 {
    let level = f32::from(sample) / WHITE;
    if level <= 0.040_45 { level / 12.92 } else { ((level + 0.055) / 1.055).powf(2.4) }
}

fn encoded(light: f32) -> u16 {
    let level = if light <= 0.003_130_8 { 12.92 * light } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 };
    (level * WHITE + 0.5) as u16
}
