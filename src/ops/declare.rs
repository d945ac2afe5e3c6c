//! How an operator is declared, and the parameters that many have.

use super::{CallArgs, Domain};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::plan::Chain;
use crate::steps::Interpolation;

/// The declaration of an operator: its documentation, its parameters and its part of a plan.
pub struct Operator {
    pub name: &'static str,
    pub summary: &'static str,
    /// Parameters that show the operator well on a picture of about 200 pixels, as the inside of a TOML inline table.
    pub example: &'static str,
    /// The parameters, including `p`, which every operator has.
    pub parameters: &'static [Parameter],
    pub role: OperatorRole,
    pub takes: Takes,
    /// Whether the range of its result does not follow from that of the file's numbers.
    pub maps_range: bool,
    /// Whether a call with these constant parameters turns 8-bit RGB into floats.
    pub makes_floats: fn(&CallArgs) -> bool,
    /// Draws the parameters for one sample and adds the work to its chain.
    pub lower: fn(&CallArgs, &mut Chain) -> Result<()>,
    /// The size of the result where it is the same for every sample, given that of the input.
    pub size: fn(&CallArgs, Option<Size>) -> Option<Size>,
    /// Refuses parameters that do not go together, before the run.
    pub check: fn(&CallArgs) -> Result<()>,
}

/// What an operator takes, and how the graph and the planner must treat it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperatorRole {
    /// Takes one image.
    Plain,
    /// Takes one image that has boxes.
    NeedsBoxes,
    /// Takes one image that has masks.
    NeedsMasks,
    /// Takes two images.
    Joins,
    /// Takes one image from each of `rows` rows. `per_batch` says that its `per` is `batch` by default.
    Mixes { rows: usize, per_batch: bool },
    /// Runs one of its `ops`.
    Chooses,
    /// Runs all of its `ops`.
    RunsAll,
    /// Runs a user's OpenCL kernel.
    Kernel,
    /// Runs a user's Rust operator.
    Rust,
    /// Takes a clip, and changes only the order of its frames.
    Rearranges(Reordering),
}

/// The pictures that an operator is defined on. Its `lower` sees to that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// Any depth and any bands.
    Any,
    /// RGB or grey of any depth, with or without alpha.
    Colours,
    /// Only 8 bits, to which RGB or grey of whole numbers is rounded.
    EightBits,
}

/// The order in which an operator puts a clip's frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reordering {
    /// The order in the parameter `order`.
    Given,
    Reversed,
    Shuffled,
}

/// The defaults for the fields that a declaration leaves out.
pub const DEFAULTS: Operator = Operator {
    name: "",
    summary: "",
    example: "",
    parameters: &[P],
    role: OperatorRole::Plain,
    takes: Takes::Any,
    maps_range: false,
    makes_floats: |_| false,
    lower: |_, _| Ok(()),
    size: |_, input| input,
    check: |_| Ok(()),
};

/// The declaration of one parameter of an operator.
pub struct Parameter {
    pub name: &'static str,
    pub kind: ParameterKind,
    pub presence: Presence,
    pub summary: &'static str,
}

/// The values that a parameter takes.
#[derive(Clone, Copy)]
pub enum ParameterKind {
    /// Numbers, as many as one of `counts`, or any number of them if that is empty. A list of one may be
    /// written without brackets, and a longer one in groups.
    Numbers {
        domain: Domain,
        counts: &'static [usize],
    },
    /// The two ends of a range, the lower first.
    Range(Domain),
    /// Up to this many odd numbers, from 1 to 255.
    Odd(usize),
    /// A colour, or this word.
    ColourOr(&'static str),
    /// One of these words.
    Choice(&'static [&'static str]),
    Flag,
    /// A value that is read according to the operator's role. The text describes it to users.
    Special(&'static str),
}

/// Whether a parameter must be given, and what stands in if it is not.
#[derive(Clone, Copy)]
pub enum Presence {
    Required,
    Optional,
    /// The default, in JSON, which here is valid TOML too.
    Default(&'static str),
}

impl ParameterKind {
    pub const COLOUR: Self = numbers(whole(0.0, 255.0), &[1, 3]);
}

/// Any number from `min` to `max`.
pub const fn real(min: f64, max: f64) -> Domain {
    Domain { integer: false, min, max }
}

/// The whole numbers from `min` to `max`.
pub const fn whole(min: f64, max: f64) -> Domain {
    Domain { integer: true, min, max }
}

pub const LENGTH: Domain = whole(1.0, 65_535.0);
pub const COORDINATE: Domain = real(-65_535.0, 65_535.0);
pub const DEGREES: Domain = real(-3600.0, 3600.0);
/// One number from 0 to 1.
pub const SHARE: ParameterKind = one(real(0.0, 1.0));

pub const fn numbers(domain: Domain, counts: &'static [usize]) -> ParameterKind {
    ParameterKind::Numbers { domain, counts }
}

/// A single number.
pub const fn one(domain: Domain) -> ParameterKind {
    numbers(domain, &[1])
}

pub const fn required(name: &'static str, kind: ParameterKind, summary: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Required, summary }
}

pub const fn optional(name: &'static str, kind: ParameterKind, summary: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Optional, summary }
}

/// A parameter with a default, which is written in JSON.
pub const fn with_default(
    name: &'static str,
    kind: ParameterKind,
    default: &'static str,
    summary: &'static str,
) -> Parameter {
    Parameter { name, kind, presence: Presence::Default(default), summary }
}

pub const P: Parameter = with_default("p", SHARE, "1.0", "The probability that a sample gets this operator.");

/// A `p` without a default, for flips: torchvision's default there is 0.5 and every other operator's is 1, so either
/// would surprise.
pub const REQUIRED_P: Parameter = Parameter { presence: Presence::Required, ..P };
pub const SIZE: Parameter =
    required("size", numbers(LENGTH, &[1, 2]), "`[height, width]`, or one number for a square.");

pub const INTERPOLATION: Parameter = with_default(
    "interpolation",
    ParameterKind::Choice(&Interpolation::NAMES),
    "\"bilinear\"",
    "The filter.",
);

pub const ANTIALIAS: Parameter = with_default(
    "antialias",
    ParameterKind::Flag,
    "true",
    "Whether the filter is Pillow's, which widens as the image shrinks. Otherwise it is OpenCV's, also for masks.",
);

/// The filter of a warp that is `nearest` by default, as in torchvision.
pub const NEAREST: Parameter = with_default(
    "interpolation",
    ParameterKind::Choice(Interpolation::NAMES.split_at(3).0),
    "\"nearest\"",
    "The filter. None antialiases.",
);
/// The filter of a warp that is `bilinear` by default, as in torchvision.
pub const BILINEAR: Parameter = Parameter { presence: INTERPOLATION.presence, ..NEAREST };

pub const FILL: Parameter = with_default(
    "fill",
    ParameterKind::COLOUR,
    "0",
    "What shows where the image does not: a grey, or `[red, green, blue]`.",
);

/// [`Operator::size`] for an operator whose result has the size in its parameter `size`.
pub fn given_size(args: &CallArgs, _input: Option<Size>) -> Option<Size> {
    args.are_constant(&["size"]).then(|| args.size())
}
