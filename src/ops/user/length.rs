//! Whole numbers that follow from the shapes of a user's operator: `(in0.width + 1) / factor`.

use std::iter::Peekable;

use crate::base::element::ElementType;
use crate::base::error::{Result, error};
use crate::base::pixel::PixelType;
use crate::ops::ValueType;

/// An expression for a whole number, such as a result's width or a kernel's work size.
#[derive(Clone, Debug)]
pub enum Length {
    Number(i64),
    /// An operand and one of its axes, or `None` for the product of all. Results are numbered after the inputs.
    Axis(usize, Option<usize>),
    /// The number of bands of an operand that is an image of floats.
    Bands(usize),
    /// The number that stands for white in such an image.
    White(usize),
    /// The scalar with this index.
    Scalar(usize),
    /// Two lengths, and the one of `+ - * /` that combines them.
    Combined(Box<[Length; 2]>, char),
}

/// The names that a length may use.
#[derive(Clone, Copy)]
pub struct LengthNames<'a> {
    /// How many of the `operands` are inputs. The rest are results.
    pub inputs: usize,
    pub operands: &'a [ValueType],
    /// The name of each scalar, or an empty one where the scalar is not a whole number.
    pub scalars: &'a [&'a str],
    /// Whether the images among the operands are floats.
    pub has_floats: bool,
}

impl LengthNames<'_> {
    /// The index among the operands for a name such as `in0` or `out0`.
    pub fn operand(&self, name: &str) -> Option<usize> {
        let number = |prefix: &str| name.strip_prefix(prefix)?.parse::<u16>().ok().map(usize::from);
        let operand =
            number("in").filter(|&input| input < self.inputs).or_else(|| Some(self.inputs + number("out")?));
        operand.filter(|&operand| operand < self.operands.len())
    }

    /// Parses a number, a scalar's name or an operand's axis.
    fn parse_word(&self, word: &str) -> Option<Length> {
        let Some((operand, axis)) = word.split_once('.') else {
            return word.parse().ok().map(Length::Number).or(self
                .scalars
                .iter()
                .position(|name| *name == word)
                .map(Length::Scalar));
        };
        let operand = self.operand(operand)?;
        let has_bands = self.has_floats && self.operands[operand].element.is_pixel();
        match axis {
            "bands" => return has_bands.then_some(Length::Bands(operand)),
            "white" => return has_bands.then_some(Length::White(operand)),
            _ => {}
        }
        let named = ["height", "width"].iter().position(|name| *name == axis).or(axis.parse().ok());
        let named = named.filter(|&axis| axis < self.operands[operand].axes.len());
        (named.is_some() || axis == "len").then_some(Length::Axis(operand, named))
    }
}

/// The longest expression in bytes, which bounds the parser's recursion.
const MAX_TEXT: usize = 256;

impl Length {
    pub fn parse(text: &str, names: LengthNames) -> Result<Self> {
        let spaced =
            "+-*/()".chars().fold(text.to_owned(), |text, sign| text.replace(sign, &format!(" {sign} ")));
        let mut words = spaced.split_whitespace().peekable();
        let parsed = if text.len() > MAX_TEXT {
            Err("so long a text")
        } else {
            Self::parse_level(&mut words, names, 0)
        };
        parsed.and_then(|length| words.next().map_or(Ok(length), Err)).map_err(|word| {
            error!(Spec, "cannot make sense of {}", if word.contains(' ') { word.into() } else { format!("`{word}`") }).with_help(
                "use whole numbers, + - * / and brackets, `int` scalars that are numbers, and `in0.height`, `in0.width`, \
                 `in0.2` or `in0.len` of the inputs and, outside `results`, of `out0` and so on; with `pixels = \"float\"` also \
                 `in0.bands` and `in0.white`",
            )
        })
    }

    /// Parses a sum at `level` 0, a product at 1, and a single value at 2. The error is the word at fault.
    fn parse_level<'a>(
        words: &mut Peekable<impl Iterator<Item = &'a str>>,
        names: LengthNames,
        level: usize,
    ) -> Result<Self, &'a str> {
        let Some(signs) = ["+-", "*/"].get(level) else {
            return match words.next().ok_or("its end")? {
                "(" => Self::parse_level(words, names, 0)
                    .and_then(|inner| words.next_if_eq(&")").map(|_| inner).ok_or("(")),
                word => names.parse_word(word).ok_or(word),
            };
        };
        let mut length = Self::parse_level(words, names, level + 1)?;
        while let Some(sign) = words.next_if(|word| signs.contains(word)).and_then(|word| word.chars().next())
        {
            length = Self::Combined(Box::new([length, Self::parse_level(words, names, level + 1)?]), sign);
        }
        Ok(length)
    }

    /// Evaluates the length. `None` where it depends on what is unknown. A division by 0 gives 0.
    pub fn value(&self, operands: &[ValueType], scalars: &[Option<f64>]) -> Option<i64> {
        // Only a sample tells its bands.
        let bands = |operand: &usize| match operands[*operand].element {
            ElementType::Pixel(PixelType::Bands(bands)) => Some(bands),
            _ => None,
        };
        match self {
            Self::Bands(operand) => bands(operand).map(|bands| bands.count as i64),
            Self::White(operand) => bands(operand).map(|bands| bands.depth.white() as i64),
            Self::Number(number) => Some(*number),
            Self::Axis(operand, Some(axis)) => operands[*operand].axes[*axis].map(|len| len as i64),
            Self::Axis(operand, None) => operands[*operand]
                .axes
                .iter()
                .try_fold(1i64, |all, len| Some(all.saturating_mul((*len)? as i64))),
            Self::Scalar(scalar) => scalars[*scalar].map(|value| value as i64),
            Self::Combined(parts, sign) => {
                let (a, b) = (parts[0].value(operands, scalars)?, parts[1].value(operands, scalars)?);
                Some(match sign {
                    '+' => a.saturating_add(b),
                    '-' => a.saturating_sub(b),
                    '*' => a.saturating_mul(b),
                    _ => a.checked_div_euclid(b).unwrap_or(0),
                })
            }
        }
    }
}
