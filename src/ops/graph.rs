//! The checked operators of a pipeline, and how they are wired.

use std::ops::Range;

use super::geometry::FIT_BUCKET;
use super::mixing::MOSAIC;
use super::{OperatorCall, OperatorRole, PictureUsage};
use crate::base::element::ElementType;
use crate::base::geometry::Size;
use crate::plan::Shape;

/// The type and shape of a wire's values, as far as they are known before the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueType {
    pub element: ElementType,
    /// An image's height and width, or a tensor's axes. A length that depends on the sample is `None`.
    pub axes: Vec<Option<usize>>,
}

impl ValueType {
    /// An image. Its pixel type depends on its file, so 8-bit RGB stands for any.
    pub fn image(size: Option<Size>) -> Self {
        Self {
            element: ElementType::RGB8,
            axes: vec![size.map(|size| size.height), size.map(|size| size.width)],
        }
    }

    /// The shape in a batch that has no sample.
    pub fn empty(&self) -> Shape {
        match self.element {
            ElementType::Pixel(pixel) => Shape::Image(pixel, Size::default()),
            ElementType::Number(dtype) => Shape::Tensor(dtype, vec![0; self.axes.len()].into()),
        }
    }

    /// The shape, where it is the same for every sample.
    pub fn shape(&self) -> Option<Shape> {
        let axes: Vec<_> = self.axes.iter().copied().collect::<Option<_>>()?;
        Some(match self.element {
            ElementType::Pixel(pixel) => Shape::Image(pixel, Size::new(axes[0], axes[1])),
            ElementType::Number(dtype) => Shape::Tensor(dtype, axes[..].into()),
        })
    }
}

impl From<&Shape> for ValueType {
    fn from(shape: &Shape) -> Self {
        let axes = match shape {
            Shape::Image(_, size) => vec![Some(size.height), Some(size.width)],
            Shape::Tensor(_, axes) => axes.iter().copied().map(Some).collect(),
        };
        Self { element: shape.element(), axes }
    }
}

/// One of the source's images or tensors, or a result of a node.
pub struct Wire {
    /// The type of the value, or of each frame if the wire is a clip.
    pub value_type: ValueType,
    /// The length of the clip, or `None` if the wire is not one.
    pub frames: Option<usize>,
    /// The number of frames in all earlier wires, where a wire that is not a clip counts as one.
    pub(super) first_frame: usize,
    /// The phase that makes the wire: how many times rows are mixed on the way to it.
    pub phase: usize,
    /// How many nodes and views take the wire.
    pub readers: usize,
    /// The most source images whose objects the wire can show.
    pub max_source_images: usize,
    /// For a view whose pictures are padded to the batch's largest, what their sides are then a multiple of.
    pub padding: Option<usize>,
    pub usage: PictureUsage,
    /// The path from the source to the wire, as `feedmill check` prints it.
    pub description: String,
}

impl Wire {
    /// The shape that the wire has as a view, where that is the same in every batch.
    pub fn fixed_shape(&self) -> Option<Shape> {
        let shape =
            self.value_type.shape().filter(|_| self.padding.is_none() && self.usage.has_fixed_room())?;
        Some(self.usage.room_for(&shape))
    }

    /// The number of the wire's pictures in one sample.
    pub fn len(&self) -> usize {
        self.frames.unwrap_or(1)
    }

    /// A frame's number among those of all wires. A wire that is not a clip has the same number for every frame.
    pub(super) fn frame_ref(&self, frame: usize) -> usize {
        self.first_frame + frame.min(self.len() - 1)
    }

    /// The [`Wire::frame_ref`] of each of the wire's frames.
    pub(super) fn refs(&self) -> Range<usize> {
        self.first_frame..self.first_frame + self.len()
    }
}

/// An operator call, with the indices of the wires that it takes and gives.
pub struct Node {
    pub call: OperatorCall,
    pub inputs: Vec<usize>,
    pub results: Range<usize>,
    pub phase: usize,
}

/// A pipeline's operators, and the wires between them.
#[derive(Default)]
pub struct Graph {
    /// Each node comes after those whose results it takes.
    pub nodes: Vec<Node>,
    /// The source's images come first, and then its tensors.
    pub wires: Vec<Wire>,
    /// The wires that are kept in the batch's pictures: for an output, or for a later phase.
    pub views: Vec<usize>,
}

impl Graph {
    /// Adds a wire for one of the source's images or tensors.
    pub fn add_source(&mut self, name: &str, value_type: ValueType, frames: Option<usize>) {
        let first_frame = self.frame_count();
        let description = name.into();
        self.wires.push(Wire {
            value_type,
            frames,
            first_frame,
            phase: 0,
            readers: 0,
            max_source_images: 1,
            padding: None,
            usage: PictureUsage::default(),
            description,
        });
    }

    /// The number of frames in all wires.
    pub(super) fn frame_count(&self) -> usize {
        self.wires.last().map_or(0, |wire| wire.refs().end)
    }

