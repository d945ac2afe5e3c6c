//! An operator's parameters, as drawn for one sample.

use smallvec::SmallVec;

use super::{Domain, Node, Number};
use crate::geometry::Size;
use crate::plan::Interpolation;
use crate::random::{Generator, Key};

/// What a pipeline gives for one parameter, already checked against its declaration.
#[derive(Clone, Debug)]
pub enum Setting {
    /// Empty for an optional parameter that was left out.
    Numbers(Domain, Vec<Number>),
    Choice(usize),
    Flag(bool),
}

/// Each parameter has its own key, so no draw depends on which others were made.
///
/// Asking for a name or a kind that the operator did not declare is a bug, and panics.
pub struct Args<'a> {
    pub(super) node: &'a Node,
    pub(super) key: Key,
}

impl Args<'_> {
    fn setting(&self, name: &str) -> &Setting {
        let at = self.node.operator.parameters.iter().position(|parameter| parameter.name == name);
        &self.node.settings[at.expect("the operator declares the parameter")]
    }

    /// A generator for something that the operator draws by itself.
    pub fn generator(&self, name: &str) -> Generator {
        self.key.with_name(name).generator()
    }

    pub fn numbers(&self, name: &str) -> SmallVec<[f64; 4]> {
        let Setting::Numbers(domain, numbers) = self.setting(name) else { panic!("`{name}` is not numeric") };
        let key = self.key.with_name(name);
        (0..).zip(numbers).map(|(index, number)| number.draw(*domain, key.with(index))).collect()
    }

    pub fn number(&self, name: &str) -> f64 {
        self.numbers(name)[0]
    }

    /// The ends of a range. Drawn ends may cross, so they are sorted.
    pub fn range(&self, name: &str) -> (f64, f64) {
        let ends = self.numbers(name);
        (ends[0].min(ends[1]), ends[0].max(ends[1]))
    }

    /// The parameter `size`, where one number means a square.
    pub fn size(&self) -> Size {
        let sides = self.numbers("size");
        Size::new(sides[0] as usize, sides[sides.len() - 1] as usize)
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.setting(name), Setting::Flag(true))
    }

    pub fn interpolation(&self) -> Interpolation {
        let Setting::Choice(index) = self.setting("interpolation") else { panic!("not a choice") };
        Interpolation::ALL[*index]
    }

    pub fn are_constant(&self, names: &[&str]) -> bool {
        names.iter().all(|name| match self.setting(name) {
            Setting::Numbers(_, numbers) => numbers.iter().all(|n| matches!(n, Number::Constant(_))),
            Setting::Choice(_) | Setting::Flag(_) => true,
        })
    }
}
