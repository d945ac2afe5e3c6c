//! Checks `[[ops]]` and `[outputs]`, and how they are wired.

use super::entry::{Entry, suggest};
use super::{Memory, parameter};
use crate::error::Result;
use crate::format::{Channels, DType, Format, Layout, Scaling};
use crate::geometry::Size;
use crate::ops::{Domain, Graph, Node, REGISTRY};

#[derive(Clone)]
pub struct OutputConfig {
    pub name: String,
    /// Indices into the graph's views.
    pub views: Vec<usize>,
    /// Whether the tensor has an axis for its views.
    pub stacked: bool,
    pub format: Format,
    pub memory: Memory,
    pub transform: bool,
}

impl OutputConfig {
    /// The axes ahead of each image's own. `T` is a length, or one that may be unknown.
    pub fn leading_axes<T: From<usize>>(&self, rows: usize) -> Vec<T> {
        [Some(rows), self.stacked.then_some(self.views.len())].into_iter().flatten().map(T::from).collect()
    }

    /// The bytes of one row, given the size of every view.
    pub fn row_bytes(&self, sizes: &[Size]) -> usize {
        self.views.len() * self.format.image_bytes(sizes[self.views[0]])
    }
}

/// The ids so far, each with the nodes that lead to it.
type Ids<'a> = Vec<(&'a str, Vec<usize>)>;

pub fn read(root: &Entry) -> Result<(Graph, Vec<OutputConfig>)> {
    let ops = root.get("ops").map(|ops| ops.items()).unwrap_or_default();
    let mut graph = Graph { nodes: Vec::new(), views: Vec::new() };
    let mut ids: Ids = vec![("input", Vec::new())];
    let mut path = Vec::new();
    for op in &ops {
        let node = node(op, &graph)?;
        path = op.read("from", |from| resolve(from, &ids))?.unwrap_or(path);
        path.push(graph.nodes.len());
        graph.nodes.push(node);
        if let Some(id) = op.get("id") {
            if ids.iter().any(|known| id.value == known.0) {
                return Err(id
                    .error(format_args!("the id {} is taken", id.value))
                    .with_help("choose another"));
            }
            ids.push((id.text()?, path.clone()));
        }
    }

    const HELP: &str = "add a line such as `[outputs.image]`";
    let entry = root.require("outputs", HELP)?;
    let outputs: Vec<_> =
        entry.entries()?.iter().map(|entry| output(entry, &ids, &path, &mut graph)).collect::<Result<_>>()?;
    if outputs.is_empty() {
        return Err(entry.error("the pipeline has no output").with_help(HELP));
    }
    if let Some(unused) = (0..ops.len()).find(|node| !graph.views.iter().any(|view| view.contains(node))) {
        return Err(ops[unused]
            .error(format_args!("no output uses the result of this `{}`", graph.nodes[unused].operator.name))
            .with_help("remove it, or give it an `id` and name that in a `from`"));
    }
    Ok((graph, outputs))
}

fn node(op: &Entry, graph: &Graph) -> Result<Node> {
    let given = op.entries()?;
    let names: Vec<_> = REGISTRY.iter().map(|operator| operator.name).collect();
    let name = op.require("op", "name the operator, as in `op = \"resize\"`; `feedmill ops` lists them")?;
    let operator = REGISTRY[name.choice("operator", &names)?];
    let declared = operator.parameters.iter().map(|parameter| parameter.name);
    op.allow(&declared.chain(["op", "id", "from"]).collect::<Vec<_>>())?;
    let settings =
        operator.parameters.iter().map(|declared| parameter::read(op, declared)).collect::<Result<_>>()?;

    // Nodes with an id are not counted, so one can be added anywhere without moving others' draws.
    let unnamed = format!("{}#", operator.name);
    let occurrence = graph.nodes.iter().filter(|node| node.identity.starts_with(&unnamed)).count();
    let identity =
        op.read("id", Entry::text)?.map_or(format!("{unnamed}{occurrence}"), |id| format!("id:{id}"));
    let given = given.iter().filter(|entry| entry.key() != "op");
    let description =
        given.fold(operator.name.to_owned(), |text, at| format!("{text} {}={}", at.key(), at.value));
    Ok(Node { operator, settings, identity, description })
}

