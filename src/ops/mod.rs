//! The operators. Each is declared once, in its own file; checks, `feedmill ops` and the reference
//! page all come from that declaration.

mod args;
mod center_crop;
mod crop;
mod flip;
mod graph;
mod info;
mod number;
mod random_crop;
mod random_resized_crop;
mod resize;

pub use args::{Args, Setting};
pub use graph::{Graph, Node};
pub use info::{OperatorInfo, ParameterInfo, operators};
pub use number::{Domain, Number};

use crate::error::Result;
use crate::geometry::Size;
use crate::plan::{Chain, Interpolation};

pub const REGISTRY: &[&Operator] = &[
    &resize::RESIZE,
    &crop::CROP,
    &center_crop::CENTER_CROP,
    &random_crop::RANDOM_CROP,
    &random_resized_crop::RANDOM_RESIZED_CROP,
    &flip::HORIZONTAL_FLIP,
    &flip::VERTICAL_FLIP,
];

pub struct Operator {
    pub name: &'static str,
    pub summary: &'static str,
    /// Includes `p`, which every operator has.
    pub parameters: &'static [Parameter],
    /// Draws the parameters for one sample and adds the geometry to its chain.
    pub lower: fn(&Args, &mut Chain) -> Result<()>,
    /// The size of the result where it is the same for every sample, given that of the input.
    pub size: fn(&Args, Option<Size>) -> Option<Size>,
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub presence: Presence,
    pub summary: &'static str,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// Numbers, as many as one of `counts`. A list of one may be written without brackets.
    Numbers {
        domain: Domain,
        counts: &'static [usize],
    },
    /// The two ends of a range, the lower first.
    Range(Domain),
    Choice(&'static [&'static str]),
    Flag,
}

#[derive(Clone, Copy)]
pub enum Presence {
    Required,
    Optional,
    /// In JSON, which here is valid TOML too.
    Default(&'static str),
}

const LENGTH: Domain = Domain { integer: true, min: 1.0, max: 65_535.0 };

const fn one(domain: Domain) -> Kind {
    Kind::Numbers { domain, counts: &[1] }
}

const fn required(name: &'static str, kind: Kind, summary: &'static str) -> Parameter {
    Parameter { name, kind, presence: Presence::Required, summary }
}

const P: Parameter = Parameter {
    name: "p",
    kind: one(Domain { integer: false, min: 0.0, max: 1.0 }),
    presence: Presence::Default("1.0"),
    summary: "The probability that a sample gets this operator.",
};

const SIZE: Parameter = required(
    "size",
    Kind::Numbers { domain: LENGTH, counts: &[1, 2] },
    "`[height, width]`, or one number for a square.",
);

const INTERPOLATION: Parameter = Parameter {
    name: "interpolation",
    kind: Kind::Choice(&Interpolation::NAMES),
    presence: Presence::Default("\"bilinear\""),
    summary: "The filter. All but `nearest` antialias.",
};

/// For operators whose result has their `size`.
fn given_size(args: &Args, _input: Option<Size>) -> Option<Size> {
    args.are_constant(&["size"]).then(|| args.size())
}
