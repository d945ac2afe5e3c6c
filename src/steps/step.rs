//! What a built-in step must provide, and the macro that lists them.

use smallvec::SmallVec;

use super::encode::{Encoder, StepArguments, StepWindows};
use super::{StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::runtime::host::BumpAllocator;

/// The indices of a step's inputs among the values of its plan.
pub type InputSlots = SmallVec<[usize; 2]>;

/// A step that runs on the CPU and on a device. On 8-bit RGB both give the same bytes.
pub trait BuiltInStep {
    /// Tells the step that only `window` of its result is needed. It may drop `inputs` that it then does not read.
    fn trim(&mut self, _window: Region, _inputs: &mut InputSlots) {}

    /// The region of input `number`, which has this `size`, that is read to make `window` of the result. Never empty.
    fn needs(&self, window: Region, number: usize, size: Size) -> Region;

    /// The scratch memory that [`BuiltInStep::run`] takes.
    fn scratch_bytes(&self) -> usize {
        0
    }

    /// Runs the step on the CPU.
    fn run(&self, inputs: &[StepInput], target: StepTarget, scratch: &mut BumpAllocator);

    /// Writes the parameters as the step's kernel reads them. It is also run only to count their bytes.
    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments;

    /// Whether one work-group of the kernel makes the whole result.
    fn is_reduction(&self) -> bool {
        false
    }

    /// The work-groups of such a step, where each makes a part of the result by itself. A launch may have more.
    fn reduction_groups(&self) -> usize {
        1
    }

    /// Otherwise, the work-items that make a `window` of the result. By default each makes one pixel.
    fn work_items(&self, window: Size) -> usize {
        window.area()
    }
}

/// One of the programs that have the steps' kernels.
pub struct StepProgram {
    pub name: &'static str,
    /// The OpenCL C.
    pub code: &'static str,
}

/// A step's kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepKernel {
    /// The name of its [`StepProgram`].
    pub program: &'static str,
    pub name: &'static str,
}

/// Declares `BuiltIn`. Each program has a name and the files that its kernels share. Each of its steps has a type, the
/// name of its kernel, and the files that it adds to the program.
macro_rules! built_in_steps {
    ($($program:literal with [$($shared:literal),*] {
        $($step:ident: $kernel:literal in [$($file:literal),*],)+
    })+) => {
        /// Any one of the built-in steps.
        pub enum BuiltIn {
            $($($step($step),)+)+
        }

        $($(impl From<$step> for BuiltIn {
            fn from(step: $step) -> Self {
                Self::$step(step)
            }
        })+)+

        impl BuiltIn {
            /// The programs. The first has the steps that most pipelines need.
            pub const PROGRAMS: &[StepProgram] = &[$(StepProgram {
                name: $program,
                code: concat!(
                    $(include_str!(concat!("../../kernels/steps/", $shared)),)*
                    $($(include_str!(concat!("../../kernels/steps/", $file)),)*)+
                ),
            }),+];

            /// Each step's kernel.
            pub const KERNELS: &[StepKernel] = &[$($(StepKernel { program: $program, name: $kernel },)+)+];

            /// The index of this step's kernel in [`BuiltIn::KERNELS`].
            pub fn kernel(&self) -> usize {
                enum KernelIndex { $($($step,)+)+ }
                match self {
                    $($(Self::$step(_) => KernelIndex::$step as usize,)+)+
                }
            }
        }

        impl std::ops::Deref for BuiltIn {
            type Target = dyn BuiltInStep;

            fn deref(&self) -> &Self::Target {
                match self {
                    $($(Self::$step(step) => step,)+)+
                }
            }
        }

        impl std::ops::DerefMut for BuiltIn {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $($(Self::$step(step) => step,)+)+
                }
            }
        }
    };
}
pub(super) use built_in_steps;
