//! Checks one use of an operator.

use super::{Spec, parameter, user};
use crate::base::error::Result;
use crate::base::random::DrawScope;
use crate::device::UserKernel;
use crate::ops::{OperatorCall, OperatorRole, ValueType, registry};
use crate::tree::{TreeNode, suggest};

/// Reads a pipeline's calls in order.
pub struct CallReader<'a> {
    pub spec: &'a Spec,
    /// The user's kernels that the calls so far run.
    pub kernels: Vec<UserKernel>,
    /// The top-level calls so far.
    earlier: Vec<EarlierCall>,
    /// The number of calls so far, nested ones included.
    count: usize,
}

/// What later calls need to know of a top-level call.
struct EarlierCall {
    /// `id:ID` for a call with an id, and otherwise `OPERATOR#OCCURRENCE`.
    name: String,
    /// The identity that keys its draws: its name, unless it follows another call with `draws`.
    identity: String,
    /// How often it draws. `None` leaves that to the calls nested in it.
    scope: Option<DrawScope>,
}

const MAX_OPS: usize = 1024;

/// The deepest that operators may be nested.
const MAX_DEPTH: usize = 8;

impl<'a> CallReader<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        Self { spec, kernels: Vec::new(), earlier: Vec::new(), count: 0 }
    }

    /// Reads a top-level call, with those nested in it.
    pub fn read(&mut self, op: &TreeNode, inputs: &[ValueType]) -> Result<OperatorCall> {
        let mut call = self.read_flat(op, inputs, &["id", "from", "draws"])?;
        // Calls with an id are not counted, so one can be added anywhere without moving others' draws.
        let unnamed = format!("{}#", call.operator.name);
        let occurrence = self.earlier.iter().filter(|earlier| earlier.name.starts_with(&unnamed)).count();
        let name =
            op.read("id", TreeNode::text)?.map_or(format!("{unnamed}{occurrence}"), |id| format!("id:{id}"));
        call.identity = name.clone();
        let mut stated =
            op.read("per", parameter::per)?.or((call.per == DrawScope::Batch).then_some(DrawScope::Batch));
        if let Some(draws) = op.get("draws") {
            (call.identity, stated) = self.followed_call(&draws)?;
            if let Some(per) = op.get("per").filter(|_| call.per != stated.unwrap_or(DrawScope::Sample)) {
                return Err(per
                    .error("an operator with `draws` draws as often as the one that it follows")
                    .with_help("set `per` on that one, and remove it here"));
            }
            call.follows = true;
            call.per = stated.unwrap_or(DrawScope::Sample);
        }
        self.earlier.push(EarlierCall { name, identity: call.identity.clone(), scope: stated });
        self.read_children(op, &mut call, stated, 0)?;
        Ok(call)
    }

    /// The identity and the scope of the earlier call that `draws` names.
    fn followed_call(&self, draws: &TreeNode) -> Result<(String, Option<DrawScope>)> {
        let id = draws.text()?;
        if let Some(call) = self.earlier.iter().find(|call| call.name.strip_prefix("id:") == Some(id)) {
            return Ok((call.identity.clone(), call.scope));
        }
        let known: Vec<_> = self.earlier.iter().filter_map(|call| call.name.strip_prefix("id:")).collect();
        let help = if known.is_empty() {
            "give the operator that draws first an `id`".into()
        } else {
            suggest(id, &known)
        };
        Err(draws.error(format_args!("no earlier operator has the id `{id}`")).with_help(help))
    }

    /// Reads a call without its identity and its children. Beside its parameters, it may have the `extra_keys`.
    fn read_flat(
        &mut self,
        op: &TreeNode,
        inputs: &[ValueType],
        extra_keys: &[&str],
    ) -> Result<OperatorCall> {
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
        op.allow(&[&declared[..], &["op", "per", "levels"], extra_keys].concat())?;
        let default_scope = if let OperatorRole::Mixes { per_batch: true, .. } = operator.role {
            DrawScope::Batch
        } else {
            DrawScope::Sample
        };
        let per = op.read("per", parameter::per)?.unwrap_or(default_scope);
        Ok(OperatorCall {
            operator,
            settings: operator
                .parameters
                .iter()
                .map(|declared| parameter::read(op, declared))
                .collect::<Result<_>>()?,
            identity: String::new(),
            follows: false,
            levels_are_numbers: op.read("levels", |levels| levels.choice("value", &["unit", "numbers"]))?
                == Some(1),
            per,
            children: Vec::new(),
            user: matches!(operator.role, OperatorRole::Kernel | OperatorRole::Rust)
                .then(|| user::read(op, operator.role, inputs, self))
                .transpose()?,
        })
    }

    /// Adds a call's children, and then checks the call as a whole. The children build on its identity, and inherit
    /// `per` if that is given.
    fn read_children(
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
            for node in &ops.items() {
                let mut child = self.read_flat(node, &[ValueType::image(None)], &[])?;
                let occurrence = call
                    .children
                    .iter()
                    .filter(|earlier| earlier.operator.name == child.operator.name)
                    .count();
                child.identity = format!("{}/{}#{occurrence}", call.identity, child.operator.name);
                child.follows = call.follows;
                let stated = node.read("per", parameter::per)?.or(per);
                child.per = stated.unwrap_or(child.per);
                self.read_children(node, &mut child, stated, depth + 1)?;
                check_nesting(node, &child, call)?;
                call.children.push(child);
            }
            // A choice between operators that mix rows is made once for each batch, if they all draw that way.
            if per.is_none()
                && call.rows() > 1
                && call.children.iter().all(|child| child.per == DrawScope::Batch)
            {
                call.per = DrawScope::Batch;
            }
        }
        call.check().map_err(|cause| op.locate_error(cause))
    }
}

/// Checks that `child` may be nested in `parent`.
fn check_nesting(node: &TreeNode, child: &OperatorCall, parent: &OperatorCall) -> Result<()> {
    let gives_one_image =
        child.user.as_ref().is_none_or(|user| user.results.len() == 1 && user.results[0].element.is_pixel());
    let reason = match child.operator.role {
        OperatorRole::Joins => "takes two images",
        OperatorRole::Rearranges(_) => "takes a whole clip",
        _ if !gives_one_image => "gives something other than one image",
        _ if child.rows() > 1 && parent.operator.role == OperatorRole::RunsAll => "mixes rows",
        _ => return Ok(()),
    };
    Err(node
        .error(format_args!(
            "`{}` {reason}, and so cannot stand within `{}`",
            child.name(),
            parent.operator.name
        ))
        .with_help("make it an operator of its own"))
}
