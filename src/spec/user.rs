//! Checks the declaration of a user's operator.

use std::path::PathBuf;

use super::call::CallReader;
use super::parameter;
use crate::base::element::ElementType;
use crate::base::error::Result;
use crate::base::format::{DType, Keyword};
use crate::device::{KernelArgument, UserKernel, UserProgram};
use crate::ops::user::{Length, LengthNames, Scalar, ScalarValue, UserCode, UserOperator, UserResult};
use crate::ops::{Domain, NumberSetting, OperatorRole, ValueType};
use crate::tree::TreeNode;

const MAX_RANK: usize = 32;

/// Reads the results, scalars and code of a kernel or a Rust operator. A kernel is added to `calls`.
pub fn read(
    op: &TreeNode,
    role: OperatorRole,
    inputs: &[ValueType],
    calls: &mut CallReader,
) -> Result<UserOperator> {
    let name = op.require("name", "give the name of the kernel or the operator")?.text()?;
    let table = |key: &str| op.read(key, TreeNode::entries).map(Option::unwrap_or_default);
    let results: Vec<_> = table("results")?;
    let scalars: Vec<_> = table("scalars")?;
    let scalar_names: Vec<_> = scalars
        .iter()
        .map(|node| if node.get("int").is_some_and(|int| !int.value.is_string()) { node.key() } else { "" })
        .collect();

    let takes_floats = op.read("pixels", |pixels| pixels.choice("value", &["rgb8", "float"]))? == Some(1);
    let names = LengthNames {
        inputs: inputs.len(),
        operands: inputs,
        scalars: &scalar_names,
        has_floats: takes_floats,
    };
    let mut results: Vec<_> = results.iter().map(|node| result(node, names)).collect::<Result<_>>()?;
    if results.is_empty() {
        results.push(like("result", 0, inputs));
    }
    let unknown =
        |result: &UserResult| ValueType { element: result.element, axes: vec![None; result.axes.len()] };
    let operands: Vec<_> = inputs.iter().cloned().chain(results.iter().map(unknown)).collect();
    let names = LengthNames { operands: &operands, ..names };
    let scalars: Vec<_> = scalars.iter().map(|node| scalar(node, names)).collect::<Result<_>>()?;
    let code = match role {
        OperatorRole::Kernel => kernel(op, name, names, &scalars, calls)?,
        _ => UserCode::Rust(calls.spec.operators.get(name).cloned()),
    };
    Ok(UserOperator { name: name.into(), code, takes_floats, results, scalars })
}

/// A result with the element type and the axes of the input with this number.
fn like(name: &str, input: usize, inputs: &[ValueType]) -> UserResult {
    let axes = (0..inputs[input].axes.len()).map(|axis| Length::Axis(input, Some(axis))).collect();
    UserResult { name: name.into(), element: inputs[input].element, axes }
}

/// Reads a list of lengths, each a number or an expression. `counts` says how many there may be.
fn lengths(
    node: &TreeNode,
    counts: std::ops::RangeInclusive<usize>,
    names: LengthNames,
) -> Result<Vec<Length>> {
    if !counts.contains(&node.items().len()) {
        return Err(node.expected(format_args!("a list of {} to {} lengths", counts.start(), counts.end())));
    }
    let length = |item: &TreeNode| match item.value.as_str() {
        Some(text) => Length::parse(text, names).map_err(|cause| item.locate_error(cause)),
        None => item.count(1 << 30).map(|len| Length::Number(len as i64)),
    };
    node.items().iter().map(length).collect()
}

fn result(node: &TreeNode, names: LengthNames) -> Result<UserResult> {
    node.allow(&["like", "size", "dtype", "shape"])?;
    let input = |like: &TreeNode| {
        names.operand(like.text()?).ok_or_else(|| like.expected("an input, such as \"in0\""))
    };
    let like = like(node.key(), node.read("like", input)?.unwrap_or(0), names.operands);
    let dtype = |dtype: &TreeNode| {
        Ok(DType::FOR_TENSORS[dtype.choice("dtype", &DType::FOR_TENSORS.map(DType::word))?])
    };
    let dtype = node.read("dtype", dtype)?;
    let element = dtype.map_or(like.element, ElementType::Number);
    match (node.get("size"), dtype, node.get("shape")) {
        (Some(size), None, None) => {
            let sides = lengths(&size, 1..=2, names)?;
            Ok(UserResult {
                element: ElementType::RGB8,
                axes: vec![sides[0].clone(), sides[sides.len() - 1].clone()],
                ..like
            })
        }
        (None, _, None) => Ok(UserResult { element, ..like }),
        (None, _, Some(shape)) if !element.is_pixel() => {
            Ok(UserResult { element, axes: lengths(&shape, 0..=MAX_RANK, names)?, ..like })
        }
        _ => Err(node
            .error(format_args!("the result `{}` is neither an image nor a tensor", node.key()))
            .with_help("an image has a `size`, and a tensor a `dtype` and a `shape`")),
    }
}

