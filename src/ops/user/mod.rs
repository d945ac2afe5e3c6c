//! Users' own operators: what they take and give, and their part of a plan.

mod length;

use std::sync::Arc;

pub use length::{Length, LengthNames};

use super::declare::*;
use super::{CallArgs, Domain, NumberSetting, OperatorCall, ValueType};
use crate::base::element::ElementType;
use crate::base::error::{Result, error};
use crate::base::format::DType;
use crate::base::pixel::{Bands, PixelType};
use crate::plan::custom::{CustomOperator, Scalars};
use crate::plan::{Action, Chain, HostCall, KernelCall, PendingPicture, PlanDraft};

const RESULTS: Parameter = optional(
    "results",
    ParameterKind::Special("a table of results"),
    "The form of each, in order. By default there is one, like the first input.",
);
const SCALARS: Parameter = optional(
    "scalars",
    ParameterKind::Special("a table of `int`, `float` and `bool` values"),
    "Each may be a draw.",
);
const PIXELS: Parameter = with_default(
    "pixels",
    ParameterKind::Choice(&["rgb8", "float"]),
    "\"rgb8\"",
    "How images come and go: as 8-bit RGB, or as a float for each band, in the file's own numbers.",
);
const TEXT: ParameterKind = ParameterKind::Special("text");
const LENGTHS: ParameterKind = ParameterKind::Special("1 to 3 lengths");

pub const ALL: &[Operator] = &[
    Operator {
        name: "kernel",
        summary: "Runs your own OpenCL kernel, on a device only.",
        example: "name = \"swap\", source = \"kernel void swap(global uchar4 *image, global uchar4 *result) { \
                  size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0); result[at] = image[at].zyxw; }\"",
        parameters: &[
            required("name", TEXT, "The kernel's name."),
            optional("source", TEXT, "The program, in OpenCL C."),
            optional(
                "file",
                TEXT,
                "In its place, a `.cl` or `.spv` file. By default it is named as the kernel is.",
            ),
            optional(
                "search",
                ParameterKind::Special("a list of folders"),
                "Where that file may be. By default it is beside the pipeline file.",
            ),
            optional("options", TEXT, "Further build options."),
            PIXELS,
            RESULTS,
            SCALARS,
            optional(
                "global",
                LENGTHS,
                "The work items. By default there is one for each pixel or element of the first result.",
            ),
            optional("local", LENGTHS, "The items of a work-group. `global` is rounded up to whole groups."),
            P,
        ],
        role: OperatorRole::Kernel,
        maps_range: true,
        lower,
        size,
        ..DEFAULTS
    },
    Operator {
        name: "custom",
        summary: "Runs your own Rust operator, on the host.",
        example: "name = \"negative\"",
        parameters: &[
            required("name", TEXT, "The name that `Spec::operator` gave it."),
            PIXELS,
            RESULTS,
            SCALARS,
            P,
        ],
        role: OperatorRole::Rust,
        maps_range: true,
        lower,
        size,
        ..DEFAULTS
    },
];

/// Lowers a user's operator that stands within another operator, and so takes and gives one image.
fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let user = args.call.user.as_ref().expect("its role gives it one");
    *chain.picture = user.lower(args, chain.draft, std::slice::from_mut(chain.picture))?.remove(0);
    Ok(())
}

fn size(args: &CallArgs, input: Option<crate::base::geometry::Size>) -> Option<crate::base::geometry::Size> {
    Some(args.call.user.as_ref()?.static_result_types(&[ValueType::image(input)]).ok()?[0].shape()?.size())
}

/// A user's kernel or Rust operator, with its results and scalars.
pub struct UserOperator {
    pub name: Arc<str>,
    pub code: UserCode,
    /// Whether its images have the general pixel type. Otherwise they are 8-bit RGB.
    pub takes_floats: bool,
    pub results: Vec<UserResult>,
    pub scalars: Vec<Scalar>,
}

/// What a user's operator runs.
pub enum UserCode {
    /// A Rust operator, which is `None` until the user's program has registered it.
    Rust(Option<Arc<dyn CustomOperator>>),
    /// An OpenCL kernel with its work sizes. `number` is its index among the pipeline's kernels.
    Kernel { number: usize, global: Vec<Length>, local: Vec<Length> },
}

/// The name, element type and shape of one result of a user's operator.
pub struct UserResult {
    pub name: String,
    pub element: ElementType,
    pub axes: Vec<Length>,
}

/// A scalar argument of a user's operator.
pub struct Scalar {
    pub name: Arc<str>,
    /// `I32`, `F32` or `Bool`.
    pub dtype: DType,
    pub value: ScalarValue,
}

/// A scalar's value: a constant or a draw, or an expression in the operands' shapes.
pub enum ScalarValue {
    Number(Domain, NumberSetting),
    Length(Length),
}

/// The largest result. Kernels count a value's bytes in 32 bits.
const MAX_BYTES: i64 = 1 << 30;
/// The most work-items in one launch.
const MAX_ITEMS: i64 = 1 << 30;

impl UserOperator {
    /// The types of the results, as far as they are known before the run.
    pub fn static_result_types(&self, inputs: &[ValueType]) -> Result<Vec<ValueType>> {
        let constant = |scalar: &Scalar| {
            if let ScalarValue::Number(_, NumberSetting::Constant(value)) = scalar.value {
                Some(value)
            } else {
                None
            }
        };
        self.result_types(inputs, &self.scalars.iter().map(constant).collect::<Vec<_>>())
    }

