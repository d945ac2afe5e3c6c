//! Calls a user's Rust operator.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::base::error::{Result, error, panic_text};
use crate::base::format::DType;
use crate::plan::custom::{Operand, OperandMut};
use crate::plan::{HostCall, Shape};

/// Runs the operator on zeroed results. The bytes of an input or result may be longer than its shape needs.
pub fn call<'a>(
    call: &HostCall,
    inputs: impl Iterator<Item = (&'a Shape, &'a [u8])>,
    results: impl Iterator<Item = (&'a Shape, &'a mut [u8])>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.map(|(shape, bytes)| (shape, &bytes[..shape.bytes()])).collect();
    // A kernel may give any byte for true, but a `bool` may not be one.
    let valid_bools = |(shape, bytes): &(&Shape, &[u8])| {
        matches!(shape, Shape::Tensor(DType::Bool, _))
            .then(|| bytes.iter().map(|&byte| byte.min(1)).collect::<Vec<_>>())
    };
    let valid_bools: Vec<_> = inputs.iter().map(valid_bools).collect();
    let inputs: Vec<_> = inputs
        .iter()
        .zip(&valid_bools)
        .map(|(&(shape, bytes), valid_bools)| Operand {
            shape,
            bytes: valid_bools.as_deref().unwrap_or(bytes),
        })
        .collect();
    let mut results: Vec<_> =
        results.map(|(shape, bytes)| OperandMut { shape, bytes: &mut bytes[..shape.bytes()] }).collect();
    for result in &mut results {
        result.bytes.fill(0);
    }
    catch_unwind(AssertUnwindSafe(|| call.operator.run(&inputs, &mut results, &call.scalars)))
        .map_err(|panic| error!(Sample, "the operator `{}` panicked: {}", call.name, panic_text(&*panic)))?
        .map_err(|cause| cause.context(format_args!("the operator `{}`", call.name)))
}
