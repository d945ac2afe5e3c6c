//! One use of an operator, and its parameters as drawn for one sample.

use smallvec::SmallVec;

use super::planner::CallContext;
use super::user::{ScalarValue, UserOperator};
use super::{Domain, NumberSetting, Operator, OperatorRole, ParameterKind};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Rgb8, pixel};
use crate::base::random::{DrawKeys, DrawScope, Generator};
use crate::plan::Chain;
use crate::steps::{Interpolation, ResizeFilter};

/// What a pipeline gives for one parameter, already checked against its declaration.
#[derive(Clone, Debug)]
pub enum Setting {
    /// Empty for an optional parameter that was left out.
    Numbers(Domain, Vec<NumberSetting>),
    /// The index among the declared words.
    Choice(usize),
    Flag(bool),
}

/// One use of an operator in a pipeline, with its checked parameters.
pub struct OperatorCall {
    pub operator: &'static Operator,
    /// One for each of the operator's parameters.
    pub settings: Vec<Setting>,
    /// Calls make the same draws if they have the same identity.
    pub identity: String,
    /// Whether the call took its identity from another, through `draws`.
    pub follows: bool,
    /// What the call's draws are made once for.
    pub per: DrawScope,
    /// Whether its parameters in levels are a picture's own numbers, and do not count 255 for white.
    pub levels_are_numbers: bool,
    /// The calls in the parameter `ops`.
    pub children: Vec<OperatorCall>,
    /// The user's code and results, for `kernel` and `custom`.
    pub user: Option<UserOperator>,
}

impl OperatorCall {
    /// The call's parameters for the sample of `context`.
    pub(super) fn args<'a>(&'a self, context: &'a CallContext<'a>) -> CallArgs<'a> {
        CallArgs { call: self, keys: context.keys.with_name(&self.identity).per(self.per), context }
    }

    /// Lets `read` see the parameters without a sample. Only the constant ones are meaningful.
    pub(super) fn with_constants<T>(&self, read: impl FnOnce(&CallArgs) -> T) -> T {
        read(&self.args(&CallContext::without_sample(&Default::default())))
    }

    /// Refuses parameters that do not go together.
    pub fn check(&self) -> Result<()> {
        self.with_constants(self.operator.check)
    }

    /// `Some(true)` if every sample gets the operator, `Some(false)` if none does, and otherwise `None`.
    pub fn certainty(&self) -> Option<bool> {
        let p = self.with_constants(|args| args.are_constant(&["p"]).then(|| args.number("p")))?;
        (p == 0.0 || p == 1.0).then_some(p == 1.0)
    }

    /// Adds the operator to the chain, if this sample draws it.
    pub(super) fn apply(&self, context: &CallContext, chain: &mut Chain) -> Result<()> {
        let args = self.args(context);
        if !args.is_applied() {
            return Ok(());
        }
        let outer = chain.draft.levels_are_numbers;
        chain.draft.levels_are_numbers |= self.levels_are_numbers;
        let lowered = (self.operator.lower)(&args, chain);
        chain.draft.levels_are_numbers = outer;
        lowered.map_err(|cause| cause.context(format_args!("`{}`", self.operator.name)))
    }

    /// The size of the result where it is the same for every sample, whether that draws the operator or not.
    pub(super) fn size(&self, input: Option<Size>) -> Option<Size> {
        let applied = self.with_constants(|args| (self.operator.size)(args, input));
        match self.certainty() {
            Some(false) => input,
            Some(true) => applied,
            None => applied.filter(|_| applied == input),
        }
    }

    /// This call and all the calls within it.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::all)).collect()
    }

    /// Whether the call may give different results for two frames of a clip that are the same picture.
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

    /// The most rows that the call mixes, counting the sample's own.
    pub fn rows(&self) -> usize {
        let rows = if let OperatorRole::Mixes { rows, .. } = self.operator.role { rows } else { 1 };
        self.children.iter().map(Self::rows).fold(rows, usize::max)
    }

    /// Whether the call itself turns 8-bit RGB into floats.
    pub(super) fn makes_floats(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.takes_floats)
            || self.with_constants(self.operator.makes_floats)
    }

    /// The call's `num_classes`, if it has that.
    pub fn classes(&self) -> Option<usize> {
        let mixes = matches!(self.operator.role, OperatorRole::Mixes { .. });
        if !mixes {
            return None;
        }
        self.with_constants(|args| args.optional_number("num_classes")).map(|count| count as usize)
    }

    /// The call's `label_smoothing`, or 0 if it has none.
    pub fn label_smoothing(&self) -> f64 {
        let has_it = self.operator.parameters.iter().any(|parameter| parameter.name == "label_smoothing");
        if has_it { self.with_constants(|args| args.number("label_smoothing")) } else { 0.0 }
    }
}

