//! What the outputs need of each picture, and the room that a batch therefore has for it.
//!
//! A picture's pixel type depends on its file, and each lies in the batch's pictures in its own type. A view that
//! shows colours has room only for 8-bit RGB, or one float, until the pipeline meets a picture that needs more.

use super::{Graph, Node, OperatorCall};
use crate::base::format::{DType, Format, NumberLimit};
use crate::base::pixel::{Bands, Depth, KeptBands, PixelType};
use crate::plan::Shape;

/// What the outputs that show a wire's pictures, at once or after further operators, need of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PictureUsage {
    /// `None` where no output shows them.
    bands: Option<KeptBands>,
    /// With more than colours, the number of bands, if an output tells it.
    pub count: Option<usize>,
    /// Whether more than 8 bits of the wire's own pictures are of use. This is not passed back to earlier wires.
    pub keeps_depth: bool,
    pub limits: Vec<NumberLimit>,
}

impl PictureUsage {
    /// The usage by an output with this format.
    pub fn of_output(format: &Format, is_encoded: bool) -> Self {
        const LEVELS: NumberLimit = NumberLimit { dtype: DType::U8, keeps_numbers: false };
        let bands = format.channels.kept_bands();
        let limit = if is_encoded { Some(LEVELS) } else { format.limit() };
        Self {
            bands: Some(bands),
            count: format.known_channels().filter(|_| bands != KeptBands::Colours),
            keeps_depth: bands != KeptBands::Colours || limit != Some(LEVELS),
            limits: limit.into_iter().collect(),
        }
    }

    pub fn bands(&self) -> KeptBands {
        self.bands.unwrap_or_default()
    }

    /// Adds what a `later` wire needs. Gives false if the two want different bands.
    #[must_use]
    fn add(&mut self, later: &Self) -> bool {
        self.bands = self.bands.or(later.bands);
        self.count = self.count.or(later.count);
        for limit in &later.limits {
            if !self.limits.contains(limit) {
                self.limits.push(*limit);
            }
        }
        later.bands.is_none_or(|_| later.bands == self.bands)
            && later.count.is_none_or(|_| later.count == self.count)
    }

    /// Whether the room for a picture is known before its file is.
    pub fn has_fixed_room(&self) -> bool {
        self.bands() == KeptBands::Colours || self.count.is_some()
    }

    /// The room that a picture of this shape gets at first. A tensor's shape stays as it is.
    pub fn room_for(&self, shape: &Shape) -> Shape {
        match (shape, self.bands()) {
            (Shape::Tensor(..), _) => shape.clone(),
            (Shape::Image(_, size), KeptBands::Colours) => Shape::Image(PixelType::Rgb8, *size),
            (Shape::Image(pixel, size), _) => {
                Shape::Image(floats(self.count.unwrap_or(pixel.bands().count)), *size)
            }
        }
    }
}

/// The pixel type that stands for room for `count` floats.
fn floats(count: usize) -> PixelType {
    PixelType::Bands(Bands { count, has_alpha: false, depth: Depth::Float })
}

impl Graph {
    /// Records that an output shows `wire`, and so all the pictures that it is made from. Gives false if an earlier
    /// output wants other bands of one of them.
    #[must_use]
    pub fn add_usage(&mut self, wire: usize, usage: &PictureUsage) -> bool {
        self.wires[wire].usage.keeps_depth |= usage.keeps_depth;
        // For each wire that is shown, whether its range reaches the output.
        let mut shown = vec![None; self.wires.len()];
        shown[wire] = Some(true);
        for node in self.nodes.iter().rev() {
            let Some(is_limited) = shown[node.results.clone()].iter().copied().max().flatten() else {
                continue;
            };
            let maps_range = node.call.operator.maps_range && node.call.certainty() == Some(true);
            for &input in node.inputs.iter().filter(|&&input| self.wires[input].value_type.element.is_pixel())
            {
                shown[input] = shown[input].max(Some(is_limited && !maps_range));
            }
        }
        let unlimited = PictureUsage { limits: Vec::new(), ..usage.clone() };
        let mut wires = self.wires.iter_mut().zip(shown);
        wires.all(|(wire, shown)| {
            shown.is_none_or(|is_limited| wire.usage.add(if is_limited { usage } else { &unlimited }))
        })
    }

    /// Gives the pictures that no output shows their bands: those of the pictures that they are made from, or else all
    /// where a user's operator takes them as floats.
    pub fn complete_usage(&mut self) {
        let all = PictureUsage { bands: Some(KeptBands::All), ..PictureUsage::default() };
        self.pass_bands_on();
        let takes_floats = |node: &&Node| node.call.user.as_ref().is_some_and(|user| user.takes_floats);
        for wire in
            Vec::from_iter(self.nodes.iter().filter(takes_floats).flat_map(|node| node.inputs.clone()))
        {
            if self.wires[wire].usage.bands.is_none() && self.add_usage(wire, &all) {
                self.pass_bands_on();
            }
        }
    }

    /// Gives each result without bands those of an input that has some.
    fn pass_bands_on(&mut self) {
        for node in &self.nodes {
            let mut inputs = node.inputs.iter().map(|&input| &self.wires[input].usage);
            let Some(&PictureUsage { bands, count, .. }) = inputs.find(|usage| usage.bands.is_some()) else {
                continue;
            };
            let results = self.wires[node.results.clone()].iter_mut();
            for result in
                results.filter(|wire| wire.value_type.element.is_pixel() && wire.usage.bands.is_none())
            {
                result.usage.bands = bands;
                result.usage.count = count;
            }
        }
    }

    /// Whether an operator turns 8-bit RGB into floats, so that batches need room for those whatever the files are.
    pub fn makes_floats(&self) -> bool {
        self.calls().any(OperatorCall::makes_floats)
    }

    /// The `shapes` of a batch's views, with room for deep RGB in each that keeps depth.
    pub fn deepened(&self, shapes: &[Shape]) -> Vec<Shape> {
        let deepen = |(view, shape): (usize, &Shape)| match shape {
            Shape::Image(PixelType::Rgb8, size) if self.view(view).usage.keeps_depth => {
                Shape::Image(floats(3), *size)
            }
            _ => shape.clone(),
        };
        shapes.iter().enumerate().map(deepen).collect()
    }
}
