//! A field of numbers: each sample has some, and they become a tensor of the batch.

use crate::base::error::{Result, error};
use crate::base::format::{DType, keywords};

keywords! {
    /// Which values of a source's tensor a row gets when operators mix its picture with others.
    Mixing {
        /// The samples' values, in the shares that their pictures have.
        Blend = "blend",
        /// The values of the row's own sample.
        Own = "own",
    }
}

/// The declaration of a field of numbers: the label, or one of `source.tensors`.
#[derive(Clone)]
pub struct NumberField {
    pub name: String,
    /// How many numbers each sample has.
    pub width: usize,
    /// `f32`, `f64` or `i64`. `None` is an `f32` that refuses to round a whole number.
    pub dtype: Option<DType>,
    /// The value of each number in a row that shows no sample.
    pub fill: i32,
    /// How the field follows operators that mix rows. `None` refuses such operators.
    pub mix: Option<Mixing>,
}

/// A number as parsed from a file, before it is converted to a field's dtype.
#[derive(Clone, Copy)]
pub enum ParsedNumber {
    Whole(i128),
    Real(f64),
}

impl ParsedNumber {
    /// Parses a whole or a real number. `12.0`, as pandas writes a column with gaps, is whole too.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = match text.split_once('.') {
            Some((whole, decimals)) if decimals.bytes().all(|digit| digit == b'0') => whole,
            _ => text,
        };
        digits.parse().map(Self::Whole).ok().or_else(|| text.parse().map(Self::Real).ok())
    }
}

/// Up to this magnitude an `f64` holds every whole number.
const EXACT_IN_F64: f64 = (1u64 << 53) as f64;

impl NumberField {
    /// A field with one number for each sample, and a fill of 0.
    pub fn new(name: impl Into<String>, dtype: Option<DType>) -> Self {
        Self { name: name.into(), width: 1, dtype, fill: 0, mix: None }
    }

    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or(DType::F32)
    }

    /// The 32-bit words that one sample's numbers take.
    pub fn words(&self) -> usize {
        self.width * self.dtype().size() / size_of::<u32>()
    }

    /// The length of the axis that the field's tensor has after its rows. A field of one number has no such axis.
    pub fn axis_len(&self) -> Option<usize> {
        (self.width > 1).then_some(self.width)
    }

    /// The words of a row that shows no sample.
    pub fn fill_words(&self) -> Vec<u32> {
        let one_number = match self.dtype() {
            DType::I64 => bytemuck::cast::<i64, [u32; 2]>(self.fill.into()).to_vec(),
            DType::F64 => bytemuck::cast::<f64, [u32; 2]>(self.fill.into()).to_vec(),
            _ => vec![(self.fill as f32).to_bits()],
        };
        one_number.repeat(self.width)
    }

    /// Appends `number` in the tensor's type. The error is of kind `Sample`.
    pub fn push(&self, number: ParsedNumber, words: &mut impl Extend<u32>) -> Result<()> {
        let (whole, real) = match number {
            ParsedNumber::Whole(whole) => (Some(whole), whole as f64),
            ParsedNumber::Real(real) => {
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
            _ => words.extend([rounded.to_bits()]),
        }
        Ok(())
    }
}
