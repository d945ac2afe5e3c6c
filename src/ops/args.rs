//! One use of an operator, and its parameters as drawn for one sample.

use smallvec::SmallVec;

use super::planner::Scene;
use super::user::{ScalarValue, UserOperator};
use super::{Domain, NumberSetting, Operator, OperatorRole, ParameterKind};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Rgb8, pixel};
use crate::base::random::{DrawKeys, DrawScope, Generator};
use crate::plan::Chain;
use crate::steps::Interpolation;

/// What a pipeline gives for one parameter, already checked against its declaration.
#[derive(Clone, Debug)]
pub enum Setting {
    /// Empty for an optional parameter that was left out.
    Numbers(Domain, Vec<NumberSetting>),
    Choice(usize),
    Flag(bool),
}

pub struct OperatorCall {
    pub operator: &'static Operator,
    /// One for each of the operator's parameters.
    pub settings: Vec<Setting>,
    /// Calls make the same draws if they have the same identity.
    pub identity: String,
    /// Whether it took that from another call.
    pub follows: bool,
    pub per: DrawScope,
    /// Its `ops`.
    pub children: Vec<OperatorCall>,
    pub user: Option<UserOperator>,
}

impl OperatorCall {
    pub(super) fn args<'a>(&'a self, scene: &'a Scene<'a>) -> Args<'a> {
        Args { call: self, keys: scene.keys.with_name(&self.identity).per(self.per), scene }
    }

    /// For what is known without a sample.
    pub(super) fn with_constants<T>(&self, read: impl FnOnce(&Args) -> T) -> T {
        read(&self.args(&Scene::alone(&Default::default())))
    }

    pub fn check(&self) -> Result<()> {
        self.with_constants(self.operator.check)
    }

    /// Whether every sample gets it, or none does.
    pub fn certainty(&self) -> Option<bool> {
        let p = self.with_constants(|args| args.are_constant(&["p"]).then(|| args.number("p")))?;
        (p == 0.0 || p == 1.0).then_some(p == 1.0)
    }

    /// Adds it to the chain, if this sample draws it.
    pub(super) fn apply(&self, scene: &Scene, chain: &mut Chain) -> Result<()> {
        let args = self.args(scene);
        if !args.is_applied() {
            return Ok(());
        }
        (self.operator.lower)(&args, chain)
            .map_err(|cause| cause.context(format_args!("`{}`", self.operator.name)))
    }

    pub(super) fn size(&self, input: Option<Size>) -> Option<Size> {
        let applied = self.with_constants(|args| (self.operator.size)(args, input));
        match self.certainty() {
            Some(false) => input,
            Some(true) => applied,
            None => applied.filter(|_| applied == input),
        }
    }

    /// It and all the calls within it.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::all)).collect()
    }

    /// Whether it may treat two frames of a clip that are one picture differently.
    pub(super) fn tells_frames_apart(&self) -> bool {
        let settings = self.settings.iter().flat_map(|setting| match setting {
            Setting::Numbers(_, numbers) => &numbers[..],
            Setting::Choice(_) | Setting::Flag(_) => &[],
        });
        let scalars =
            self.user.iter().flat_map(|user| &user.scalars).filter_map(|scalar| match &scalar.value {
                ScalarValue::Number(_, number) => Some(number),
                ScalarValue::Length(_) => None,
            });
        self.per == DrawScope::Frame
            || self.rows() > 1
            || settings.chain(scalars).any(|number| matches!(number, NumberSetting::Per(DrawScope::Frame, _)))
            || self.children.iter().any(Self::tells_frames_apart)
    }

    /// The most rows that it mixes, with its own.
    pub fn rows(&self) -> usize {
        let own = if let OperatorRole::Mixes { rows, .. } = self.operator.role { rows } else { 1 };
        self.children.iter().map(Self::rows).fold(own, usize::max)
    }

    /// Its `num_classes`, if it has that.
    pub fn classes(&self) -> Option<usize> {
        let mixes = matches!(self.operator.role, OperatorRole::Mixes { .. });
        self.with_constants(|args| mixes.then(|| args.given("num_classes")).flatten())
            .map(|count| count as usize)
    }
}

/// Each parameter has its own key, so no draw depends on which others were made.
///
/// Asking for a name or a kind that the operator did not declare is a bug, and panics.
pub struct Args<'a> {
    pub(super) call: &'a OperatorCall,
    pub(super) keys: DrawKeys,
    pub(super) scene: &'a Scene<'a>,
}

