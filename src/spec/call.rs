//! Checks one use of an operator.

use super::{Spec, parameter, user};
use crate::base::error::Result;
use crate::base::random::DrawScope;
use crate::device::UserKernel;
use crate::ops::{OperatorCall, OperatorRole, WireType, registry};
use crate::tree::{TreeNode, suggest};

/// Reads a pipeline's calls in order.
pub struct Calls<'a> {
    pub spec: &'a Spec,
    pub kernels: Vec<UserKernel>,
    /// Of the calls so far that stand within no other: each one's own identity, the one that it draws by,
    /// and how often it draws, unless that is left to the calls within it.
    earlier: Vec<(String, String, Option<DrawScope>)>,
    /// All calls so far, with those within others.
    count: usize,
}

const MAX_OPS: usize = 1024;

/// Operators within operators go no deeper.
const MAX_DEPTH: usize = 8;

impl<'a> Calls<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        Self { spec, kernels: Vec::new(), earlier: Vec::new(), count: 0 }
    }

    pub fn read(&mut self, op: &TreeNode, inputs: &[WireType]) -> Result<OperatorCall> {
        let mut call = self.alone(op, inputs, &["id", "from", "draws"])?;
        // Calls with an id are not counted, so one can be added anywhere without moving others' draws.
        let unnamed = format!("{}#", call.operator.name);
        let occurrence = self.earlier.iter().filter(|earlier| earlier.0.starts_with(&unnamed)).count();
        let own =
            op.read("id", TreeNode::text)?.map_or(format!("{unnamed}{occurrence}"), |id| format!("id:{id}"));
        call.identity = own.clone();
        let mut stated =
            op.read("per", parameter::per)?.or((call.per == DrawScope::Batch).then_some(DrawScope::Batch));
        if let Some(draws) = op.get("draws") {
            (call.identity, stated) = self.leader(&draws)?;
            if let Some(per) = op.get("per").filter(|_| call.per != stated.unwrap_or(DrawScope::Sample)) {
                return Err(per
                    .error("an operator with `draws` draws as often as the one that it follows")
                    .with_help("set `per` on that one, and remove it here"));
            }
            (call.follows, call.per) = (true, stated.unwrap_or(DrawScope::Sample));
        }
        self.earlier.push((own, call.identity.clone(), stated));
        self.nest(op, &mut call, stated, 0)?;
        Ok(call)
    }

    fn leader(&self, draws: &TreeNode) -> Result<(String, Option<DrawScope>)> {
        let id = draws.text()?;
        let ids =
            || self.earlier.iter().filter_map(|earlier| Some((earlier.0.strip_prefix("id:")?, earlier)));
        ids().find(|known| known.0 == id).map(|(_, earlier)| (earlier.1.clone(), earlier.2)).ok_or_else(
            || {
                let known: Vec<_> = ids().map(|known| known.0).collect();
                let help = if known.is_empty() {
                    "give the operator that draws first an `id`".into()
                } else {
                    suggest(id, &known)
                };
                draws.error(format_args!("no earlier operator has the id `{id}`")).with_help(help)
            },
        )
    }

    /// Without its identity and its children. It may have the keys `wiring`.
    fn alone(&mut self, op: &TreeNode, inputs: &[WireType], wiring: &[&str]) -> Result<OperatorCall> {
        self.count += 1;
        if self.count > MAX_OPS {
            return Err(op
                .error(format_args!("a pipeline may have {MAX_OPS} operators, and this is one more"))
                .with_help("those within `sequence` and `one_of` count too"));
        }
        op.entries()?;
        let names: Vec<_> = registry().map(|operator| operator.name).collect();
        let name =
            op.require("op", "name the operator, as in `op = \"resize\"`; `feedmill ops` lists them")?;
        let operator = registry().nth(name.choice("operator", &names)?).expect("the name is one of theirs");
        let declared: Vec<_> = operator.parameters.iter().map(|parameter| parameter.name).collect();
        op.allow(&[&declared[..], &["op", "per"], wiring].concat())?;
        let usual = if let OperatorRole::Mixes { per_batch: true, .. } = operator.role {
            DrawScope::Batch
        } else {
            DrawScope::Sample
        };
        let per = op.read("per", parameter::per)?.unwrap_or(usual);
        Ok(OperatorCall {
            operator,
            settings: operator
                .parameters
                .iter()
                .map(|declared| parameter::read(op, declared))
                .collect::<Result<_>>()?,
            identity: String::new(),
            follows: false,
            per,
            children: Vec::new(),
            user: matches!(operator.role, OperatorRole::Kernel | OperatorRole::Rust)
                .then(|| user::read(op, operator.role, inputs, self))
                .transpose()?,
        })
    }

    /// Adds the children, which take the call's identity and, if it has one, its `per`, and ends its checks.
    fn nest(
        &mut self,
        op: &TreeNode,
        call: &mut OperatorCall,
        per: Option<DrawScope>,
        depth: usize,
    ) -> Result<()> {
        if let Some(ops) = op.get("ops") {
            if ops.items().is_empty() || depth == MAX_DEPTH {
                return Err(
                    ops.expected(format_args!("a list of at least one operator, at most {MAX_DEPTH} deep"))
                );
            }
            for entry in &ops.items() {
                let mut child = self.alone(entry, &[WireType::image(None)], &[])?;
                let occurrence = call
                    .children
                    .iter()
                    .filter(|earlier| earlier.operator.name == child.operator.name)
                    .count();
                child.identity = format!("{}/{}#{occurrence}", call.identity, child.operator.name);
                child.follows = call.follows;
                let stated = entry.read("per", parameter::per)?.or(per);
                child.per = stated.unwrap_or(child.per);
                self.nest(entry, &mut child, stated, depth + 1)?;
                check_place(entry, &child, call)?;
                call.children.push(child);
            }
            // A choice between ways to mix is made as those draw.
            if per.is_none()
                && call.rows() > 1
                && call.children.iter().all(|child| child.per == DrawScope::Batch)
            {
                call.per = DrawScope::Batch;
            }
        }
        call.check().map_err(|cause| op.blame(cause))
    }
}

fn check_place(entry: &TreeNode, child: &OperatorCall, parent: &OperatorCall) -> Result<()> {
    let gives_one_image =
        child.user.as_ref().is_none_or(|user| user.results.len() == 1 && user.results[0].element.is_pixel());
    let reason = match child.operator.role {
        OperatorRole::Joins => "takes two images",
        OperatorRole::Rearranges(_) => "takes a whole clip",
        _ if !gives_one_image => "gives something other than one image",
        _ if child.rows() > 1 && parent.operator.role == OperatorRole::Repeats => "mixes rows",
        _ => return Ok(()),
    };
    Err(entry
        .error(format_args!(
            "`{}` {reason}, and so cannot stand within `{}`",
            child.name(),
            parent.operator.name
        ))
        .with_help("make it an operator of its own"))
}