    /// Adds a node whose results have these `result_types`, and gives their wires.
    pub fn add(
        &mut self,
        call: OperatorCall,
        inputs: Vec<usize>,
        result_types: Vec<ValueType>,
        frames: Option<usize>,
        description: &str,
    ) -> Range<usize> {
        let input_wires = || inputs.iter().map(|&input| &self.wires[input]);
        let phase = input_wires().map(|wire| wire.phase).max().unwrap_or(0) + usize::from(call.rows() > 1);
        let max_source_images = input_wires()
            .map(|wire| wire.max_source_images)
            .fold(0, usize::saturating_add)
            .saturating_mul(call.rows());
        let paths: Vec<_> =
            input_wires().map(|wire| wire.description.chars().take(1000).collect::<String>()).collect();
        let path = if let [path] = &paths[..] { path.clone() } else { format!("({})", paths.join("; ")) };
        for &input in &inputs {
            self.wires[input].readers += 1;
            if self.wires[input].phase < phase {
                self.view_of(input);
                self.wires[input].usage.keeps_depth = true;
            }
        }
        let first = self.wires.len();
        for value_type in result_types {
            let first_frame = self.frame_count();
            let description = format!("{path} -> {description}");
            self.wires.push(Wire {
                value_type,
                frames,
                first_frame,
                phase,
                readers: 0,
                max_source_images,
                padding: None,
                usage: PictureUsage::default(),
                description,
            });
        }
        self.nodes.push(Node { call, inputs, results: first..self.wires.len(), phase });
        first..self.wires.len()
    }

    /// The type of a built-in operator's result for the wire `input`.
    pub fn type_after(&self, call: &OperatorCall, input: usize) -> ValueType {
        let input = &self.wires[input].value_type;
        ValueType {
            element: input.element,
            ..ValueType::image(call.size(input.shape().map(|shape| shape.size())))
        }
    }

    /// Keeps a wire in the batch's pictures, and gives the index of its view.
    pub fn view_of(&mut self, wire: usize) -> usize {
        self.views.iter().position(|&view| view == wire).unwrap_or_else(|| {
            self.wires[wire].readers += 1;
            self.views.push(wire);
            self.views.len() - 1
        })
    }

    /// The wire that a view keeps.
    pub fn view(&self, view: usize) -> &Wire {
        &self.wires[self.views[view]]
    }

    /// For each `fit_bucket`, whether it has a `size` of its own.
    pub fn bucket_fits(&self) -> impl Iterator<Item = bool> {
        let calls = self.calls().filter(|call| call.operator.name == FIT_BUCKET.name);
        calls.map(|call| call.with_constants(|args| args.optional_number("size").is_some()))
    }

    /// Whether the pictures of any view are padded to the batch's largest.
    pub fn has_padding(&self) -> bool {
        self.wires.iter().any(|wire| wire.padding.is_some())
    }

    /// Whether all operators that mix the rows of a wire lay them side by side, and so take any sizes.
    pub fn has_only_tiling_readers(&self, wire: usize) -> bool {
        let readers = self.nodes.iter().filter(|node| node.inputs.contains(&wire));
        let mut mixers = readers
            .flat_map(|node| node.call.all())
            .filter(|call| call.children.is_empty() && call.rows() > 1)
            .peekable();
        mixers.peek().is_some() && mixers.all(|call| call.operator.name == MOSAIC.name)
    }

    /// The shapes of a batch that has rows of both these shapes. `None` if they differ in their bands, or in
    /// the size of a view that is not padded.
    pub fn shapes_for_both(&self, first: &[Shape], second: &[Shape]) -> Option<Vec<Shape>> {
        let for_both = |(view, (first, second)): (usize, (&Shape, &Shape))| match self.view(view).padding {
            Some(multiple) => (first.pixel() == second.pixel())
                .then(|| first.resized(first.size().hull(second.size()).rounded_up(multiple))),
            None => (first == second).then(|| first.clone()),
        };
        first.iter().zip(second).enumerate().map(for_both).collect()
    }

    pub fn phases(&self) -> usize {
        1 + self.wires.iter().map(|wire| wire.phase).max().unwrap_or(0)
    }

    /// Whether this graph differs from `other` in parameters alone.
    pub fn is_wired_as(&self, other: &Self) -> bool {
        let structure = |graph: &Self| {
            let node = |node: &Node| (node.call.name().to_owned(), node.inputs.clone(), node.phase);
            let nodes = Vec::from_iter(graph.nodes.iter().map(node));
            let wires = Vec::from_iter(graph.wires.iter().map(|wire| (wire.value_type.element, wire.frames)));
            (nodes, wires, graph.views.clone())
        };
        structure(self) == structure(other)
    }

    /// Whether any operator changes the order of a clip's frames.
    pub fn rearranges_frames(&self) -> bool {
        self.calls().any(|call| matches!(call.operator.role, OperatorRole::Rearranges(_)))
    }

    /// Every use of an operator, also within others.
    pub fn calls(&self) -> impl Iterator<Item = &OperatorCall> {
        self.nodes.iter().flat_map(|node| node.call.all())
    }
}