impl Args<'_> {
    pub(super) fn setting(&self, name: &str) -> (&Setting, ParameterKind) {
        let parameters = self.call.operator.parameters;
        let at = parameters.iter().position(|parameter| parameter.name == name);
        let at = at.expect("the operator declares the parameter");
        (&self.call.settings[at], parameters[at].kind)
    }

    pub(super) fn is_applied(&self) -> bool {
        self.generator("applied").unit() < self.number("p")
    }

    /// A generator for something that the operator draws by itself.
    pub fn generator(&self, name: &str) -> Generator {
        self.keys.sample.with_name(name).generator()
    }

    /// The seed of its noise.
    pub fn seed(&self) -> u32 {
        self.generator("noise").next() as u32
    }

    pub fn numbers(&self, name: &str) -> SmallVec<[f64; 4]> {
        let (Setting::Numbers(domain, numbers), kind) = self.setting(name) else { return SmallVec::new() };
        let drawn = (0..).zip(numbers).map(|(index, number)| match number {
            NumberSetting::Constant(value) => *value,
            _ => number.draw(*domain, self.keys.with_name(name), index),
        });
        drawn
            .map(
                |value| {
                    if matches!(kind, ParameterKind::Odd(_)) { f64::from(value as u32 | 1) } else { value }
                },
            )
            .collect()
    }

    pub fn number(&self, name: &str) -> f64 {
        self.numbers(name)[0]
    }

    /// An optional parameter's first number.
    pub fn given(&self, name: &str) -> Option<f64> {
        self.numbers(name).first().copied()
    }

    /// Two numbers, where one stands for both. `None` if the parameter was left out.
    pub fn pair(&self, name: &str) -> Option<[f64; 2]> {
        let numbers = self.numbers(name);
        Some([*numbers.first()?, *numbers.last()?])
    }

    /// The ends of a range. Drawn ends may cross, so they are sorted.
    pub fn range(&self, name: &str) -> (f64, f64) {
        let ends = self.numbers(name);
        (ends[0].min(ends[1]), ends[0].max(ends[1]))
    }

    /// An even draw from a range.
    pub fn within(&self, name: &str) -> f64 {
        let (low, high) = self.range(name);
        self.generator(name).uniform(low, high)
    }

    /// The parameter `size`, where one number means a square.
    pub fn size(&self) -> Size {
        let sides = self.numbers("size");
        Size::new(sides[0] as usize, sides[sides.len() - 1] as usize)
    }

    pub fn colour(&self, name: &str) -> Rgb8 {
        let levels = self.numbers(name);
        let level = |channel: usize| levels[channel % levels.len()] as u8;
        pixel(level(0), level(1), level(2))
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.setting(name).0, Setting::Flag(true))
    }

    pub fn choice(&self, name: &str) -> usize {
        let Setting::Choice(index) = self.setting(name).0 else { panic!("`{name}` is not a choice") };
        *index
    }

    pub fn interpolation(&self) -> Interpolation {
        Interpolation::ALL[self.choice("interpolation")]
    }

    pub fn are_constant(&self, names: &[&str]) -> bool {
        names.iter().all(|name| match self.setting(name).0 {
            Setting::Numbers(_, numbers) => numbers.iter().all(|n| matches!(n, NumberSetting::Constant(_))),
            Setting::Choice(_) | Setting::Flag(_) => true,
        })
    }

    /// A rectangle within an `image`, as top, left, height and width. A call that follows another gets
    /// that one's, scaled to its own image, so that pairs of different resolutions stay aligned.
    pub fn rectangle(&self, image: Size, draw: impl FnOnce() -> Result<[i64; 4]>) -> Result<[i64; 4]> {
        let drawn = self.scene.rectangles.borrow().iter().find(|drawn| drawn.0 == self.keys.sample).copied();
        if let Some((_, theirs, [top, left, height, width])) = drawn.filter(|_| self.call.follows) {
            let scaled =
                |at: i64, own: usize, theirs: usize| (at as f64 * own as f64 / theirs as f64).round() as i64;
            let (down, across) =
                (|at| scaled(at, image.height, theirs.height), |at| scaled(at, image.width, theirs.width));
            return Ok([
                down(top),
                across(left),
                (down(top + height) - down(top)).max(1),
                (across(left + width) - across(left)).max(1),
            ]);
        }
        let rectangle = draw()?;
        self.scene.rectangles.borrow_mut().push((self.keys.sample, image, rectangle));
        Ok(rectangle)
    }
}

/// The numbers of [`Args::rectangle`].
pub fn sides(region: Region) -> [i64; 4] {
    [region.y.start, region.x.start, region.y.len(), region.x.len()].map(|side| side as i64)
}
