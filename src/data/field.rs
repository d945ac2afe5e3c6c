//! A field of numbers: each sample has some, and they become a tensor of the batch.

use std::collections::HashMap;
use std::sync::Arc;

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
#[derive(Clone, PartialEq)]
pub struct NumberField {
    pub name: String,
    pub form: FieldForm,
    /// The axes of each sample's numbers, or of each step of a ragged field. One number has none.
    pub axes: Vec<usize>,
    /// `f32`, `f64` or `i64`. `None` is an `f32` that refuses to round a whole number.
    pub dtype: Option<DType>,
    /// The value of each number in a row that shows no sample, and beyond the length of a ragged one.
    pub fill: i32,
    /// How the field follows operators that mix rows. `None` refuses such operators.
    pub mix: Option<Mixing>,
}

/// How many numbers a field's samples have.
#[derive(Clone, PartialEq)]
pub enum FieldForm {
    /// All have equally many.
    Fixed,
    /// Each has a first axis of its own length, which a batch fills up to its longest.
    Ragged,
    /// Each names some classes, and the batch has a 0 or a 1 for every class.
    MultiHot(Arc<MultiHot>),
}

/// The classes of a multi-hot field.
#[derive(PartialEq)]
pub struct MultiHot {
    /// What stands between the names in a cell.
    pub separator: String,
    /// Empty until a list has been read, if they are to be found there.
    pub classes: Vec<String>,
    labels: HashMap<String, u32>,
}

impl MultiHot {
    pub fn new(separator: &str, classes: Vec<String>) -> Self {
        Self { separator: separator.into(), labels: classes.iter().cloned().zip(0..).collect(), classes }
    }

    /// The names in a cell, which may also be a list as JSON or Python writes one.
    pub fn names<'a>(&'a self, cell: &'a str) -> impl Iterator<Item = &'a str> {
        let listed = cell.trim().strip_prefix('[').and_then(|list| list.strip_suffix(']'));
        let separator = match listed {
            Some(list) if list.contains(',') => ",",
            Some(list) if list.contains("' '") => "' '",
            _ => &self.separator,
        };
        let is_padding =
            move |letter: char| letter.is_whitespace() || listed.is_some() && "'\"".contains(letter);
        let names = listed.unwrap_or(cell).split(separator).map(move |name| name.trim_matches(is_padding));
        names.filter(|name| !name.is_empty())
    }

    /// The label of a class, by its name or its number.
    pub fn label(&self, name: &str) -> Option<u32> {
        self.labels.get(name).copied().or_else(|| self.numbered(ParsedNumber::parse(name)?))
    }

    /// The number itself, if it is a class's label.
    pub fn numbered(&self, number: ParsedNumber) -> Option<u32> {
        match number {
            ParsedNumber::Whole(number) if (0..self.classes.len() as i128).contains(&number) => {
                Some(number as u32)
            }
            _ => None,
        }
    }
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
        Self { name: name.into(), form: FieldForm::Fixed, axes: Vec::new(), dtype, fill: 0, mix: None }
    }

    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or(DType::F32)
    }

    pub fn is_fixed(&self) -> bool {
        self.form == FieldForm::Fixed
    }

    /// How many numbers a sample has, or each step of a ragged field.
    pub fn width(&self) -> usize {
        self.axes.iter().product()
    }

    /// The 32-bit words that `width` numbers take.
    pub fn words(&self) -> usize {
        self.width() * self.dtype().size() / size_of::<u32>()
    }

    /// This field with `width` numbers on one axis.
    pub fn with_width(self, width: usize) -> Self {
        Self { axes: Vec::from_iter((width > 1).then_some(width)), ..self }
    }

    /// This multi-hot field with these classes.
    pub fn with_classes(self, separator: &str, classes: Vec<String>) -> Self {
        let axes = vec![classes.len()];
        Self { form: FieldForm::MultiHot(Arc::new(MultiHot::new(separator, classes))), axes, ..self }
    }

    /// The words of one whole `number` in the field's type.
    pub fn words_of(&self, number: i32) -> Vec<u32> {
        match self.dtype() {
            DType::I64 => bytemuck::cast::<i64, [u32; 2]>(number.into()).to_vec(),
            DType::F64 => bytemuck::cast::<f64, [u32; 2]>(number.into()).to_vec(),
            _ => vec![(number as f32).to_bits()],
        }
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
