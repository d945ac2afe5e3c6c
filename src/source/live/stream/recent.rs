//! A camera's packets since the last keyframe that was shown, from which another decoder can take over without losing a frame.

use std::collections::VecDeque;
use std::rc::Rc;

use ffmpeg_next::Packet;

/// The most packets that are kept. It bounds the time that the CPU needs to take over.
const MAX_PACKETS: usize = 1024;

pub struct RecentPackets {
    /// Each with whether its frame has been shown. The first is a keyframe.
    packets: VecDeque<(Rc<Packet>, bool)>,
    bytes: usize,
    max_bytes: usize,
}

impl RecentPackets {
    pub fn new(max_bytes: usize) -> Self {
        Self { packets: VecDeque::new(), bytes: 0, max_bytes }
    }

    pub fn has_room_for(&self, packet: &Packet) -> bool {
        self.packets.len() < MAX_PACKETS && self.bytes + packet.size() <= self.max_bytes
    }

    /// Without room for the packet, all earlier ones are forgotten.
    pub fn push(&mut self, packet: &Rc<Packet>) {
        if !self.has_room_for(packet) {
            self.forget(self.packets.len());
        }
        if (packet.is_key() || !self.packets.is_empty()) && packet.size() <= self.max_bytes {
            self.bytes += packet.size();
            self.packets.push_back((packet.clone(), false));
        }
    }

    fn forget(&mut self, count: usize) {
        self.bytes -= self.packets.drain(..count).map(|(packet, _)| packet.size()).sum::<usize>();
    }

    /// Forgets a keyframe that has been shown, and the packets up to the next.
    pub fn forget_shown_group(&mut self) {
        if self.packets.front().is_some_and(|(_, is_shown)| *is_shown) {
            let group = self.packets.iter().skip(1).take_while(|(packet, _)| !packet.is_key());
            self.forget(1 + group.count());
        }
    }

    /// The packets in their order, each with whether its frame has been shown.
    pub fn all(&self) -> VecDeque<(Rc<Packet>, bool)> {
        self.packets.clone()
    }

    /// Notes that the frame with this time has been shown.
    pub fn mark_shown(&mut self, pts: Option<i64>) {
        let is_its = |(packet, is_shown): &(Rc<Packet>, bool)| packet.pts() == pts && !is_shown;
        if let Some(index) = self.packets.iter().position(is_its) {
            self.packets[index].1 = true;
            if self.packets[index].0.is_key() {
                self.forget(index);
            }
        }
    }
}