    /// The types of the results for these `scalars`, of which an unknown one is `None`.
    fn result_types(&self, inputs: &[ValueType], scalars: &[Option<f64>]) -> Result<Vec<ValueType>> {
        let result_type = |UserResult { name, element, axes }: &UserResult| {
            let axes: Vec<_> = axes.iter().map(|axis| axis.value(inputs, scalars)).collect();
            let known: Vec<_> = axes.iter().flatten().collect();
            let bytes = known.iter().fold(element.bytes() as i64, |bytes, &&len| bytes.saturating_mul(len));
            if bytes > MAX_BYTES || known.iter().any(|&&len| len < 1 || (element.is_pixel() && len > 1 << 24))
            {
                return Err(error!(
                    Sample,
                    "the result `{name}` of `{}` would have the lengths {known:?}", self.name
                )
                .with_help("each must be 1 or more, and the result at most 1 GiB"));
            }
            Ok(ValueType {
                element: *element,
                axes: axes.iter().map(|len| len.map(|len| len as usize)).collect(),
            })
        };
        self.results.iter().map(result_type).collect()
    }

    /// Draws the scalars, adds the operator's step to the plan, and gives its results.
    pub(super) fn lower(
        &self,
        args: &CallArgs,
        draft: &mut PlanDraft,
        inputs: &mut [PendingPicture],
    ) -> Result<Vec<PendingPicture>> {
        let draw = |scalar: &Scalar| match &scalar.value {
            ScalarValue::Number(domain, number) => {
                Some(number.draw(*domain, args.keys.with_name("scalars").with_name(&scalar.name), 0))
            }
            ScalarValue::Length(_) => None,
        };
        let drawn: Vec<_> = self.scalars.iter().map(draw).collect();
        // An image that comes out has the bands and the depth of the first that goes in.
        let first_image = inputs.iter().find(|input| input.shape().element().is_pixel());
        let pixel = first_image.map_or(PixelType::Rgb8, |input| input.shape().pixel());
        self.convert_inputs(draft, inputs)?;
        let mut operands: Vec<ValueType> = inputs.iter().map(|input| input.shape().into()).collect();
        operands.extend(self.result_types(&operands, &drawn)?);
        for result in operands[inputs.len()..]
            .iter_mut()
            .filter(|result| self.takes_floats && result.element.is_pixel())
        {
            result.element = ElementType::Pixel(PixelType::Bands(pixel.bands()));
        }
        let length = |length: &Length| length.value(&operands, &drawn).expect("a sample's shapes are known");
        let values = self.scalars.iter().zip(&drawn).map(|(scalar, drawn)| match &scalar.value {
            ScalarValue::Length(expression) => (scalar, length(expression) as f64),
            ScalarValue::Number(..) => (scalar, drawn.unwrap_or_default()),
        });
        let action = match &self.code {
            UserCode::Rust(operator) => Action::Host(HostCall {
                name: self.name.clone(),
                operator: operator.clone().expect("starting has checked that it is there"),
                scalars: Scalars {
                    values: values.map(|(scalar, value)| (scalar.name.clone(), value)).collect(),
                    seed: args.generator("seed").next(),
                },
            }),
            UserCode::Kernel { number, global, local } => {
                let sides = |lengths: &[Length]| [0, 1, 2].map(|axis| lengths.get(axis).map_or(1, length));
                let (items, group) = (sides(global), sides(local));
                if items.iter().chain(&group).any(|&side| side < 1)
                    || items.into_iter().fold(1, i64::saturating_mul) > MAX_ITEMS
                {
                    return Err(error!(Sample, "`{}` would run {items:?} items in groups of {group:?}", self.name)
                        .with_help("each length of `global` and `local` must be 1 or more, with at most 2³⁰ items in all"));
                }
                let bits = |(scalar, value): (&Scalar, f64)| {
                    if scalar.dtype == DType::F32 { (value as f32).to_bits() } else { value as i32 as u32 }
                };
                Action::Kernel(KernelCall {
                    kernel: *number,
                    axes: global.len().max(local.len()),
                    scalars: values.map(bits).collect(),
                    global: [0, 1, 2]
                        .map(|axis| (items[axis] as usize).next_multiple_of(group[axis] as usize)),
                    local: (!local.is_empty()).then(|| group.map(|side| side as usize)),
                })
            }
        };
        let shapes = operands[inputs.len()..].iter().filter_map(ValueType::shape).collect();
        let mut results = PendingPicture::results(draft, action, inputs, shapes);
        if let (PixelType::Bands(bands), false) = (pixel, self.takes_floats) {
            let count = if draft.keeps_band_count { bands.count } else { 3 };
            for picture in results.iter_mut().filter(|result| result.shape().element().is_pixel()) {
                Chain { draft, picture }.convert(PixelType::Bands(Bands { count, ..bands }));
            }
        }
        Ok(results)
    }

    /// Gives the images among the `inputs` the pixel type that the operator takes.
    fn convert_inputs(&self, draft: &mut PlanDraft, inputs: &mut [PendingPicture]) -> Result<()> {
        for picture in inputs.iter_mut().filter(|input| input.shape().element().is_pixel()) {
            let bands = picture.shape().pixel().bands();
            let mut chain = Chain { draft, picture };
            if self.takes_floats {
                chain.convert(PixelType::Bands(bands));
            } else {
                chain.round_to_8_bits().map_err(|cause| {
                    cause
                        .context(format_args!("`{}`", self.name))
                        .with_help("give the operator `pixels = \"float\"`, and write it for floats")
                })?;
            }
        }
        Ok(())
    }
}

impl OperatorCall {
    /// The call's name in errors: that of the user's code, or else the operator's.
    pub fn name(&self) -> &str {
        self.user.as_ref().map_or(self.operator.name, |user| &user.name)
    }
}
