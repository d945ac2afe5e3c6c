//! The typed parts from which a [`super::Spec`] is built.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Masks, Memory};
use crate::base::format::{DType, Format, Keyword, Scaling};
use crate::data::boxes::BoxFormat;
use crate::data::field::Mixing;
use crate::source::{LabelsOn, Pair};
use crate::steps::Interpolation;

/// The value of a parameter or setting. Numbers, text, flags and arrays of them convert into it, and serde
/// makes one of any value that a pipeline file can hold.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Param(pub(crate) Value);

impl Param {
    /// A draw between two ends. For a whole-numbered parameter both are included.
    pub fn uniform(low: impl Into<f64>, high: impl Into<f64>) -> Self {
        Self(json!({ "uniform": [low.into(), high.into()] }))
    }

    /// A normal draw, clamped to what the parameter allows.
    pub fn normal(mean: impl Into<f64>, deviation: impl Into<f64>) -> Self {
        Self(json!({ "normal": [mean.into(), deviation.into()] }))
    }

    /// One of `values`, each as likely as any other.
    pub fn choice(values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self::weighted(values.into_iter().map(|value| (value, 1.0)))
    }

    /// One of several values, each given with its weight.
    pub fn weighted(options: impl IntoIterator<Item = (impl Into<f64>, impl Into<f64>)>) -> Self {
        let (values, weights): (Vec<f64>, Vec<f64>) =
            options.into_iter().map(|(v, w)| (v.into(), w.into())).unzip();
        Self(json!({ "choice": values, "weights": weights }))
    }

    /// Reads a value as it is written in a pipeline file. Text needs no quotes.
    pub fn parse(text: &str) -> Self {
        let parsed = toml::de::ValueDeserializer::parse(text).and_then(serde::Deserialize::deserialize);
        Self(parsed.unwrap_or_else(|_| text.into()))
    }
}

macro_rules! param_from {
    ($($type:ty),+) => {$(
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Self(value.into())
            }
        }
    )+};
}
param_from!(bool, i32, i64, u32, u64, usize, f32, f64, &str, String);

