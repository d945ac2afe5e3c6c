//! Users' own operators in Rust.

use std::sync::Arc;

use ndarray::{ArrayView3, ArrayViewD, ArrayViewMut3, ArrayViewMutD, ShapeBuilder};

use crate::base::element::Element;
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::PixelType;
use crate::plan::Shape;

/// An operator of your own, which [`Spec::operator`](crate::Spec::operator) gives a name. A closure with
/// the arguments of [`run`](Self::run) is one.
///
/// It runs on the host, for one sample at a time and on several threads at once.
pub trait CustomOperator: Send + Sync + 'static {
    /// Fills the `results`, which begin as zeros, from the `inputs`.
    ///
    /// An error of kind [`Sample`](crate::ErrorKind::Sample) fails this sample under `on_error`, and so does a
    /// panic. Any other error ends the stream.
    fn run(&self, inputs: &[Operand<'_>], results: &mut [OperandMut<'_>], scalars: &Scalars) -> Result<()>;
}

impl<F> CustomOperator for F
where
    F: Fn(&[Operand<'_>], &mut [OperandMut<'_>], &Scalars) -> Result<()> + Send + Sync + 'static,
{
    fn run(&self, inputs: &[Operand<'_>], results: &mut [OperandMut<'_>], scalars: &Scalars) -> Result<()> {
        self(inputs, results, scalars)
    }
}

/// An image or a tensor that an operator reads.
#[derive(Debug)]
pub struct Operand<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) bytes: &'a [u8],
}

/// An image or a tensor that an operator writes.
#[derive(Debug)]
pub struct OperandMut<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) bytes: &'a mut [u8],
}

/// The axes and strides of an image's levels, which skip each pixel's fourth byte.
fn image_axes(shape: &Shape) -> Result<ndarray::StrideShape<ndarray::Ix3>> {
    match *shape {
        Shape::Image(PixelType::Rgb8, Size { height, width }) => {
            Ok((height, width, 3).strides((4 * width, 4, 1)))
        }
        _ => Err(mismatch(shape, "an image of 8-bit RGB")),
    }
}

/// The axes of an image of floats.
fn band_axes(shape: &Shape) -> Result<(usize, usize, usize)> {
    match *shape {
        Shape::Image(PixelType::Bands(bands), Size { height, width }) => Ok((height, width, bands.count)),
        _ => Err(mismatch(shape, "an image of floats")),
    }
}

fn tensor_axes<T: Element>(shape: &Shape) -> Result<&[usize]> {
    match shape {
        Shape::Tensor(dtype, axes) if *dtype == T::DTYPE => Ok(axes),
        _ => Err(mismatch(shape, &format!("a tensor of {}", T::DTYPE))),
    }
}

/// The error for an operand that is read as something that it is not.
fn mismatch(shape: &Shape, wanted: &str) -> Error {
    let kind = match shape {
        Shape::Image(PixelType::Rgb8, _) => "an image",
        Shape::Image(..) => "an image in floats",
        Shape::Tensor(..) => "a tensor",
    };
    error!(Usage, "it asks for {wanted}, but has {kind} of {shape} there")
        .with_help("compare the code with the operator's `from`, `pixels` and `results`")
}

const BYTES_MATCH_SHAPE: &str = "the bytes were cut to this shape";

impl Operand<'_> {
    /// An image's levels by row, column and channel: red, green and blue.
    pub fn image(&self) -> Result<ArrayView3<'_, u8>> {
        Ok(ArrayView3::from_shape(image_axes(self.shape)?, self.bytes).expect(BYTES_MATCH_SHAPE))
    }

    /// An image's numbers by row, column and band, for an operator with `pixels = "float"`.
    pub fn bands(&self) -> Result<ArrayView3<'_, f32>> {
        Ok(ArrayView3::from_shape(band_axes(self.shape)?, bytemuck::cast_slice(self.bytes))
            .expect(BYTES_MATCH_SHAPE))
    }

    /// The number that stands for white in an image: the largest of its file's type, or 1 for a file of floats.
    pub fn white(&self) -> f32 {
        self.shape.pixel().bands().depth.white()
    }

    /// A tensor's elements.
    pub fn tensor<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        Ok(ArrayViewD::from_shape(tensor_axes::<T>(self.shape)?, bytemuck::checked::cast_slice(self.bytes))
            .expect(BYTES_MATCH_SHAPE))
    }
}

impl OperandMut<'_> {
    /// An image's levels by row, column and channel: red, green and blue.
    pub fn image(&mut self) -> Result<ArrayViewMut3<'_, u8>> {
        Ok(ArrayViewMut3::from_shape(image_axes(self.shape)?, self.bytes).expect(BYTES_MATCH_SHAPE))
    }

    /// An image's numbers by row, column and band, for an operator with `pixels = "float"`.
    pub fn bands(&mut self) -> Result<ArrayViewMut3<'_, f32>> {
        Ok(ArrayViewMut3::from_shape(band_axes(self.shape)?, bytemuck::cast_slice_mut(self.bytes))
            .expect(BYTES_MATCH_SHAPE))
    }

    /// A tensor's elements.
    pub fn tensor<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let axes = tensor_axes::<T>(self.shape)?;
        Ok(ArrayViewMutD::from_shape(axes, bytemuck::checked::cast_slice_mut(self.bytes))
            .expect(BYTES_MATCH_SHAPE))
    }
}

/// An operator's scalars, as drawn for one sample.
#[derive(Clone, Debug)]
pub struct Scalars {
    pub(crate) values: Vec<(Arc<str>, f64)>,
    pub(crate) seed: u64,
}

impl Scalars {
    /// The scalar called `name`. A flag is 0 or 1.
    pub fn get(&self, name: &str) -> Result<f64> {
        let value = self.values.iter().find(|(key, _)| **key == *name).map(|&(_, value)| value);
        value.ok_or_else(|| {
            error!(Usage, "it has no scalar `{name}`").with_help("add it to the operator's `scalars`")
        })
    }

    /// A seed for further randomness. It differs by sample, epoch and operator, and repeats with the pipeline's seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}
