//! Checks one of `[outputs]`.

use super::Memory;
use super::graph::GraphBuilder;
use crate::base::error::Result;
use crate::base::format::{Channels, DType, Format, Keyword, Layout, Scaling, keywords};
use crate::codec::Encoding;
use crate::data::boxes::BoxFormat;
use crate::ops::Domain;
use crate::plan::Shape;
use crate::source::parse::tensor::check_name;
use crate::tree::TreeNode;

keywords! {
    /// What the tensor `NAME.mask` holds.
    Masks {
        /// Each pixel's class.
        Classes = "classes",
        /// For each box, which pixels belong to its object.
        Instances = "instances",
    }
}

/// One of `[outputs]`, after its checks.
#[derive(Clone)]
pub struct OutputConfig {
    pub name: String,
    /// Indices into the graph's views.
    pub views: Vec<usize>,
    /// Whether the tensor has an axis for its views.
    pub stacked: bool,
    /// The frames in each view, if the views are clips.
    pub frames: Option<usize>,
    pub content: OutputContent,
    /// The files that the pictures become, if they are encoded.
    pub encoding: Option<Encoding>,
    pub memory: Memory,
    /// Whether the tensor stays on the device if CUDA can read it there. `memory` is then the host, for when CUDA
    /// cannot.
    pub is_for_cuda: bool,
    /// Whether the output has the tensor `NAME.transform`.
    pub transform: bool,
    /// With `pad_to`, what the sides of the batch's pictures are a multiple of.
    pub padding: Option<usize>,
    pub labels: LabelConfig,
}

/// What an output's main tensor holds.
#[derive(Clone)]
pub enum OutputContent {
    Images(Format),
    /// A user's tensor, as it is.
    Raw(DType),
}

/// Which boxes, keypoints and masks an output delivers.
#[derive(Clone, Copy)]
pub struct LabelConfig {
    /// Whether the output has boxes if the source has them.
    pub boxes: bool,
    pub box_format: BoxFormat,
    pub max_boxes: Option<usize>,
    pub min_visibility: f64,
    pub min_size: f64,
    pub keypoints: bool,
    pub masks: Option<Masks>,
    pub mask_dtype: DType,
    /// `mask_fill` as the description gives it. [`LabelConfig::fill`] has the default.
    pub mask_fill: Option<i32>,
}

impl LabelConfig {
    /// The value of a mask of classes where no image shows. By default it is the one that losses usually ignore.
    pub fn fill(&self) -> i32 {
        self.mask_fill.unwrap_or(if self.mask_dtype == DType::U8 { 255 } else { -100 })
    }
}

impl OutputContent {
    pub fn dtype(&self) -> DType {
        match self {
            Self::Images(format) => format.dtype,
            Self::Raw(dtype) => *dtype,
        }
    }

    /// The bytes that a view of this shape takes in the tensor.
    pub fn bytes(&self, shape: &Shape) -> usize {
        match self {
            Self::Images(format) => {
                let channels = format.channels.count().unwrap_or(shape.pixel().bands().count);
                shape.size().area() * channels * format.dtype.size()
            }
            Self::Raw(_) => shape.bytes(),
        }
    }
}

impl OutputConfig {
    /// Whether its images and masks stay on the device where there is one, and CUDA can read them if it is to.
    pub fn may_stay_on_device(&self) -> bool {
        self.memory == Memory::Device || self.is_for_cuda
    }

    /// The axes ahead of those of each image or clip. `T` is a length, or one that may be unknown.
    pub fn leading_axes<T: From<usize>>(&self, rows: usize) -> Vec<T> {
        [Some(rows), self.stacked.then_some(self.views.len())].into_iter().flatten().map(T::from).collect()
    }

    /// The axes of a tensor with something for each picture.
    pub fn picture_axes<T: From<usize>>(&self, rows: usize) -> Vec<T> {
        self.leading_axes(rows).into_iter().chain(self.frames.map(T::from)).collect()
    }

    /// The format of its images in a batch whose views have these `shapes`. `None` for a user's tensor.
    pub fn format(&self, shapes: &[Shape]) -> Option<Format> {
        let OutputContent::Images(format) = &self.content else { return None };
        Some(format.with_bands(shapes[self.views[0]].pixel().bands().count))
    }

