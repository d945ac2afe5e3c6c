//! The selection of frames from one clip: which frames of each wire are one picture, and which of those anything needs.
//!
//! Rearranging is settled here, before a frame is read. A frame that repeats is made once, and one that no
//! output shows is not made at all.

use std::collections::HashMap;

use super::Graph;
use super::planner::Scene;
use crate::base::random::DrawKeys;
use crate::data::stamp::FrameStamp;

/// One frame of a view.
#[derive(Clone, Copy)]
pub struct Shown {
    /// The first of the view's frames that is the same picture. Only that one is stored.
    pub stored: usize,
    pub stamp: FrameStamp,
}

/// One frame of one wire. They are numbered from each wire's [`first`](super::graph::Wire::first) on.
#[derive(Clone, Copy)]
pub(super) struct FrameRef {
    /// The first reference that is the same picture.
    pub same: usize,
    /// The references and views that need it. Repeats have none.
    pub readers: usize,
    stamp: FrameStamp,
}

pub struct FrameSelection {
    pub(super) refs: Vec<FrameRef>,
    /// The frames to be read, in order, each as the source's image and the place in its clip.
    pub sources: Vec<(usize, usize)>,
    pub views: Vec<Vec<Shown>>,
}

impl FrameSelection {
    /// `clips` has the frames of each of the source's images.
    pub fn new(graph: &Graph, keys: DrawKeys, clips: &[&[FrameStamp]]) -> Self {
        let mut refs = follow(graph, keys, clips);
        let mut views = Vec::new();
        for wire in graph.views.iter().map(|&wire| &graph.wires[wire]) {
            let (mut stored, mut shown) = (HashMap::new(), Vec::new());
            for (frame, frame_ref) in wire.refs().enumerate() {
                let FrameRef { same, stamp, .. } = refs[frame_ref];
                shown.push(Shown { stored: *stored.entry(same).or_insert(frame), stamp });
            }
            stored.into_keys().for_each(|same| refs[same].readers += 1);
            views.push(shown);
        }
        for node in graph.nodes.iter().rev() {
            for frame in 0..graph.wires[node.results.start].len() {
                if node.is_needed(graph, &refs, frame) {
                    for &input in &node.inputs {
                        let same = refs[graph.wires[input].frame_ref(frame)].same;
                        refs[same].readers += 1;
                    }
                }
            }
        }
        let frames =
            clips.iter().enumerate().flat_map(|(image, clip)| (0..clip.len()).map(move |at| (image, at)));
        let sources = frames
            .zip(&refs)
            .filter(|(_, frame_ref)| frame_ref.readers > 0)
            .map(|(frame, _)| frame)
            .collect();
        Self { refs, sources, views }
    }
}

impl super::Node {
    pub(super) fn is_needed(&self, graph: &Graph, refs: &[FrameRef], frame: usize) -> bool {
        graph.wires[self.results.clone()].iter().any(|wire| refs[wire.frame_ref(frame)].readers > 0)
    }
}

/// Every take, as yet without readers.
fn follow(graph: &Graph, keys: DrawKeys, clips: &[&[FrameStamp]]) -> Vec<FrameRef> {
    let mut refs: Vec<FrameRef> = Vec::with_capacity(graph.refs());
    for clip in clips {
        // Padding, and a frame rate above the video's, show a frame several times in a row.
        for repeats in clip.chunk_by(|a, b| a.number == b.number) {
            let same = refs.len();
            refs.extend(repeats.iter().map(|&stamp| FrameRef { same, readers: 0, stamp }));
        }
    }
    let tensors =
        refs.len()..graph.nodes.first().map_or(graph.refs(), |node| graph.wires[node.results.start].first);
    refs.extend(tensors.map(|same| FrameRef { same, readers: 0, stamp: FrameStamp::NONE }));
    let rectangles = Default::default();
    let scene = Scene::with_keys(keys, &rectangles);
    for node in &graph.nodes {
        let inputs = || node.inputs.iter().map(|&input| &graph.wires[input]);
        let lead = inputs().find(|wire| wire.frames.is_some()).unwrap_or(&graph.wires[node.inputs[0]]);
        if let Some(order) = node.call.args(&scene).order(lead.len()) {
            order.into_iter().for_each(|frame| refs.push(refs[lead.frame_ref(frame)]));
            continue;
        }
        let (mut firsts, is_alike) = (HashMap::new(), !node.call.tells_frames_apart());
        let mut first_alike = |frame: usize| {
            *firsts
                .entry(Vec::from_iter(inputs().map(|wire| refs[wire.frame_ref(frame)].same)))
                .or_insert(frame)
        };
        let same =
            Vec::from_iter((0..lead.len()).map(|frame| if is_alike { first_alike(frame) } else { frame }));
        for wire in &graph.wires[node.results.clone()] {
            for (frame, &same) in same.iter().enumerate() {
                refs.push(FrameRef {
                    same: wire.frame_ref(same),
                    readers: 0,
                    stamp: refs[lead.frame_ref(frame)].stamp,
                });
            }
        }
    }
    refs
}
