//! Reads `source.tensors` and `source.fields`, for any kind of source.

use crate::base::error::Result;
use crate::base::format::{DType, Keyword};
use crate::data::field::{FieldForm, Mixing, NumberField};
use crate::source::datum::Selector;
use crate::source::side_fields::SideFields;
use crate::tree::TreeNode;

const DTYPES: [DType; 3] = [DType::F32, DType::F64, DType::I64];

/// The most numbers of a sample in a fixed field, and the most classes of a multi-hot one.
pub const MAX_WIDTH: u64 = 1 << 20;

/// Reads a source's tensors and fields. `selector` reads where some data is.
pub fn side_fields(
    source: &TreeNode,
    selector: impl Fn(&TreeNode) -> Result<Selector>,
) -> Result<SideFields> {
    let side = side_fields_without_classes(source, selector)?;
    let nodes = source.read("tensors", TreeNode::entries)?.unwrap_or_default();
    side.tensors.iter().zip(&nodes).try_for_each(|((tensor, _), node)| require_classes(tensor, node))?;
    Ok(side)
}

/// As [`side_fields`], for a source that can find the classes of a multi-hot tensor before the run.
pub fn side_fields_without_classes(
    source: &TreeNode,
    selector: impl Fn(&TreeNode) -> Result<Selector>,
) -> Result<SideFields> {
    let tensor = |node: &TreeNode| {
        if !node.value.is_string() && !node.value.is_object() {
            return Err(node.expected("a name, or a table such as { from = \"json:box\", length = 4 }"));
        }
        let (tensor, from) = read(node, source)?;
        Ok((tensor, selector(&from)?))
    };
    let field = |node: &TreeNode| match selector(node)? {
        Selector { name, field: None } => Ok(name.into()),
        _ => Err(node.expected("a name without `:`").with_help("a field is passed on whole")),
    };
    let tensors = source.read("tensors", |all| all.entries()?.iter().map(tensor).collect())?;
    let bytes = source.read("fields", |all| all.items().iter().map(field).collect())?;
    Ok(SideFields { tensors: tensors.unwrap_or_default(), bytes: bytes.unwrap_or_default() })
}

/// Reads the name of a column, a header or a feature.
pub fn plain_name(node: &TreeNode) -> Result<Selector> {
    match node.text()? {
        "" => Err(node.expected("a name")),
        name => Ok(Selector::whole(name)),
    }
}

/// Reads the extension of a member or a sidecar file. `json:box` names a field within it.
pub fn extension(node: &TreeNode) -> Result<Selector> {
    Selector::of_extension(node.text()?).ok_or_else(|| node.expected("an extension, such as \"txt\""))
}

/// Refuses a multi-hot tensor whose classes are not given, where they cannot be found before the run.
fn require_classes(tensor: &NumberField, node: &TreeNode) -> Result<()> {
    if tensor.width() > 0 {
        return Ok(());
    }
    Err(node
        .error(format_args!("the classes of the tensor `{}` are not known before the run", tensor.name))
        .with_help("give it `classes`, or a `length` where they are numbers"))
}

