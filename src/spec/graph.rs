//! Checks how `[[ops]]` and `[outputs]` are wired.

use super::call::CallReader;
use super::output::{self, OutputConfig, OutputContent};
use crate::base::element::ElementType;
use crate::base::error::{Error, Result};
use crate::ops::{Graph, OperatorCall, OperatorRole, PictureUsage, ValueType};
use crate::source::SourceConfig;
use crate::tree::{TreeNode, suggest};

/// The graph so far, and the names of its wires.
pub struct GraphBuilder<'a> {
    pub graph: Graph,
    ops: Vec<TreeNode<'a>>,
    /// Each name that `from` may use, with its wire.
    ids: Vec<(String, usize)>,
    /// The wire that an operator or an output takes by default.
    pub last: usize,
}

/// Builds the graph from the source, `[[ops]]` and `[outputs]`. With `needs_pictures`, the first output becomes JPEG
/// files unless any output has `encode`.
pub fn read(
    root: &TreeNode,
    source: &SourceConfig,
    calls: &mut CallReader,
    needs_pictures: bool,
) -> Result<(Graph, Vec<OutputConfig>)> {
    let ops = root.get("ops").map(|ops| ops.items()).unwrap_or_default();
    let mut builder =
        GraphBuilder { graph: Graph::default(), ops: ops.clone(), ids: vec![("input".into(), 0)], last: 0 };
    let images =
        source.images().into_iter().map(|name| (name, ValueType::image(None), source.clips().flatten()));
    let schema = source.schema();
    let tensors = schema.operands().map(|(tensor, _)| {
        (
            &*tensor.name,
            ValueType { element: ElementType::Number(tensor.dtype()), axes: vec![Some(tensor.width())] },
            None,
        )
    });
    for (wire, (name, value_type, frames)) in images.chain(tensors).enumerate() {
        builder.graph.add_source(name, value_type, frames);
        builder.ids.push((name.into(), wire));
    }
    for op in &ops {
        builder.add(op, calls)?;
    }

    const HELP: &str = "add a line such as `[outputs.image]`";
    let outputs_node = root.require("outputs", HELP)?;
    let entries = outputs_node.entries()?;
    let lacks_pictures = needs_pictures && entries.iter().all(|output| output.get("encode").is_none());
    let read = |(number, output)| output::read(output, &mut builder, lacks_pictures && number == 0);
    let outputs: Vec<_> = entries.iter().enumerate().map(read).collect::<Result<_>>()?;
    if outputs.is_empty() {
        return Err(outputs_node.error("the pipeline has no output").with_help(HELP));
    }
    let mut graph = builder.graph;
    set_padding(&mut graph, &outputs, &entries)?;
    set_usage(&mut graph, &outputs, &entries)?;
    let is_unused =
        |node: &crate::ops::Node| graph.wires[node.results.clone()].iter().all(|wire| wire.readers == 0);
    if let Some((op, node)) = ops.iter().zip(&graph.nodes).find(|(_, node)| is_unused(node)) {
        return Err(op
            .error(format_args!("no output uses the result of this `{}`", node.call.name()))
            .with_help("remove it, or give it an `id` and name that in a `from`"));
    }
    Ok((graph, outputs))
}

/// Marks the views whose pictures may differ in size: those of outputs with `pad_to`, and the tiles of mosaics.
fn set_padding(graph: &mut Graph, outputs: &[OutputConfig], nodes: &[TreeNode]) -> Result<()> {
    for view in 0..graph.views.len() {
        let wire = graph.views[view];
        let mut takers = outputs.iter().zip(nodes).filter(|(output, _)| output.views.contains(&view));
        let Some((first, _)) = takers.next() else {
            let has_tiles =
                graph.view(view).value_type.shape().is_none() && graph.has_only_tiling_readers(wire);
            graph.wires[wire].padding = has_tiles.then_some(1);
            continue;
        };
        if let Some((other, node)) = takers.find(|(other, _)| other.padding != first.padding) {
            return Err(node
                .error(format_args!(
                    "the outputs `{}` and `{}` pad one picture differently",
                    first.name, other.name
                ))
                .with_help("give both the same `pad_to` and `multiple_of`"));
        }
        graph.wires[wire].padding = first.padding;
    }
    Ok(())
}

/// Tells each picture's wire what the outputs need of it.
fn set_usage(graph: &mut Graph, outputs: &[OutputConfig], nodes: &[TreeNode]) -> Result<()> {
    for (output, node) in outputs.iter().zip(nodes) {
        let OutputContent::Images(format) = &output.content else { continue };
        let usage = PictureUsage::of_output(format, output.encoding.is_some());
        if !output.views.iter().all(|&view| graph.add_usage(graph.views[view], &usage)) {
            return Err(node
                .get("channels")
                .as_ref()
                .unwrap_or(node)
                .error(format_args!("output `{}` takes other bands of its image than an earlier output", output.name))
                .with_help("give both the same `channels` and as many values for them, or read the files twice with a `zip` source"));
        }
    }
    graph.complete_usage();
    Ok(())
}

