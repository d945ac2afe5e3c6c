//! The selection of frames from one clip: which frames of each wire are one picture, and which of those anything needs.
//!
//! Rearranging is resolved here, before a frame is read. A frame that repeats is made once, and one that no
//! output shows is not made at all.

use std::collections::HashMap;

use super::Graph;
use super::planner::CallContext;
use crate::base::random::DrawKeys;
use crate::data::stamp::FrameStamp;

/// One frame of a view.
#[derive(Clone, Copy)]
pub struct ViewFrame {
    /// The first of the view's frames that is the same picture. Only that one is stored.
    pub stored: usize,
    pub stamp: FrameStamp,
}

/// One frame of one wire. A wire's frames are numbered from its [`first_frame`](super::graph::Wire::first_frame) on.
#[derive(Clone, Copy)]
pub(super) struct FrameRef {
    /// The first reference that is the same picture.
    pub canonical: usize,
    /// How many nodes and views read the frame. A repeat of an earlier frame has none.
    pub readers: usize,
    stamp: FrameStamp,
}

/// Which frames of one sample's clips are read and made, and which picture each frame of a view shows.
pub struct FrameSelection {
    /// The frames of all wires.
    pub(super) refs: Vec<FrameRef>,
    /// The frames to be read, in order, each as the source's image and the place in its clip.
    pub sources: Vec<(usize, usize)>,
    /// The frames of each view.
    pub views: Vec<Vec<ViewFrame>>,
}

impl FrameSelection {
    /// `clips` has the frames of each of the source's images.
    pub fn new(graph: &Graph, keys: DrawKeys, clips: &[&[FrameStamp]]) -> Self {
        let mut refs = trace_frames(graph, keys, clips);
        let mut views = Vec::new();
        for wire in graph.views.iter().map(|&wire| &graph.wires[wire]) {
            let mut stored = HashMap::new();
            let mut frames = Vec::new();
            for (frame, frame_ref) in wire.refs().enumerate() {
                let FrameRef { canonical, stamp, .. } = refs[frame_ref];
                frames.push(ViewFrame { stored: *stored.entry(canonical).or_insert(frame), stamp });
            }
            for canonical in stored.into_keys() {
                refs[canonical].readers += 1;
            }
            views.push(frames);
        }
        for node in graph.nodes.iter().rev() {
            for frame in 0..graph.wires[node.results.start].len() {
                if node.is_needed(graph, &refs, frame) {
                    for &input in &node.inputs {
                        let canonical = refs[graph.wires[input].frame_ref(frame)].canonical;
                        refs[canonical].readers += 1;
                    }
                }
            }
        }
        let frames = clips
            .iter()
            .enumerate()
            .flat_map(|(image, clip)| (0..clip.len()).map(move |frame| (image, frame)));
        let sources = frames
            .zip(&refs)
            .filter(|(_, frame_ref)| frame_ref.readers > 0)
            .map(|(frame, _)| frame)
            .collect();
        Self { refs, sources, views }
    }
}

impl super::Node {
    /// Whether anything reads this `frame` of any of the node's results.
    pub(super) fn is_needed(&self, graph: &Graph, refs: &[FrameRef], frame: usize) -> bool {
        graph.wires[self.results.clone()].iter().any(|wire| refs[wire.frame_ref(frame)].readers > 0)
    }
}

/// Follows the frames through the graph, and gives a reference for each frame of each wire, as yet without readers.
fn trace_frames(graph: &Graph, keys: DrawKeys, clips: &[&[FrameStamp]]) -> Vec<FrameRef> {
    let mut refs: Vec<FrameRef> = Vec::with_capacity(graph.frame_count());
    for clip in clips {
        // Padding, and a frame rate above the video's, show a frame several times in a row.
        for repeats in clip.chunk_by(|a, b| a.number == b.number) {
            let canonical = refs.len();
            refs.extend(repeats.iter().map(|&stamp| FrameRef { canonical, readers: 0, stamp }));
        }
    }
    let tensors = refs.len()
        ..graph.nodes.first().map_or(graph.frame_count(), |node| graph.wires[node.results.start].first_frame);
    refs.extend(tensors.map(|canonical| FrameRef { canonical, readers: 0, stamp: FrameStamp::NONE }));
    let rectangles = Default::default();
    let context = CallContext::with_keys(keys, &rectangles);
    for node in &graph.nodes {
        let inputs = || node.inputs.iter().map(|&input| &graph.wires[input]);
        let lead = inputs().find(|wire| wire.frames.is_some()).unwrap_or(&graph.wires[node.inputs[0]]);
        if let Some(order) = node.call.args(&context).frame_order(lead.len()) {
            for frame in order {
                refs.push(refs[lead.frame_ref(frame)]);
            }
            continue;
        }
        let keeps_repeats = !node.call.tells_frames_apart();
        // The first frame with each combination of input pictures.
        let mut firsts = HashMap::new();
        let mut first_with_same_inputs = |frame: usize| {
            *firsts
                .entry(Vec::from_iter(inputs().map(|wire| refs[wire.frame_ref(frame)].canonical)))
                .or_insert(frame)
        };
        let canonical = Vec::from_iter(
            (0..lead.len()).map(|frame| if keeps_repeats { first_with_same_inputs(frame) } else { frame }),
        );
        for wire in &graph.wires[node.results.clone()] {
            for (frame, &canonical) in canonical.iter().enumerate() {
                refs.push(FrameRef {
                    canonical: wire.frame_ref(canonical),
                    readers: 0,
                    stamp: refs[lead.frame_ref(frame)].stamp,
                });
            }
        }
    }
    refs
}