    /// The bytes of one row, given the shape of every view.
    pub fn row_bytes(&self, shapes: &[Shape]) -> usize {
        self.views.len() * self.frames.unwrap_or(1) * self.content.bytes(&shapes[self.views[0]])
    }
}

/// The keys that every output may have.
const KEYS: [&str; 3] = ["from", "layout", "memory"];
/// The keys that only an output of images may have.
const IMAGE_KEYS: [&str; 21] = [
    "encode",
    "quality",
    "dtype",
    "channels",
    "scaling",
    "mean",
    "std",
    "multiplier",
    "offset",
    "transform",
    "pad_to",
    "multiple_of",
    "boxes",
    "box_format",
    "max_boxes",
    "min_visibility",
    "min_size",
    "keypoints",
    "mask",
    "mask_dtype",
    "mask_fill",
];

/// The default of `quality`.
const DEFAULT_QUALITY: u64 = 90;

/// Checks an output, and adds its views to the graph. With `is_jpeg_by_default` it is encoded without saying so.
pub fn read(node: &TreeNode, builder: &mut GraphBuilder, is_jpeg_by_default: bool) -> Result<OutputConfig> {
    if !node.value.is_object() {
        return Err(node.expected("a table").with_help("an output has a name, as in `[outputs.image]`"));
    }
    node.allow(&[&KEYS[..], &IMAGE_KEYS].concat())?;
    let wires = builder.inputs(node)?;
    let from = node.get("from");
    let value_type = builder.graph.wires[wires[0]].value_type.clone();
    if let Some(from) = &from
        && wires.len() > 1
        && (value_type.shape().is_none()
            || wires.iter().any(|&wire| builder.graph.wires[wire].value_type != value_type))
    {
        return Err(from
            .error("pictures that are stacked in one tensor must have the same fixed size")
            .with_help("end each branch with a `resize` or a crop to that size, or make several outputs"));
    }
    let frames = builder.graph.wires[wires[0]].frames;
    if let Some(from) =
        from.as_ref().filter(|_| wires.iter().any(|&wire| builder.graph.wires[wire].frames != frames))
    {
        return Err(from
            .error("clips that are stacked in one tensor must have the same length")
            .with_help("`rearrange` them to one length, or make several outputs"));
    }
    let stacked = from.is_some_and(|from| from.value.is_array());
    let encoding = encoding(node, is_jpeg_by_default)?;
    if encoding.is_some() && (stacked || frames.is_some() || !value_type.element.is_pixel()) {
        return Err(node
            .error(format_args!(
                "output `{}` is to be encoded, and is not one picture for each row",
                node.key()
            ))
            .with_help("give each picture an output of its own, or use a `safetensors` sink"));
    }
    let content = content(node, value_type.element.dtype(), encoding.is_some())?;
    if let (OutputContent::Images(Format { layout: Layout::Ncthw, .. }), None, Some(layout)) =
        (&content, frames, node.get("layout"))
    {
        return Err(layout
            .error(format_args!("`ncthw` is for clips, and output `{}` has single images", node.key()))
            .with_help("use `nchw`, or a `video`, `frames` or `stream` source with a `sequence_length`"));
    }
    Ok(OutputConfig {
        name: check_name(node)?,
        views: wires.into_iter().map(|wire| builder.graph.view_of(wire)).collect(),
        frames,
        stacked,
        encoding,
        memory: node.read("memory", TreeNode::keyword)?.unwrap_or(Memory::Host),
        is_for_cuda: false,
        transform: node.read("transform", TreeNode::flag)?.unwrap_or(false),
        padding: padding(node, encoding.is_some())?,
        labels: labels(node, value_type.element.is_pixel())?,
        content,
    })
}