/// A call's parameters, as drawn for one sample. Each parameter has its own key, so no draw depends on which others
/// were made.
///
/// Asking for a name or a kind that the operator did not declare is a bug, and panics.
pub struct CallArgs<'a> {
    pub(super) call: &'a OperatorCall,
    pub(super) keys: DrawKeys,
    pub(super) context: &'a CallContext<'a>,
}

impl CallArgs<'_> {
    pub(super) fn setting(&self, name: &str) -> (&Setting, ParameterKind) {
        let parameters = self.call.operator.parameters;
        let index = parameters.iter().position(|parameter| parameter.name == name);
        let index = index.expect("the operator declares the parameter");
        (&self.call.settings[index], parameters[index].kind)
    }

    /// Whether this sample gets the operator, by its `p`.
    pub(super) fn is_applied(&self) -> bool {
        self.generator("applied").unit() < self.number("p")
    }

    /// A generator for something that the operator draws by itself.
    pub fn generator(&self, name: &str) -> Generator {
        self.keys.sample.with_name(name).generator()
    }

    /// The seed of the operator's noise.
    pub fn seed(&self) -> u32 {
        self.generator("noise").next() as u32
    }

    /// Draws all of a parameter's numbers. There are none if it was left out.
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
    pub fn optional_number(&self, name: &str) -> Option<f64> {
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

    /// A uniform draw from a range parameter.
    pub fn draw_in_range(&self, name: &str) -> f64 {
        let (low, high) = self.range(name);
        self.generator(name).uniform(low, high)
    }

    /// The parameter `size`, where one number means a square.
    pub fn size(&self) -> Size {
        let sides = self.numbers("size");
        Size::new(sides[0] as usize, sides[sides.len() - 1] as usize)
    }

    /// An optional parameter of height and width, where one number means a square.
    pub fn optional_size(&self, name: &str) -> Option<Size> {
        self.pair(name).map(|[height, width]| Size::new(height as usize, width as usize))
    }

    pub fn colour(&self, name: &str) -> Rgb8 {
        let levels = self.numbers(name);
        let level = |channel: usize| levels[channel % levels.len()] as u8;
        pixel(level(0), level(1), level(2))
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.setting(name).0, Setting::Flag(true))
    }

    /// The index of the chosen word among the declared ones.
    pub fn choice(&self, name: &str) -> usize {
        let Setting::Choice(index) = self.setting(name).0 else { panic!("`{name}` is not a choice") };
        *index
    }

    pub fn interpolation(&self) -> Interpolation {
        Interpolation::ALL[self.choice("interpolation")]
    }

    /// The parameters `interpolation` and `antialias`.
    pub fn resize_filter(&self) -> ResizeFilter {
        ResizeFilter { interpolation: self.interpolation(), antialias: self.flag("antialias") }
    }

    /// Whether none of these parameters is a draw.
    pub fn are_constant(&self, names: &[&str]) -> bool {
        names.iter().all(|name| match self.setting(name).0 {
            Setting::Numbers(_, numbers) => numbers.iter().all(|n| matches!(n, NumberSetting::Constant(_))),
            Setting::Choice(_) | Setting::Flag(_) => true,
        })
    }

    /// The rectangle that `draw` gives within an `image`, as top, left, height and width. A call that follows another
    /// gets that one's rectangle, scaled to its own image, so that pairs of different resolutions stay aligned.
    pub fn rectangle(&self, image: Size, draw: impl FnOnce() -> Result<[i64; 4]>) -> Result<[i64; 4]> {
        let drawn =
            self.context.rectangles.borrow().iter().find(|drawn| drawn.0 == self.keys.sample).copied();
        if let Some((_, leader_image, [top, left, height, width])) = drawn.filter(|_| self.call.follows) {
            let scaled = |position: i64, to: usize, from: usize| {
                (position as f64 * to as f64 / from as f64).round() as i64
            };
            let down = |y| scaled(y, image.height, leader_image.height);
            let across = |x| scaled(x, image.width, leader_image.width);
            return Ok([
                down(top),
                across(left),
                (down(top + height) - down(top)).max(1),
                (across(left + width) - across(left)).max(1),
            ]);
        }
        let rectangle = draw()?;
        self.context.rectangles.borrow_mut().push((self.keys.sample, image, rectangle));
        Ok(rectangle)
    }
}

/// A region in the form of [`CallArgs::rectangle`]: top, left, height and width.
pub fn rectangle_of(region: Region) -> [i64; 4] {
    [region.y.start, region.x.start, region.y.len(), region.x.len()].map(|side| side as i64)
}
