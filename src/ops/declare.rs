//! How an operator is declared, and the parameters that many have.

use super::{Args, Domain};
use crate::base::element::ElementType;
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::plan::Chain;
use crate::steps::Interpolation;

pub struct Operator {
    pub name: &'static str,
    pub summary: &'static str,
    /// Parameters that show it well on a picture of about 200 pixels, as the inside of a TOML inline table.
    pub example: &'static str,
    /// Includes `p`, which every operator has.
    pub parameters: &'static [Parameter],
    pub role: OperatorRole,
    /// What its inputs may be made of. A user's operator takes anything.
    pub takes: &'static [ElementType],
    /// Draws the parameters for one sample and adds the work to its chain.
    pub lower: fn(&Args, &mut Chain) -> Result<()>,
    /// The size of the result where it is the same for every sample, given that of the input.
    pub size: fn(&Args, Option<Size>) -> Option<Size>,
    /// Refuses parameters that do not go together, before the run.
    pub check: fn(&Args) -> Result<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperatorRole {
    /// Takes one image.
    Plain,
    /// Takes one image that has boxes.
    NeedsBoxes,
    /// Takes two.
    Joins,
    /// Takes one image each of `rows` rows. `per_batch` is the default of its `per`.
    Mixes {
        rows: usize,
        per_batch: bool,
    },
    /// Runs one of its `ops`.
    Chooses,
    /// Runs all of them.
    Repeats,
    Kernel,
    Rust,
    /// Takes a clip, and changes only the order of its frames.
    Rearranges(Reordering),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reordering {
    Given,
    Reversed,
    Shuffled,
}

/// What an operator is unless it says otherwise.
pub const PLAIN: Operator = Operator {
    name: "",
    summary: "",
    example: "",
    parameters: &[P],
    role: OperatorRole::Plain,
    takes: &[ElementType::RGB8],
    lower: |_, _| Ok(()),
    size: |_, input| input,
    check: |_| Ok(()),
};

pub struct Parameter {
    pub name: &'static str,
    pub kind: ParameterKind,
    pub presence: Presence,
    pub summary: &'static str,
}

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
    Choice(&'static [&'static str]),
    Flag,
    /// Something that the operator's role gives a meaning, in these words.
    Special(&'static str),
}

#[derive(Clone, Copy)]
pub enum Presence {
    Required,
    Optional,
    /// In JSON, which here is valid TOML too.
    Default(&'static str),
}

impl ParameterKind {
    pub const COLOUR: Self = numbers(whole(0.0, 255.0), &[1, 3]);
}

pub const fn real(min: f64, max: f64) -> Domain {
    Domain { integer: false, min, max }
}

pub const fn whole(min: f64, max: f64) -> Domain {
    Domain { integer: true, min, max }
}

pub const LENGTH: Domain = whole(1.0, 65_535.0);
pub const COORDINATE: Domain = real(-65_535.0, 65_535.0);
pub const DEGREES: Domain = real(-3600.0, 3600.0);
pub const SHARE: ParameterKind = one(real(0.0, 1.0));

pub const fn numbers(domain: Domain, counts: &'static [usize]) -> ParameterKind {
    ParameterKind::Numbers { domain, counts }
}

pub const fn one(domain: Domain) -> ParameterKind {
    numbers(domain, &[1])
}

pub const fn required(name: &'static str, kind: ParameterKind, summary: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Required, summary }
}

pub const fn optional(name: &'static str, kind: ParameterKind, summary: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Optional, summary }
}

pub const fn preset(
    name: &'static str,
    kind: ParameterKind,
    default: &'static str,
    summary: &'static str,
) -> Parameter {
    Parameter { name, kind, presence: Presence::Default(default), summary }
}

pub const P: Parameter = preset("p", SHARE, "1.0", "The probability that a sample gets this operator.");

/// For flips: torchvision's default there is 0.5 and every other operator's is 1, so either would surprise.
pub const REQUIRED_P: Parameter = Parameter { presence: Presence::Required, ..P };
pub const SIZE: Parameter =
    required("size", numbers(LENGTH, &[1, 2]), "`[height, width]`, or one number for a square.");

pub const INTERPOLATION: Parameter = preset(
    "interpolation",
    ParameterKind::Choice(&Interpolation::NAMES),
    "\"bilinear\"",
    "The filter. All but `nearest` antialias.",
);

/// The filter of a warp, with torchvision's two defaults.
pub const NEAREST: Parameter = preset(
    "interpolation",
    ParameterKind::Choice(Interpolation::NAMES.split_at(3).0),
    "\"nearest\"",
    "The filter. None antialiases.",
);
pub const BILINEAR: Parameter = Parameter { presence: INTERPOLATION.presence, ..NEAREST };

pub const FILL: Parameter = preset(
    "fill",
    ParameterKind::COLOUR,
    "0",
    "What shows where the image does not: a grey, or `[red, green, blue]`.",
);

/// For operators whose result has their `size`.
pub fn given_size(args: &Args, _input: Option<Size>) -> Option<Size> {
    args.are_constant(&["size"]).then(|| args.size())
}
