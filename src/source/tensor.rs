//! Numbers that come with each sample, and become a tensor of the batch.

use crate::base::error::{Result, error};
use crate::base::format::{DType, keywords};

keywords! {
    /// What a row has of a source's tensor where operators mix its picture with others.
    Mixing {
        /// The samples' values, in the shares that their pictures have.
        Blend = "blend",
        /// The values of its own sample.
        Own = "own",
    }
}

/// One of `source.tensors`.
#[derive(Clone)]
pub struct TensorConfig {
    pub name: String,
    /// The numbers of each sample.
    pub width: usize,
    /// `f32`, `f64` or `i64`. `None` is an `f32` that refuses to round a whole number.
    pub dtype: Option<DType>,
    pub mix: Option<Mixing>,
}

/// A number as a file has it.
#[derive(Clone, Copy)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    /// `12.0`, as pandas writes a column with gaps, is whole too.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = match text.split_once('.') {
            Some((whole, decimals)) if decimals.bytes().all(|digit| digit == b'0') => whole,
            _ => text,
        };
        digits.parse().map(Self::Whole).ok().or_else(|| text.parse().map(Self::Real).ok())
    }
}

/// Up to here an `f64` holds every whole number.
const EXACT_IN_F64: f64 = (1u64 << 53) as f64;

impl TensorConfig {
    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or(DType::F32)
    }

    /// The 32-bit words that one sample's numbers take.
    pub fn words(&self) -> usize {
        self.width * self.dtype().size() / size_of::<u32>()
    }

    /// One number for each sample gives `[N]`, and several `[N, K]`.
    pub fn shape(&self, rows: usize) -> Vec<usize> {
        if self.width == 1 { vec![rows] } else { vec![rows, self.width] }
    }

    /// Appends `number` in the tensor's type. The error is of kind `Sample`.
    pub fn push(&self, number: Number, words: &mut Vec<u32>) -> Result<()> {
        let (whole, real) = match number {
            Number::Whole(whole) => (Some(whole), whole as f64),
            Number::Real(real) => {
                ((real.fract() == 0.0 && real.abs() < EXACT_IN_F64).then_some(real as i128), real)
            }
        };
        let name = &self.name;
        let refuse = |cause: &str, dtypes: &str| {
            let number = whole.map_or(real.to_string(), |whole| whole.to_string());
            error!(Sample, "the tensor `{name}` cannot hold {number}: {cause}").with_help(format_args!(
                "write `tensors.{name}` as a table with `from`, and set `dtype` to {dtypes}"
            ))
        };
        let rounded = real as f32;
        let is_changed = match whole {
            Some(whole) => rounded as i128 != whole,
            None => real.abs() < EXACT_IN_F64 && (f64::from(rounded) - real).abs() >= 1.0,
        };
        match self.dtype {
            Some(DType::I64) => {
                let whole = whole.and_then(|whole| i64::try_from(whole).ok());
                let whole = whole.ok_or_else(|| refuse("it is no whole number of 64 bits", "\"f64\""))?;
                words.extend(bytemuck::cast::<i64, [u32; 2]>(whole));
            }
            Some(DType::F64) => words.extend(bytemuck::cast::<f64, [u32; 2]>(real)),
            _ if real.is_finite() && !rounded.is_finite() => {
                return Err(refuse("it is too large for an `f32`", "\"f64\""));
            }
            None if is_changed => {
                let dtypes =
                    "\"i64\" for whole numbers (`dtype = \"i64\"`), \"f64\" for others, or \"f32\" to round";
                return Err(refuse(&format!("an `f32` would make it {:.0}", f64::from(rounded)), dtypes));
            }
            _ => words.push(rounded.to_bits()),
        }
        Ok(())
    }
}

/// A tensor's numbers for all the samples of a dataset.
pub struct Columns {
    pub tensor: TensorConfig,
    /// Sample after sample, as [`TensorConfig::push`] writes them.
    pub words: Vec<u32>,
}

impl Columns {
    pub fn of_sample(&self, index: usize) -> &[u32] {
        &self.words[index * self.tensor.words()..][..self.tensor.words()]
    }
}