impl From<&String> for Param {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Param>, const N: usize> From<[T; N]> for Param {
    fn from(values: [T; N]) -> Self {
        Vec::from(values).into()
    }
}

impl<T: Into<Param>> From<Vec<T>> for Param {
    fn from(values: Vec<T>) -> Self {
        Self(values.into_iter().map(|value| value.into().0).collect())
    }
}

impl From<Op> for Param {
    fn from(op: Op) -> Self {
        Self(op.0)
    }
}

impl From<Interpolation> for Param {
    fn from(filter: Interpolation) -> Self {
        Interpolation::NAMES[filter as usize].into()
    }
}

impl From<Duration> for Param {
    fn from(time: Duration) -> Self {
        humantime::format_duration(time).to_string().into()
    }
}

macro_rules! param_from_keyword {
    ($($type:ty),+) => {$(
        impl From<$type> for $crate::spec::Param {
            fn from(keyword: $type) -> Self {
                $crate::base::format::Keyword::word(keyword).into()
            }
        }
    )+};
}
pub(super) use param_from_keyword;
param_from_keyword!(BoxFormat, DType, LabelsOn, Masks, Mixing, Pair);

/// Defines an enum of keywords that converts into a [`Param`].
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)+ }) => {
        $crate::base::format::keywords! { $(#[$doc])* $name { $($variants)+ } }
        $crate::spec::parts::param_from_keyword!($name);
    };
}
pub(super) use choices;

/// Any operator, with parameters that are checked when the pipeline starts. The functions of
/// [`op`](crate::op) make one that the compiler checks, and [`crate::operators`] lists them all.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Op(pub(super) Value);

impl Op {
    /// The operator called `name`.
    pub fn new(name: &str) -> Self {
        Self(json!({ "op": name }))
    }

    /// Scales to `[height, width]`, or the shorter side to one number.
    pub fn resize(size: impl Into<Param>) -> Self {
        Self::new("resize").with("size", size)
    }

    /// Cuts out a rectangle.
    pub fn crop(
        top: impl Into<Param>,
        left: impl Into<Param>,
        height: impl Into<Param>,
        width: impl Into<Param>,
    ) -> Self {
        Self::new("crop").with("top", top).with("left", left).with("height", height).with("width", width)
    }

    /// Cuts out the centre.
    pub fn center_crop(size: impl Into<Param>) -> Self {
        Self::new("center_crop").with("size", size)
    }

    /// Cuts out a rectangle at a random place.
    pub fn random_crop(size: impl Into<Param>) -> Self {
        Self::new("random_crop").with("size", size)
    }

    /// Cuts out a rectangle of random area and shape, and scales it to `size`.
    pub fn random_resized_crop(size: impl Into<Param>) -> Self {
        Self::new("random_resized_crop").with("size", size)
    }

    /// Swaps left and right, with probability `p`.
    pub fn horizontal_flip(p: f64) -> Self {
        Self::new("horizontal_flip").p(p)
    }

    /// Swaps top and bottom, with probability `p`.
    pub fn vertical_flip(p: f64) -> Self {
        Self::new("vertical_flip").p(p)
    }

    /// Runs one of `ops`.
    pub fn one_of(ops: impl IntoIterator<Item = Self>) -> Self {
        Self::new("one_of").with("ops", Vec::from_iter(ops))
    }

    /// Runs the Rust operator that [`Spec::operator`](super::Spec::operator) gave this name.
    pub fn custom(name: &str) -> Self {
        Self::new("custom").with("name", name)
    }

    /// Runs the OpenCL kernel of this name. Set `source`, `file` or `search` to say where it is.
    pub fn kernel(name: &str) -> Self {
        Self::new("kernel").with("name", name)
    }

    /// Sets any parameter, or a part of one by its dotted path, such as `"scalars.gain.float"`.
    pub fn with(mut self, parameter: &str, value: impl Into<Param>) -> Self {
        *parameter.split('.').fold(&mut self.0, super::slot) = value.into().0;
        self
    }

    /// Sets the probability that a sample gets this operator.
    pub fn p(self, p: f64) -> Self {
        self.with("p", p)
    }

    /// Sets the filter of an operator that resizes.
    pub fn interpolation(self, filter: Interpolation) -> Self {
        self.with("interpolation", filter)
    }

    /// Names the result, so that later operators and outputs can use it.
    pub fn id(self, id: &str) -> Self {
        self.with("id", id)
    }

    /// Takes the result of an earlier operator, or `"input"`, in place of the one just before. An
    /// operator with several inputs takes a list.
    pub fn from(self, ids: impl Into<Param>) -> Self {
        self.with("from", ids)
    }
}

/// One tensor of each batch. A [`Format`] converts into it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Output(pub(super) Value);

impl Output {
    /// The last operator's result, in host memory.
    pub fn new(format: Format) -> Self {
        let Format { dtype, layout, channels, scaling, keeps_numbers, .. } = format;
        let mut tree = json!({ "dtype": dtype.word(), "layout": layout.word(), "channels": channels.word() });
        if keeps_numbers {
            tree["scaling"] = "none".into();
        }
        for (key, values) in scaling.iter().flat_map(Scaling::lists) {
            tree[key] = values.into();
        }
        Self(tree)
    }

    /// The last operator's result as JPEG files of this quality, from 1 to 100. A sink stores them, and
    /// [`Batch::encoded`](crate::Batch::encoded) gives them.
    pub fn jpeg(quality: u8) -> Self {
        Self(json!({ "encode": "jpeg", "quality": quality }))
    }

    /// As [`Output::jpeg`], for PNG files.
    pub fn png() -> Self {
        Self(json!({ "encode": "png" }))
    }

    /// The last operator's result where that is a tensor of your own, as it is.
    pub fn raw() -> Self {
        Self(json!({ "layout": "raw" }))
    }

    /// Sets any key of the output, such as `"mask"` or `"max_boxes"`.
    pub fn with(mut self, key: &str, value: impl Into<Param>) -> Self {
        self.0[key] = value.into().0;
        self
    }

    /// Takes the result with this id, or a list of them, stacked on an axis after the batch's.
    pub fn from(mut self, ids: impl Into<Param>) -> Self {
        self.0["from"] = ids.into().0;
        self
    }

    /// Sets where the tensor is left.
    pub fn memory(mut self, memory: Memory) -> Self {
        self.0["memory"] = memory.word().into();
        self
    }

    /// Adds the tensor `NAME.transform`, which maps the upright source to this output.
    pub fn transform(mut self, transform: bool) -> Self {
        self.0["transform"] = transform.into();
        self
    }
}

impl From<Format> for Output {
    fn from(format: Format) -> Self {
        Self::new(format)
    }
}
