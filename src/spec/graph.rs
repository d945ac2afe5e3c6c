//! Checks how `[[ops]]` and `[outputs]` are wired.

use super::call::Calls;
use super::output::{self, OutputConfig};
use crate::base::element::ElementType;
use crate::base::error::{Error, Result};
use crate::ops::{Graph, OperatorCall, OperatorRole, WireType};
use crate::source::SourceConfig;
use crate::tree::{TreeNode, suggest};

/// The graph so far, and the names of its wires.
pub struct Wiring<'a> {
    pub graph: Graph,
    ops: Vec<TreeNode<'a>>,
    ids: Vec<(String, usize)>,
    /// The wire that an operator or an output takes by default.
    pub last: usize,
}

pub fn read(root: &TreeNode, source: &SourceConfig, calls: &mut Calls) -> Result<(Graph, Vec<OutputConfig>)> {
    let ops = root.get("ops").map(|ops| ops.items()).unwrap_or_default();
    let mut wiring =
        Wiring { graph: Graph::default(), ops: ops.clone(), ids: vec![("input".into(), 0)], last: 0 };
    let images =
        source.images().into_iter().map(|name| (name, WireType::image(None), source.clips().flatten()));
    let schema = source.schema();
    let tensors = schema.tensors().iter().map(|tensor| {
        (
            &*tensor.name,
            WireType { element: ElementType::Number(tensor.dtype()), axes: vec![Some(tensor.width)] },
            None,
        )
    });
    for (wire, (name, form, frames)) in images.chain(tensors).enumerate() {
        wiring.graph.add_source(name, form, frames);
        wiring.ids.push((name.into(), wire));
    }
    ops.iter().try_for_each(|op| wiring.add(op, calls))?;

    const HELP: &str = "add a line such as `[outputs.image]`";
    let entry = root.require("outputs", HELP)?;
    let outputs: Vec<_> =
        entry.entries()?.iter().map(|entry| output::read(entry, &mut wiring)).collect::<Result<_>>()?;
    if outputs.is_empty() {
        return Err(entry.error("the pipeline has no output").with_help(HELP));
    }
    let graph = wiring.graph;
    let is_unused =
        |node: &crate::ops::Node| graph.wires[node.results.clone()].iter().all(|wire| wire.readers == 0);
    if let Some((op, node)) = ops.iter().zip(&graph.nodes).find(|(_, node)| is_unused(node)) {
        return Err(op
            .error(format_args!("no output uses the result of this `{}`", node.call.name()))
            .with_help("remove it, or give it an `id` and name that in a `from`"));
    }
    Ok((graph, outputs))
}

