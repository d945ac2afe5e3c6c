//! The checked operators of a pipeline, and the planning of one sample through them.

use super::{Args, Operator, Setting};
use crate::error::Result;
use crate::geometry::{Orientation, Size};
use crate::plan::{Chain, Plan};
use crate::random::Key;

/// One use of an operator.
pub struct Node {
    pub operator: &'static Operator,
    /// One for each of the operator's parameters.
    pub settings: Vec<Setting>,
    /// Tells its draws from every other node's.
    pub identity: String,
    /// The node and its parameters, as `feedmill check` prints them.
    pub description: String,
}

impl Node {
    fn args(&self, sample: Key) -> Args<'_> {
        Args { node: self, key: sample.with_name(&self.identity) }
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        let args = self.args(Key::new(0));
        let applied = (self.operator.size)(&args, input);
        match args.are_constant(&["p"]).then(|| args.number("p")) {
            Some(0.0) => input,
            Some(1.0) => applied,
            _ => applied.filter(|_| applied == input),
        }
    }
}

pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each picture that an output uses, the nodes from the source's image to it.
    pub views: Vec<Vec<usize>>,
}

impl Graph {
    /// The size of a view, where it is the same for every sample.
    pub fn view_size(&self, view: usize) -> Option<Size> {
        self.views[view].iter().fold(None, |size, &node| self.nodes[node].size(size))
    }

    /// Settles everything about one sample, from its header and the key of its draws.
    pub fn plan(&self, stored: Size, orientation: Orientation, sample: Key) -> Result<Plan> {
        let views = self.views.iter().map(|path| {
            let mut chain = Chain::new(stored, orientation);
            for node in path.iter().map(|&node| &self.nodes[node]) {
                let args = node.args(sample);
                if args.generator("applied").unit() < args.number("p") {
                    let lowered = (node.operator.lower)(&args, &mut chain);
                    lowered.map_err(|cause| cause.context(format_args!("`{}`", node.operator.name)))?;
                }
            }
            Ok(chain.finish())
        });
        Ok(Plan::new(views.collect::<Result<_>>()?))
    }
}