fn scalar(node: &TreeNode, names: LengthNames) -> Result<Scalar> {
    const FORM: &str = "a table with one of `int`, `float` and `bool`, such as { float = 1.5 }";
    let [given] = &node.entries().unwrap_or_default()[..] else { return Err(node.expected(FORM)) };
    node.allow(&["int", "float", "bool"])?;
    let (dtype, domain) = match given.key() {
        "int" => (DType::I32, Domain { integer: true, min: i32::MIN.into(), max: i32::MAX.into() }),
        "float" => (DType::F32, Domain { integer: false, min: -1e38, max: 1e38 }),
        _ => (DType::Bool, Domain { integer: true, min: 0.0, max: 1.0 }),
    };
    let value = match (dtype, given.value.as_str(), given.value.as_bool()) {
        (DType::I32, Some(text), _) => {
            ScalarValue::Length(Length::parse(text, names).map_err(|cause| given.locate_error(cause))?)
        }
        (DType::Bool, _, Some(flag)) => {
            ScalarValue::Number(domain, NumberSetting::Constant(u8::from(flag).into()))
        }
        _ => ScalarValue::Number(domain, parameter::number(given, domain)?),
    };
    Ok(Scalar { name: node.key().into(), dtype, value })
}

/// Reads a kernel's work sizes and program, and adds the kernel to `calls`.
fn kernel(
    op: &TreeNode,
    name: &str,
    names: LengthNames,
    scalars: &[Scalar],
    calls: &mut CallReader,
) -> Result<UserCode> {
    let sides = |key: &str| op.read(key, |node| lengths(node, 1..=3, names));
    let global = sides("global")?.unwrap_or(match names.operands[names.inputs].element {
        ElementType::Pixel(_) => {
            vec![Length::Axis(names.inputs, Some(1)), Length::Axis(names.inputs, Some(0))]
        }
        ElementType::Number(_) => vec![Length::Axis(names.inputs, None)],
    });
    let local = sides("local")?.unwrap_or_default();
    let buffers = names.operands.iter().enumerate().map(|(index, value_type)| KernelArgument {
        name: index.checked_sub(names.inputs).map_or(format!("in{index}"), |index| format!("out{index}")),
        dtype: value_type.element.dtype().or(names.has_floats.then_some(DType::F32)),
        is_scalar: false,
    });
    let scalars = scalars.iter().map(|scalar| KernelArgument {
        name: scalar.name.to_string(),
        dtype: Some(scalar.dtype),
        is_scalar: true,
    });
    let constant = |product: usize, side: &Length| {
        if let Length::Number(len) = side { Some(product.saturating_mul(*len as usize)) } else { None }
    };
    calls.kernels.push(UserKernel {
        name: name.into(),
        program: program(op, name, &calls.spec.base)?,
        options: op.read("options", TreeNode::text)?.unwrap_or_default().into(),
        arguments: buffers.chain(scalars).collect(),
        group: local.iter().try_fold(1, constant),
    });
    Ok(UserCode::Kernel { number: calls.kernels.len() - 1, global, local })
}

/// A kernel's source text, or the files in which to look for it.
fn program(op: &TreeNode, name: &str, base: &std::path::Path) -> Result<UserProgram> {
    if let Some(source) = op.read("source", TreeNode::text)? {
        return match op.get("file").or(op.get("search")) {
            Some(other) => Err(other
                .error(format_args!("`source` and `{}` exclude each other", other.key()))
                .with_help("remove one")),
            None => Ok(UserProgram::Text(source.into())),
        };
    }
    let files = op
        .read("file", TreeNode::text)?
        .map_or(vec![format!("{name}.cl"), format!("{name}.spv")], |file| vec![file.into()]);
    let folders: Vec<PathBuf> = op
        .read("search", TreeNode::texts)?
        .unwrap_or(vec![String::new()])
        .iter()
        .map(|folder| base.join(folder))
        .collect();
    Ok(UserProgram::Files(
        folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file))).collect(),
    ))
}
