//! A function for each operator, which the compiler checks.
//!
//! Required parameters are arguments, and optional ones are methods of the result. The result goes to
//! [`Spec::op`](crate::Spec::op) as it is, and `into` makes an [`Op`] of it.
//!
//! ```
//! use feedmill::{Param, Source, Spec, op};
//!
//! let spec = Spec::new(Source::folder("photos"), 64)
//!     .op(op::random_crop([224, 224]).padding(4).padding_mode(op::PaddingMode::Reflect))
//!     .op(op::rotate(Param::uniform(-10, 10)).p(0.5))
//!     .op(op::one_of([op::invert().into(), op::posterize(4).into()]).weights([3, 1]));
//! ```
//!
//! A value of the wrong type or length does not compile:
//!
//! ```compile_fail,E0277
//! feedmill::op::center_crop([224, 224, 3]);
//! ```
//!
//! A [`Param`], such as a draw, may stand for any number. Such values, and the ranges of numbers, are checked
//! when the pipeline starts.

mod generated;
mod values;

pub use generated::*;
pub use values::*;

use super::parts::choices;
use super::{Op, Param};
use crate::steps::Interpolation;

choices! {
    /// How often an operator makes its draws.
    Per {
        /// Once for each sample.
        Sample = "sample",
        /// Once for each batch.
        Batch = "batch",
        /// Once for each frame of a clip.
        Frame = "frame",
    }
}

/// Defines an operator's function, and its builder with a method for each optional parameter.
macro_rules! operator {
    (
        $(#[$doc:meta])*
        $name:ident($($required:ident: $required_type:ty),*) -> $builder:ident;
        $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*
    ) => {
        $(#[$doc])*
        pub fn $name($($required: $required_type),*) -> $builder {
            $builder(Op::new(stringify!($name))$(.with(stringify!($required), $required))*)
        }

        #[doc = concat!("The operator that [`", stringify!($name), "()`] makes.")]
        #[derive(Clone, Debug, PartialEq)]
        #[must_use]
        pub struct $builder(Op);

        impl $builder {
            $(
                $(#[$optional_doc])*
                pub fn $optional(self, $optional: $optional_type) -> Self {
                    Self(self.0.with(stringify!($optional), $optional))
                }
            )*

            /// Names the result, so that later operators and outputs can use it.
            pub fn id(self, id: &str) -> Self {
                Self(self.0.id(id))
            }

            /// Takes one or several earlier results, or `"input"`, in place of the one just before.
            pub fn from(self, ids: impl Texts) -> Self {
                Self(self.0.from(ids))
            }

            /// Sets how often the draws are made.
            pub fn per(self, per: Per) -> Self {
                Self(self.0.with("per", per))
            }

            /// Repeats the draws of the earlier operator with this id.
            pub fn draws(self, id: &str) -> Self {
                Self(self.0.with("draws", id))
            }
        }

        impl From<$builder> for Op {
            fn from(builder: $builder) -> Self {
                builder.0
            }
        }
    };
}
use operator;
