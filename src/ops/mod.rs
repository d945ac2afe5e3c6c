//! The operators. Each is declared once; checks, `feedmill ops` and the reference page all come from
//! that declaration.

mod args;
mod clips;
mod colour;
mod declare;
mod effects;
mod geometry;
mod graph;
mod info;
mod mixing;
mod number;
mod planner;
mod policies;
mod selection;
mod usage;
pub mod user;

pub use args::{CallArgs, OperatorCall, Setting};
pub use clips::MAX_FRAMES;
pub use declare::{Operator, OperatorRole, Parameter, ParameterKind, Presence, Takes};
pub use graph::{Graph, Node, ValueType};
pub use info::{OperatorInfo, ParameterInfo, operators};
pub use number::{Domain, NumberSetting};
pub use planner::{EarlierPhases, ImageToPlan};
pub use selection::FrameSelection;
pub use usage::PictureUsage;

/// The operators by group, in the order of the reference page.
const GROUPS: [(&str, &[Operator]); 7] = [
    ("Geometry", geometry::ALL),
    ("Colour", colour::ALL),
    ("Filters and weather", effects::ALL),
    ("Several images", mixing::ALL),
    ("Clips", clips::ALL),
    ("Policies", policies::ALL),
    ("Your own", user::ALL),
];

/// Every operator's declaration.
pub fn registry() -> impl Iterator<Item = &'static Operator> {
    GROUPS.iter().flat_map(|(_, operators)| *operators)
}