/// Only earlier operators can be named, so there are no cycles.
fn resolve(from: &Entry, ids: &Ids) -> Result<Vec<usize>> {
    let id = from.text()?;
    ids.iter().find(|known| known.0 == id).map(|known| known.1.clone()).ok_or_else(|| {
        let known: Vec<_> = ids.iter().map(|known| known.0).collect();
        from.error(format_args!("no earlier operator has the id `{id}`")).with_help(suggest(id, &known))
    })
}

/// The entry's key, if a tensor may be called that.
pub fn check_name(entry: &Entry) -> Result<String> {
    match entry.key() {
        name if name.is_empty()
            || name.contains('.')
            || ["label", "valid", "__metadata__"].contains(&name) =>
        {
            Err(entry
                .error(format_args!("a tensor cannot be called `{name}`"))
                .with_help("`label`, `valid` and names with a dot are kept for feedmill's own tensors"))
        }
        name => Ok(name.to_owned()),
    }
}

fn output(entry: &Entry, ids: &Ids, last: &[usize], graph: &mut Graph) -> Result<OutputConfig> {
    if !entry.value.is_object() {
        return Err(entry.expected("a table").with_help("an output has a name, as in `[outputs.image]`"));
    }
    entry.allow(&[
        "from",
        "layout",
        "dtype",
        "channels",
        "mean",
        "std",
        "multiplier",
        "offset",
        "memory",
        "transform",
    ])?;
    let from = entry.get("from");
    let paths = match &from {
        Some(from) if from.items().is_empty() => return Err(from.expected("an id or a list of ids")),
        Some(from) => from.items().iter().map(|id| resolve(id, ids)).collect::<Result<_>>()?,
        None => vec![last.to_vec()],
    };
    let mut view_of = |path: Vec<usize>| {
        graph.views.iter().position(|view| *view == path).unwrap_or_else(|| {
            graph.views.push(path);
            graph.views.len() - 1
        })
    };
    let views: Vec<_> = paths.into_iter().map(&mut view_of).collect();
    let sizes: Vec<_> = views.iter().map(|&view| graph.view_size(view)).collect();
    if let Some(from) = &from
        && sizes.len() > 1
        && sizes.iter().any(|size| size.is_none() || *size != sizes[0])
    {
        return Err(from
            .error("pictures that are stacked in one tensor must have the same fixed size")
            .with_help("end each branch with a `resize` or a crop to that size, or make several outputs"));
    }
    Ok(OutputConfig {
        name: check_name(entry)?,
        views,
        stacked: from.is_some_and(|from| from.value.is_array()),
        format: format(entry)?,
        memory: entry.read("memory", Entry::keyword)?.unwrap_or(Memory::Host),
        transform: entry.read("transform", Entry::flag)?.unwrap_or(false),
    })
}

fn format(entry: &Entry) -> Result<Format> {
    let list = |key: &str| {
        entry
            .read(key, |list| list.items().iter().map(|item| Ok(item.number(Domain::REAL)? as f32)).collect())
    };
    let or = |values: Option<Vec<f32>>, default: f32| values.unwrap_or(vec![default]);
    let scaling = match (list("mean")?, list("std")?, list("multiplier")?, list("offset")?) {
        (None, None, None, None) => None,
        (mean, std, None, None) => Some(Scaling::Normalize { mean: or(mean, 0.0), std: or(std, 1.0) }),
        (None, None, factor, offset) => {
            Some(Scaling::Affine { multiplier: or(factor, 1.0), offset: or(offset, 0.0) })
        }
        _ => {
            return Err(entry
                .error(format_args!(
                    "output `{}` mixes `mean` or `std` with `multiplier` or `offset`",
                    entry.key()
                ))
                .with_help("use `(pixel / 255 - mean) / std` or `pixel * multiplier + offset`, not both"));
        }
    };
    let dtype = |dtype: &Entry| Ok(DType::FOR_IMAGES[dtype.choice("dtype", &["u8", "f16", "bf16", "f32"])?]);
    let format = Format {
        dtype: entry.read("dtype", dtype)?.unwrap_or(DType::F32),
        layout: entry.read("layout", Entry::keyword)?.unwrap_or(Layout::Nchw),
        channels: entry.read("channels", Entry::keyword)?.unwrap_or(Channels::Rgb),
        scaling,
    };
    format.check().map_err(|(key, cause)| entry.get(key).as_ref().unwrap_or(entry).blame(cause))?;
    Ok(format)
}
