//! Calls a user's Rust operator.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::base::error::{Result, error, panic_text};
use crate::base::format::DType;
use crate::plan::custom::{Operand, OperandMut};
use crate::plan::{HostCall, Shape};

/// The memory of each input and result may go on beyond it.
pub fn call<'a>(
    call: &HostCall,
    inputs: impl Iterator<Item = (&'a Shape, &'a [u8])>,
    results: impl Iterator<Item = (&'a Shape, &'a mut [u8])>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.map(|(shape, bytes)| (shape, &bytes[..shape.bytes()])).collect();
    // A kernel may give any byte for true, but a `bool` may not be one.
    let flags = |(shape, bytes): &(&Shape, &[u8])| {
        matches!(shape, Shape::Tensor(DType::Bool, _))
            .then(|| bytes.iter().map(|&byte| byte.min(1)).collect::<Vec<_>>())
    };
    let flags: Vec<_> = inputs.iter().map(flags).collect();
    let inputs: Vec<_> = inputs
        .iter()
        .zip(&flags)
        .map(|(&(shape, bytes), flags)| Operand { shape, bytes: flags.as_deref().unwrap_or(bytes) })
        .collect();
    let mut results: Vec<_> =
        results.map(|(shape, bytes)| OperandMut { shape, bytes: &mut bytes[..shape.bytes()] }).collect();
    results.iter_mut().for_each(|result| result.bytes.fill(0));
    catch_unwind(AssertUnwindSafe(|| call.operator.run(&inputs, &mut results, &call.scalars)))
        .map_err(|panic| error!(Sample, "the operator `{}` panicked: {}", call.name, panic_text(&*panic)))?
        .map_err(|cause| cause.context(format_args!("the operator `{}`", call.name)))
}