/// Gives a tensor of `source`, and the node that says where its numbers are.
pub fn read<'a>(node: &TreeNode<'a>, source: &TreeNode) -> Result<(NumberField, TreeNode<'a>)> {
    let plain = NumberField::new(check_name(node)?, None);
    if !node.value.is_object() {
        return Ok((plain, node.clone()));
    }
    node.allow(&["from", "dtype", "length", "mix", "multi_hot", "classes", "fill"])?;
    let from = node.require("from", "name the columns, member or feature that hold the numbers")?;
    let dtype = node.read("dtype", |dtype| dtype.choice("dtype", &DTYPES.map(DType::word)))?;
    let fill = |fill: &TreeNode| {
        fill.value
            .as_i64()
            .and_then(|fill| fill.try_into().ok())
            .ok_or_else(|| fill.expected("a whole number"))
    };
    let tensor = NumberField {
        dtype: dtype.map(|index| DTYPES[index]),
        mix: node.read("mix", TreeNode::keyword)?,
        fill: node.read("fill", fill)?.unwrap_or(0),
        ..plain
    };
    let tensor = match (node.get("multi_hot"), node.get("classes"), node.get("length")) {
        (Some(separator), ..) => multi_hot(tensor, node, &separator, source)?,
        (None, Some(classes), _) => {
            return Err(classes
                .error("`classes` is for a tensor with `multi_hot`")
                .with_help("add that, or remove this"));
        }
        (None, None, Some(length)) => with_length(tensor, &length)?,
        (None, None, None) => tensor,
    };
    let unblended = match (&tensor.form, tensor.dtype()) {
        (FieldForm::Ragged, _) => Some("lengths that differ"),
        (_, DType::I64) => Some("whole numbers"),
        _ => None,
    };
    if let (Some(Mixing::Blend), Some(what)) = (tensor.mix, unblended) {
        return Err(node
            .error(format_args!("the tensor `{}` has {what}, which cannot be blended", tensor.name))
            .with_help("set `mix = \"own\"`, or a `dtype` of floats and a fixed `length`"));
    }
    Ok((tensor, from))
}

/// Reads `length`: a number or `"ragged"`, or a list of axes whose first may be `"ragged"`.
fn with_length(tensor: NumberField, length: &TreeNode) -> Result<NumberField> {
    let items = length.items();
    let is_ragged = items.first().is_some_and(|first| first.choice("length", &["ragged"]).is_ok());
    let axes = items[usize::from(is_ragged)..]
        .iter()
        .map(|axis| axis.count(MAX_WIDTH))
        .collect::<Result<Vec<_>>>()?;
    if axes.iter().fold(1, |width: u64, &axis| width.saturating_mul(axis as u64)) > MAX_WIDTH {
        return Err(length.expected(format_args!("axes of at most {MAX_WIDTH} numbers in all")));
    }
    Ok(match axes[..] {
        _ if is_ragged => NumberField { form: FieldForm::Ragged, axes, ..tensor },
        [width] if !length.value.is_array() => tensor.with_width(width),
        _ => NumberField { axes, ..tensor },
    })
}

/// Makes a tensor multi-hot. Its classes are its own, or else numbers below its `length`, or else the source's.
fn multi_hot(
    tensor: NumberField,
    node: &TreeNode,
    separator: &TreeNode,
    source: &TreeNode,
) -> Result<NumberField> {
    let text = separator.text().ok().filter(|text| !text.is_empty());
    let text =
        text.ok_or_else(|| separator.expected("what stands between the names, such as \" \" or \"|\""))?;
    let numbers =
        |length: &TreeNode| Ok((0..length.count(MAX_WIDTH)?).map(|class| class.to_string()).collect());
    let classes = match node.read("classes", super::table::class_names)? {
        Some(classes) => classes,
        None => match node.read("length", numbers)? {
            Some(classes) => classes,
            None => super::table::classes(source)?.unwrap_or_default(),
        },
    };
    if let Some(length) = node.get("length").filter(|length| length.value != classes.len()) {
        return Err(length.expected(format_args!("{}, the number of its classes", classes.len())));
    }
    let mix = tensor.mix.or((tensor.dtype() != DType::I64).then_some(Mixing::Blend));
    Ok(NumberField { mix, ..tensor }.with_classes(text, classes))
}

/// The node's key, if a tensor may be called that.
pub fn check_name(node: &TreeNode) -> Result<String> {
    match node.key() {
        name if name.is_empty()
            || name.contains('.')
            || ["label", "valid", "__metadata__"].contains(&name) =>
        {
            Err(node
                .error(format_args!("a tensor cannot be called `{name}`"))
                .with_help("`label`, `valid` and names with a dot are kept for feedmill's own tensors"))
        }
        name => Ok(name.to_owned()),
    }
}