/// Reads `pad_to` and `multiple_of`.
fn padding(node: &TreeNode, is_encoded: bool) -> Result<Option<usize>> {
    let multiple = node.read("multiple_of", |multiple| multiple.count(1 << 12))?;
    if multiple.is_some() {
        node.require("pad_to", "`multiple_of` rounds up the size of `pad_to = \"batch\"`: add that")?;
    }
    let Some(pad_to) = node.get("pad_to") else { return Ok(None) };
    pad_to.choice("value", &["batch"])?;
    if is_encoded {
        return Err(pad_to.error("pictures that are encoded need no padding").with_help("remove this line"));
    }
    Ok(Some(multiple.unwrap_or(1)))
}

/// Reads `encode` and `quality`.
fn encoding(node: &TreeNode, is_jpeg_by_default: bool) -> Result<Option<Encoding>> {
    let is_png = node.read("encode", |name| Ok(name.choice("value", &["jpg", "jpeg", "png"])? == 2))?;
    let quality = node.read("quality", |quality| quality.integer(1..=100))?.unwrap_or(DEFAULT_QUALITY) as u8;
    let encoding = match is_png.or(is_jpeg_by_default.then_some(false)) {
        Some(false) => Some(Encoding::Jpeg { quality }),
        Some(true) => Some(Encoding::Png),
        None => None,
    };
    if let (Some(key), None | Some(Encoding::Png)) = (node.get("quality"), encoding) {
        return Err(key.error("`quality` is for `encode = \"jpeg\"`").with_help("add that, or remove this"));
    }
    let scaling = ["mean", "std", "multiplier", "offset"].iter().find_map(|key| node.get(key));
    if let Some(key) = scaling.filter(|_| encoding.is_some()) {
        return Err(key
            .error(format_args!(
                "output `{}` becomes a picture file, which has no `{}`",
                node.key(),
                key.key()
            ))
            .with_help(
                "remove it, or add another output with `encode = \"jpeg\"` and keep this one as a tensor",
            ));
    }
    Ok(encoding)
}

/// Reads an output's layout and format. `dtype` is that of a user's tensor, and `None` for images.
fn content(node: &TreeNode, dtype: Option<DType>, is_encoded: bool) -> Result<OutputContent> {
    const LAYOUTS: [Layout; 5] = [Layout::Nchw, Layout::Nhwc, Layout::Ncthw, Layout::Nchw, Layout::Nhwc];
    let names = ["nchw", "nhwc", "ncthw", "ntchw", "nthwc", "raw"];
    let layout = node
        .read("layout", |layout| layout.choice("value", &names))?
        .map(|index| LAYOUTS.get(index).copied());
    let image_key = IMAGE_KEYS
        .iter()
        .find_map(|key| node.get(key))
        .or(node.get("layout").filter(|_| layout != Some(None)));
    match (dtype, image_key) {
        (None, _) if layout == Some(None) => Err(node
            .error(format_args!(
                "output `{}` is an image, but `raw` is for the tensors of your own operators",
                node.key()
            ))
            .with_help("use `layout = \"nhwc\"` with `dtype = \"u8\"` for the plain pixels")),
        (None, _) if is_encoded => {
            let format = format(node, layout.flatten().unwrap_or(Layout::Nhwc), DType::U8)?;
            check_encoded(node, &format)?;
            Ok(OutputContent::Images(format))
        }
        (None, _) => {
            format(node, layout.flatten().unwrap_or(Layout::Nchw), DType::F32).map(OutputContent::Images)
        }
        (Some(dtype), None) => Ok(OutputContent::Raw(dtype)),
        (Some(_), Some(key)) => Err(key
            .error(format_args!(
                "output `{}` is a tensor, and this `{}` is for images",
                node.key(),
                key.key()
            ))
            .with_help("remove it: a tensor is passed on as it is, with `layout = \"raw\"`")),
    }
}

/// Refuses what a picture file of 8-bit RGB or grey cannot hold.
fn check_encoded(node: &TreeNode, format: &Format) -> Result<()> {
    let key = match format {
        Format { channels: Channels::Rgba | Channels::All, .. } => "channels",
        Format { dtype: DType::U16, .. } => "dtype",
        Format { keeps_numbers: true, .. } => "scaling",
        _ => return Ok(()),
    };
    Err(node
        .get(key)
        .as_ref()
        .unwrap_or(node)
        .error(format_args!(
            "output `{}` becomes a picture file, which has RGB or grey of 8 bits",
            node.key()
        ))
        .with_help("remove this line, or keep the output as a tensor, as a `safetensors` sink stores it"))
}

