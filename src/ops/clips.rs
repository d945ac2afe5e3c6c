//! The operators that change the order of a clip's frames.

use super::declare::*;
use super::{CallArgs, OperatorCall, Setting};
use crate::base::error::{Result, error};

/// The most frames in a clip.
pub const MAX_FRAMES: usize = 1024;

pub const ALL: &[Operator] = &[
    Operator {
        name: "rearrange",
        summary: "Picks the frames of a clip in any order. The result may be shorter or longer, and may repeat frames.",
        example: "order = [3, 0, 0, 2]",
        parameters: &[
            required(
                "order",
                numbers(whole(0.0, (MAX_FRAMES - 1) as f64), &[]),
                "For each frame of the result, the index of its frame in the input.",
            ),
            P,
        ],
        role: OperatorRole::Rearranges(Reordering::Given),
        ..DEFAULTS
    },
    Operator {
        name: "reverse_frames",
        summary: "Plays a clip backwards.",
        example: "p = 1",
        parameters: &[REQUIRED_P],
        role: OperatorRole::Rearranges(Reordering::Reversed),
        ..DEFAULTS
    },
    Operator {
        name: "shuffle_frames",
        summary: "Puts the frames of a clip in a random order.",
        role: OperatorRole::Rearranges(Reordering::Shuffled),
        ..DEFAULTS
    },
];

impl CallArgs<'_> {
    /// For each frame of the result, its index in an input of `len` frames. `None` unless the operator rearranges.
    pub(super) fn frame_order(&self, len: usize) -> Option<Vec<usize>> {
        let OperatorRole::Rearranges(reordering) = self.call.operator.role else { return None };
        let mut order = Vec::from_iter(0..len);
        match reordering {
            _ if !self.is_applied() => {}
            Reordering::Given => {
                order = self.numbers("order").iter().map(|&index| (index as usize).min(len - 1)).collect()
            }
            Reordering::Reversed => order.reverse(),
            Reordering::Shuffled => self.generator("order").shuffle(&mut order),
        }
        Some(order)
    }
}

impl OperatorCall {
    /// The number of frames in the call's results, given those of its inputs. `None` stands for what is not a clip.
    pub fn frames(&self, inputs: impl Iterator<Item = Option<usize>>) -> Result<Option<usize>> {
        let name = self.name();
        let lengths = Vec::from_iter(inputs.flatten());
        match (self.operator.role, &lengths[..]) {
            (OperatorRole::Rearranges(_), []) => {
                Err(error!(Spec, "`{name}` takes a clip, but gets a single image")
                    .with_help("use a `video`, `frames` or `stream` source, with a `sequence_length`"))
            }
            (OperatorRole::Rearranges(_), _) if self.tells_frames_apart() => {
                Err(error!(Spec, "`{name}` draws for a whole clip").with_help("remove `per = \"frame\"`"))
            }
            (OperatorRole::Rearranges(Reordering::Given), &[len]) => {
                self.with_constants(|args| args.rearranged_len(len)).map(Some)
            }
            (_, [first, others @ ..]) if others.iter().any(|other| other != first) => {
                Err(error!(Spec, "`{name}` joins clips frame by frame, but they have {lengths:?} frames")
                    .with_help("`rearrange` them to one length first"))
            }
            _ => Ok(lengths.first().copied()),
        }
    }
}

impl CallArgs<'_> {
    /// The length of a clip of `len` frames after the parameter `order`, which is checked against it.
    fn rearranged_len(&self, len: usize) -> Result<usize> {
        let Setting::Numbers(_, order) = self.setting("order").0 else { unreachable!("it is declared so") };
        let highest = order.iter().map(|index| index.highest() as usize).max().unwrap_or(0);
        match self.call.certainty() {
            _ if highest >= len => {
                Err(error!(Spec, "`order` has the index {highest}, but the clip has {len} frames")
                    .with_help(format_args!("they count from 0 to {}", len - 1)))
            }
            _ if order.len() > MAX_FRAMES => {
                Err(error!(Spec, "`order` has {} frames, and a clip may have {MAX_FRAMES}", order.len()))
            }
            Some(false) => Ok(len),
            None if order.len() != len => {
                Err(error!(Spec, "with `p`, some clips would have {len} frames and others {}", order.len())
                    .with_help("remove `p`, or keep the length"))
            }
            _ => Ok(order.len()),
        }
    }
}