impl Wiring<'_> {
    fn add(&mut self, op: &TreeNode, calls: &mut Calls) -> Result<()> {
        let inputs = self.inputs(op)?;
        let forms: Vec<_> = inputs.iter().map(|&wire| self.graph.wires[wire].form.clone()).collect();
        let call = calls.read(op, &forms)?;
        check_inputs(op, &call, &forms)?;
        let results = match &call.user {
            Some(user) => {
                user_results(op, &call, user.forms(&forms).map_err(|cause| op.blame(cause))?, &forms)?
            }
            None => vec![self.graph.form_after(&call, inputs[0])],
        };
        let names: Vec<_> =
            call.user.iter().flat_map(|user| &user.results).map(|result| result.name.clone()).collect();
        let description = describe(op, &call)?;
        let frames = call.frames(inputs.iter().map(|&wire| self.graph.wires[wire].frames));
        let frames = frames.map_err(|cause| op.get("order").as_ref().unwrap_or(op).blame(cause))?;
        let wires = self.graph.add(call, inputs, results, frames, &description);
        self.last = wires.start;
        let Some(id) = op.get("id") else { return Ok(()) };
        let name = id.text()?;
        if self.ids.iter().any(|known| known.0 == name) {
            return Err(id.error(format_args!("the id {} is taken", id.value)).with_help("choose another"));
        }
        self.ids.push((name.into(), wires.start));
        self.ids.extend(names.iter().map(|result| format!("{name}.{result}")).zip(wires));
        Ok(())
    }

    /// The wires that an operator or an output takes.
    pub fn inputs(&self, entry: &TreeNode) -> Result<Vec<usize>> {
        match entry.get("from") {
            Some(from) if from.items().is_empty() => Err(from.expected("an id or a list of ids")),
            Some(from) => from.items().iter().map(|id| self.resolve(id)).collect(),
            None => Ok(vec![self.last]),
        }
    }

    fn resolve(&self, from: &TreeNode) -> Result<usize> {
        let id = from.text()?;
        self.ids.iter().find(|known| known.0 == id).map(|known| known.1).ok_or_else(|| {
            match self.position(id) {
                Some(later) if later >= self.graph.nodes.len() => self.too_early(from, id, later),
                _ => {
                    let known: Vec<_> = self.ids.iter().map(|known| &*known.0).collect();
                    from.error(format_args!("no earlier operator has the id `{id}`"))
                        .with_help(suggest(id, &known))
                }
            }
        })
    }

    fn position(&self, id: &str) -> Option<usize> {
        let is_named = |op: &TreeNode| {
            op.value["id"].as_str().is_some_and(|own| own == id || id.split('.').next() == Some(own))
        };
        self.ops.iter().position(is_named)
    }

    /// The error for the next operator, which takes the result of a `later` one.
    fn too_early(&self, from: &TreeNode, id: &str, later: usize) -> Error {
        let (own, mut needed) = (self.graph.nodes.len(), vec![later]);
        for at in 0..self.ops.len() {
            let Some(&op) = needed.get(at) else { break };
            let inputs = match self.ops[op].get("from") {
                Some(from) => {
                    from.items().iter().filter_map(|id| self.position(id.value.as_str()?)).collect()
                }
                None => Vec::from_iter(op.checked_sub(1)),
            };
            needed.extend(inputs.into_iter().filter(|input| !needed.contains(input)).collect::<Vec<_>>());
        }
        if needed.contains(&own) {
            return from
                .error(format_args!("this makes a cycle: `{id}` needs the result of this operator"))
                .with_help("take an earlier operator's `id`, or \"input\"; without `from`, each takes the one before it");
        }
        from.error(format_args!("no earlier operator has the id `{id}`"))
            .with_help("it comes later: move it above this one")
    }
}

fn check_inputs(op: &TreeNode, call: &OperatorCall, forms: &[WireType]) -> Result<()> {
    let (name, from) = (call.operator.name, op.get("from").unwrap_or(op.clone()));
    let wanted = if call.operator.role == OperatorRole::Joins { 2 } else { 1 };
    match forms {
        _ if call.user.is_some() => Ok(()),
        _ if forms.len() != wanted => Err(from
            .error(format_args!("`{name}` takes {wanted} image(s), but gets {}", forms.len()))
            .with_help(["name one id in `from`", "name two ids, as in `from = [\"a\", \"b\"]`"][wanted - 1])),
        _ if let Some(form) = forms.iter().find(|form| !call.operator.takes.contains(&form.element)) => {
            Err(from
                .error(format_args!("`{name}` takes images, but gets {}", form.element))
                .with_help("name an image in `from`"))
        }
        [first, second] => match (first.shape(), second.shape()) {
            (Some(first), Some(second)) if first != second => Err(from
                .error(format_args!("the two images of `{name}` are {first} and {second}"))
                .with_help("resize both to one size first")),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

/// A sample that does not get a user's operator passes each input on as the result of the same number.
fn user_results(
    op: &TreeNode,
    call: &OperatorCall,
    results: Vec<WireType>,
    inputs: &[WireType],
) -> Result<Vec<WireType>> {
    if call.certainty() == Some(true) {
        return Ok(results);
    }
    let either = |(at, result): (usize, WireType)| {
        let input = inputs
            .get(at)
            .filter(|input| input.element == result.element && input.axes.len() == result.axes.len());
        let input = input.ok_or_else(|| {
            op.error(format_args!(
                "`{}` may be left out, but has no input that could stand in for result {at}",
                call.name()
            ))
            .with_help("remove `p`, or give each result the kind of the input with the same number")
        })?;
        Ok(WireType {
            axes: result.axes.iter().zip(&input.axes).map(|(a, b)| a.filter(|_| a == b)).collect(),
            ..result
        })
    };
    results.into_iter().enumerate().map(either).collect()
}

fn describe(op: &TreeNode, call: &OperatorCall) -> Result<String> {
    let given = op.entries()?.into_iter().filter(|entry| !["op", "source"].contains(&entry.key()));
    Ok(given.fold(call.operator.name.to_owned(), |text, at| format!("{text} {}={}", at.key(), at.value)))
}
