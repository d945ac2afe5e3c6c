//! Shards whose samples are videos. Each clip of one counts as a sample of its shard.

use std::sync::Arc;

use super::input::ShardInput;
use super::samples::{ResumePoint, ShardParser, ShardSample};
use super::storage::Blob;
use super::webdataset::WebDataset;
use crate::base::error::{ErrorKind, Result};
use crate::source::clips::{ClipCutter, VideoSet};
use crate::source::{Media, ReadFor, Record, RecordContent};

/// Makes a set of the one video with this key and these bytes, and reads nothing yet.
pub type OpenVideo = Arc<dyn Fn(&str, Blob) -> Arc<dyn VideoSet> + Send + Sync>;

/// How the videos of a `tar` source become clips.
#[derive(Clone)]
pub struct ShardVideos {
    pub cutter: ClipCutter,
    pub open: OpenVideo,
    /// The settings on which the number of a shard's clips depends.
    pub count_settings: String,
}

/// One clip of a shard's video, which is decoded when its batch is loaded.
#[derive(Clone)]
pub struct ShardClip {
    file: Blob,
    video: Arc<dyn VideoSet>,
    cutter: ClipCutter,
    number: usize,
}

impl ShardClip {
    pub fn media(&self, purpose: ReadFor) -> Result<Media<'_>> {
        match purpose {
            ReadFor::Batch(draws) => self.cutter.clip(&*self.video, 0, self.number, draws).map(Media::Clip),
            ReadFor::DeadLetter => Ok(Media::Encoded(self.file.open())),
        }
    }

    /// See [`SampleStore::follows`](crate::source::SampleStore::follows).
    pub fn follows(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(&self.video, &earlier.video)
            && self.cutter.follows(self.video.known_length(0), earlier.number, self.number)
    }
}

/// A video that has clips left to give.
struct CurrentVideo {
    /// The video as the tar has it, without its bytes.
    sample: ShardSample,
    /// Its first clip, or why it has none. `None` where its bytes were skipped.
    first: Option<Result<ShardClip>>,
    numbers: std::ops::Range<usize>,
}

/// Gives the clips of each of a tar's samples.
pub struct ClipParser<'a> {
    tar: WebDataset<'a>,
    videos: &'a ShardVideos,
    /// Whether any clip will be wanted.
    is_reading: bool,
    current: Option<CurrentVideo>,
}

impl<'a> ClipParser<'a> {
    /// `tar` makes the parser of the tar, and is told whether any member's bytes will be needed.
    pub fn new(videos: &'a ShardVideos, is_reading: bool, tar: impl FnOnce(bool) -> WebDataset<'a>) -> Self {
        let tar = tar(is_reading || videos.cutter.sampling.fixed_count().is_none());
        Self { tar, videos, is_reading, current: None }
    }

    fn next_video(
        &mut self,
        input: &mut ShardInput,
        is_wanted: bool,
        number: u64,
    ) -> Result<Option<CurrentVideo>> {
        let ShardVideos { cutter, open, .. } = self.videos;
        let fixed_count = cutter.sampling.fixed_count();
        // A later clip may be wanted where the first is not.
        let needs_bytes = is_wanted || fixed_count.is_none_or(|count| count > 1 && self.is_reading);
        let Some(mut sample) = self.tar.next(input, needs_bytes, number)? else { return Ok(None) };
        let content =
            std::mem::replace(&mut sample.record.content, Ok(RecordContent::Encoded(Default::default())));
        let first = needs_bytes.then(|| {
            let file = match content? {
                RecordContent::Encoded(bytes) => Blob::Memory(bytes),
                RecordContent::FileRange(range) => Blob::Disk(range),
                _ => unreachable!("a member is in memory or in a file"),
            };
            Ok(ShardClip { video: open(&sample.record.key, file.clone()), file, cutter: *cutter, number: 0 })
        });
        let count = match (fixed_count, &first) {
            (Some(count), _) => count,
            (None, Some(Ok(clip))) => match clip.video.length(0) {
                Ok(length) => cutter.sampling.count(length),
                Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
                // It fails when it is read.
                Err(_) => 1,
            },
            (None, _) => 1,
        };
        Ok(Some(CurrentVideo { sample, first, numbers: 0..count }))
    }
}

impl ShardParser for ClipParser<'_> {
    fn next(&mut self, input: &mut ShardInput, is_wanted: bool, number: u64) -> Result<Option<ShardSample>> {
        loop {
            if let Some(CurrentVideo { sample, first, numbers }) = &mut self.current
                && let Some(number) = numbers.next()
            {
                let Record { key, fields, failure, .. } = &sample.record;
                let record = match first.clone() {
                    Some(first) => {
                        let content = first
                            .map(|first| RecordContent::ShardClip(Box::new(ShardClip { number, ..first })));
                        Record {
                            fields: fields.clone(),
                            failure: failure.clone(),
                            ..Record::new(key.clone(), content)
                        }
                    }
                    None => ShardSample::skipped_record(key.clone()),
                };
                return Ok(Some(ShardSample { record, presence: sample.presence.clone(), ..*sample }));
            }
            // The last video's bytes need not wait for the next one's.
            self.current = None;
            self.current = self.next_video(input, is_wanted, number)?;
            if self.current.is_none() {
                return Ok(None);
            }
        }
    }

    /// Within a video there is none, so a resume reads it again and skips its first clips.
    fn resume_point(&self, input: &ShardInput) -> Option<ResumePoint> {
        self.tar
            .resume_point(input)
            .filter(|_| self.current.as_ref().is_none_or(|video| video.numbers.is_empty()))
    }

    fn end_offset(&self, input: &ShardInput) -> u64 {
        self.tar.end_offset(input)
    }

    fn resume(&mut self, resume_point: &ResumePoint) {
        self.tar.resume(resume_point);
    }

    fn failed_key(&mut self) -> Option<String> {
        self.tar.failed_key()
    }
}
