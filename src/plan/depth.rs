//! The edits that change a picture's pixel type, or depend on it.

use super::{Chain, Shape};
use crate::base::error::{Result, error};
use crate::base::format::{DType, NumberLimit};
use crate::base::pixel::{Bands, Depth, PixelType, Rgb8};
use crate::steps::bands::{BandOp, ConvertPixels};

impl Chain<'_> {
    /// What the picture holds, if it has the general pixel type. `None` for 8-bit RGB.
    pub fn bands(&self) -> Option<Bands> {
        self.picture.shape.bands()
    }

    pub fn pixel(&self) -> PixelType {
        self.picture.shape.pixel()
    }

    /// The depth whose [numbers](Depth::number_of_level) the operator's levels stand for.
    pub fn level_depth(&self) -> Depth {
        self.draft.for_levels(self.picture.shape.pixel().bands()).depth
    }

    /// Queues a point operation on a general picture.
    pub fn band_op(&mut self, op: BandOp) {
        assert!(self.bands().is_some(), "8-bit RGB has point operations of its own");
        self.picture.band_ops.push(op);
    }

    /// Gives the picture another pixel type, as [`ConvertPixels`] does.
    pub fn convert(&mut self, to: PixelType) {
        let from = self.picture.shape.pixel();
        if from != to {
            self.picture.flush(self.draft);
            self.picture.shape = Shape::Image(to, self.size());
            self.picture.add_step(self.draft, ConvertPixels { from, to }.into(), self.size());
        }
    }

    /// Makes the sample fail if the numbers that its files give this picture do not fit a `limit`.
    pub fn limit_numbers(&mut self, limit: NumberLimit) {
        for &source in &self.picture.deep_sources {
            self.draft.limit_source(source, limit);
        }
    }

    /// Records that the picture's numbers have been mapped to another range, so that no later limit is on its files'.
    pub fn forget_source_range(&mut self) {
        self.picture.deep_sources.clear();
    }

    /// Makes a grey picture RGB. Fails for one with other bands, or whose output has its bands as they are.
    pub fn make_rgb(&mut self) -> Result<()> {
        match self.bands() {
            Some(bands) if bands.colours() == 1 && !self.draft.keeps_band_count => {
                self.convert(PixelType::Bands(Bands { count: bands.count + 2, ..bands }));
                Ok(())
            }
            Some(bands) if bands.colours() != 3 => {
                Err(error!(Sample, "it needs red, green and blue, and the picture has {bands}")
                    .with_help("remove the operator, or give it a grey in place of a colour"))
            }
            _ => Ok(()),
        }
    }

    /// Prepares the picture to show an 8-bit `colour`. A grey suits any bands.
    pub fn make_room_for(&mut self, colour: Rgb8) -> Result<()> {
        let [red, green, blue, _] = colour.to_le_bytes();
        if red == green && green == blue { Ok(()) } else { self.make_rgb() }
    }

    /// Rounds RGB or grey of whole numbers to 8-bit RGB. Fails for any other picture.
    pub fn round_to_8_bits(&mut self) -> Result<()> {
        let Some(bands) = self.bands() else { return Ok(()) };
        if bands.depth == Depth::Float || bands.has_alpha || ![1, 3].contains(&bands.count) {
            return Err(error!(
                Sample,
                "it is defined only on RGB or grey of 8 bits, and the picture has {bands}"
            )
            .with_help("remove the operator, or use one that takes any picture"));
        }
        self.limit_numbers(NumberLimit { dtype: DType::U8, keeps_numbers: false });
        self.convert(PixelType::Rgb8);
        Ok(())
    }

    /// Makes a `change` that is defined only on 8-bit RGB. The picture then gets its pixel type back, so that its scale
    /// does not depend on whether it drew the change.
    pub fn in_8_bits(&mut self, change: impl FnOnce(&mut Self)) -> Result<()> {
        let pixel = self.picture.shape.pixel();
        self.round_to_8_bits()?;
        change(self);
        self.convert(pixel);
        Ok(())
    }
}

/// The pixel type in which pictures of two types are laid over one another. It loses nothing of either.
pub(super) fn common_type(first: PixelType, second: PixelType) -> Result<PixelType> {
    if first == second {
        return Ok(first);
    }
    let (first, second) = (first.bands(), second.bands());
    let are_grey_or_rgb = [first, second].iter().all(|bands| [1, 3].contains(&bands.colours()));
    if first.has_alpha != second.has_alpha || (first.count != second.count && !are_grey_or_rgb) {
        return Err(error!(Sample, "one picture has {first}, and the other {second}")
            .with_help("give all pictures the same bands"));
    }
    let white = |depth: Depth| match depth {
        Depth::Unsigned(largest) | Depth::Signed(largest) | Depth::Unclipped(largest) => largest,
        Depth::Float => 1,
    };
    let largest = white(first.depth).max(white(second.depth));
    let depth = match (first.depth, second.depth) {
        (Depth::Float, _) | (_, Depth::Float) => Depth::Float,
        (Depth::Unclipped(_), _) | (_, Depth::Unclipped(_)) => Depth::Unclipped(largest),
        (Depth::Signed(_), _) | (_, Depth::Signed(_)) => Depth::Signed(largest),
        (Depth::Unsigned(_), Depth::Unsigned(_)) => Depth::Unsigned(largest),
    };
    Ok(PixelType::Bands(Bands { count: first.count.max(second.count), depth, ..first }))
}