impl GraphBuilder<'_> {
    /// Checks an operator and adds it to the graph, with the ids of its results.
    fn add(&mut self, op: &TreeNode, calls: &mut CallReader) -> Result<()> {
        let inputs = self.inputs(op)?;
        let input_types: Vec<_> =
            inputs.iter().map(|&wire| self.graph.wires[wire].value_type.clone()).collect();
        let call = calls.read(op, &input_types)?;
        check_inputs(op, &call, &input_types)?;
        let results = match &call.user {
            Some(user) => user_results(
                op,
                &call,
                user.static_result_types(&input_types).map_err(|cause| op.locate_error(cause))?,
                &input_types,
            )?,
            None => vec![self.graph.type_after(&call, inputs[0])],
        };
        let names: Vec<_> =
            call.user.iter().flat_map(|user| &user.results).map(|result| result.name.clone()).collect();
        let description = describe(op, &call)?;
        let frames = call.frames(inputs.iter().map(|&wire| self.graph.wires[wire].frames));
        let frames = frames.map_err(|cause| op.get("order").as_ref().unwrap_or(op).locate_error(cause))?;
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
    pub fn inputs(&self, table: &TreeNode) -> Result<Vec<usize>> {
        match table.get("from") {
            Some(from) if from.items().is_empty() => Err(from.expected("an id or a list of ids")),
            Some(from) => from.items().iter().map(|id| self.resolve(id)).collect(),
            None => Ok(vec![self.last]),
        }
    }

    /// The wire that one id in `from` names.
    fn resolve(&self, from: &TreeNode) -> Result<usize> {
        let id = from.text()?;
        self.ids.iter().find(|known| known.0 == id).map(|known| known.1).ok_or_else(|| {
            match self.position(id) {
                Some(later) if later >= self.graph.nodes.len() => {
                    self.forward_reference_error(from, id, later)
                }
                _ => {
                    let known: Vec<_> = self.ids.iter().map(|known| &*known.0).collect();
                    from.error(format_args!("no earlier operator has the id `{id}`"))
                        .with_help(suggest(id, &known))
                }
            }
        })
    }

    /// The index of the operator that has this id, or a result with it.
    fn position(&self, id: &str) -> Option<usize> {
        let is_named = |op: &TreeNode| {
            op.value["id"].as_str().is_some_and(|op_id| op_id == id || id.split('.').next() == Some(op_id))
        };
        self.ops.iter().position(is_named)
    }

    /// The error for the operator being added, whose `from` names the operator at index `later`.
    fn forward_reference_error(&self, from: &TreeNode, id: &str, later: usize) -> Error {
        let current = self.graph.nodes.len();
        // The operators that `later` depends on, found breadth first.
        let mut needed = vec![later];
        for index in 0..self.ops.len() {
            let Some(&op) = needed.get(index) else { break };
            let inputs = match self.ops[op].get("from") {
                Some(from) => {
                    from.items().iter().filter_map(|id| self.position(id.value.as_str()?)).collect()
                }
                None => Vec::from_iter(op.checked_sub(1)),
            };
            needed.extend(inputs.into_iter().filter(|input| !needed.contains(input)).collect::<Vec<_>>());
        }
        if needed.contains(&current) {
            return from
                .error(format_args!("this makes a cycle: `{id}` needs the result of this operator"))
                .with_help("take an earlier operator's `id`, or \"input\"; without `from`, each takes the one before it");
        }
        from.error(format_args!("no earlier operator has the id `{id}`"))
            .with_help("it comes later: move it above this one")
    }
}

/// Checks the number, the types and the sizes of the inputs of a built-in operator.
fn check_inputs(op: &TreeNode, call: &OperatorCall, input_types: &[ValueType]) -> Result<()> {
    let name = call.operator.name;
    let from = op.get("from").unwrap_or(op.clone());
    let wanted = if call.operator.role == OperatorRole::Joins { 2 } else { 1 };
    match input_types {
        _ if call.user.is_some() => Ok(()),
        _ if input_types.len() != wanted => Err(from
            .error(format_args!("`{name}` takes {wanted} image(s), but gets {}", input_types.len()))
            .with_help(["name one id in `from`", "name two ids, as in `from = [\"a\", \"b\"]`"][wanted - 1])),
        _ if input_types.iter().any(|input| !input.element.is_pixel()) => Err(from
            .error(format_args!("`{name}` takes images, but gets a tensor"))
            .with_help("name an image in `from`")),
        [first, second] => match (first.shape(), second.shape()) {
            (Some(first), Some(second)) if first != second => Err(from
                .error(format_args!("the two images of `{name}` are {first} and {second}"))
                .with_help("resize both to one size first")),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

/// The types of the results of a user's operator. A sample that does not get the operator passes each input on as the
/// result of the same number, so an axis is known only where the two agree.
fn user_results(
    op: &TreeNode,
    call: &OperatorCall,
    results: Vec<ValueType>,
    inputs: &[ValueType],
) -> Result<Vec<ValueType>> {
    if call.certainty() == Some(true) {
        return Ok(results);
    }
    let either = |(index, result): (usize, ValueType)| {
        let input = inputs
            .get(index)
            .filter(|input| input.element == result.element && input.axes.len() == result.axes.len());
        let input = input.ok_or_else(|| {
            op.error(format_args!(
                "`{}` may be left out, but has no input that could stand in for result {index}",
                call.name()
            ))
            .with_help("remove `p`, or give each result the kind of the input with the same number")
        })?;
        Ok(ValueType {
            axes: result.axes.iter().zip(&input.axes).map(|(a, b)| a.filter(|_| a == b)).collect(),
            ..result
        })
    };
    results.into_iter().enumerate().map(either).collect()
}

/// An operator's name and the keys that it was given, for the summary.
fn describe(op: &TreeNode, call: &OperatorCall) -> Result<String> {
    let given = op.entries()?.into_iter().filter(|entry| !["op", "source"].contains(&entry.key()));
    Ok(given
        .fold(call.operator.name.to_owned(), |text, entry| format!("{text} {}={}", entry.key(), entry.value)))
}