fn labels(node: &TreeNode, is_image: bool) -> Result<LabelConfig> {
    const DTYPES: [DType; 3] = [DType::U8, DType::I32, DType::I64];
    let number = |key: &str, max: f64| {
        node.read(key, |value| value.number(Domain { integer: false, min: 0.0, max }))
            .map(Option::unwrap_or_default)
    };
    let mask_dtype = DTYPES
        [node.read("mask_dtype", |dtype| dtype.choice("dtype", &DTYPES.map(DType::word)))?.unwrap_or(0)];
    let min_fill = if mask_dtype == DType::U8 { 0.0 } else { i32::MIN.into() };
    let fills = Domain {
        integer: true,
        min: min_fill,
        max: if mask_dtype == DType::U8 { 255.0 } else { i32::MAX.into() },
    };
    let labels = LabelConfig {
        boxes: node.read("boxes", TreeNode::flag)?.unwrap_or(is_image),
        box_format: node.read("box_format", TreeNode::keyword)?.unwrap_or(BoxFormat::Xyxy),
        max_boxes: node.read("max_boxes", |value| value.count(1 << 16))?,
        min_visibility: number("min_visibility", 1.0)?,
        min_size: number("min_size", 65_535.0)?,
        keypoints: node.read("keypoints", TreeNode::flag)?.unwrap_or(false),
        masks: node.read("mask", TreeNode::keyword)?,
        mask_dtype,
        mask_fill: node.read("mask_fill", |fill| fill.number(fills))?.map(|fill| fill as i32),
    };
    let stray = ["mask_dtype", "mask_fill"]
        .iter()
        .find_map(|key| node.get(key))
        .filter(|_| labels.masks != Some(Masks::Classes));
    match (stray, node.get("boxes")) {
        (Some(key), _) => Err(key
            .error(format_args!("`{}` needs `mask = \"classes\"`", key.key()))
            .with_help("add that, or remove this")),
        (_, Some(boxes)) if !labels.boxes && (labels.keypoints || labels.masks == Some(Masks::Instances)) => {
            Err(boxes.error("keypoints and instance masks belong to boxes").with_help("remove this line"))
        }
        _ => Ok(labels),
    }
}

fn format(node: &TreeNode, layout: Layout, default_dtype: DType) -> Result<Format> {
    let list = |key: &str| {
        node.read(key, |list| list.items().iter().map(|item| Ok(item.number(Domain::REAL)? as f32)).collect())
    };
    let or = |values: Option<Vec<f32>>, default: f32| values.unwrap_or(vec![default]);
    let scaling = match (list("mean")?, list("std")?, list("multiplier")?, list("offset")?) {
        (None, None, None, None) => None,
        (mean, std, None, None) => Some(Scaling::Normalize { mean: or(mean, 0.0), std: or(std, 1.0) }),
        (None, None, factor, offset) => {
            Some(Scaling::Affine { multiplier: or(factor, 1.0), offset: or(offset, 0.0) })
        }
        _ => {
            return Err(node
                .error(format_args!(
                    "output `{}` mixes `mean` or `std` with `multiplier` or `offset`",
                    node.key()
                ))
                .with_help("use `(pixel / 255 - mean) / std` or `pixel * multiplier + offset`, not both"));
        }
    };
    let dtype =
        |dtype: &TreeNode| Ok(DType::FOR_IMAGES[dtype.choice("dtype", &DType::FOR_IMAGES.map(DType::word))?]);
    let format = Format {
        dtype: node.read("dtype", dtype)?.unwrap_or(default_dtype),
        layout,
        channels: node.read("channels", TreeNode::keyword)?.unwrap_or(Channels::Rgb),
        scaling,
        keeps_numbers: node.read("scaling", |scaling| scaling.choice("value", &["unit", "none"]))? == Some(1),
        bands: None,
    };
    format.check().map_err(|(key, cause)| node.get(key).as_ref().unwrap_or(node).locate_error(cause))?;
    Ok(format)
}
