//! Samples from a tar: runs of members whose names differ only in their extensions.
//!
//! An extension begins at the first dot of a name, so `7.jpg` and `7.seg.png` are one sample. A run such as
//! `10.03.00.png`, `10.03.01.png` has dots in its stems instead, and is split at each name's last dot.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use parking_lot::Mutex;

use super::ReadContext;
use super::input::ShardInput;
use super::layout::{self, MAX_LISTED, SampleLayout};
use super::members::{DataUse, MemberData, MemberReader, TarMember};
use super::samples::{ResumePoint, ShardParser, ShardSample};
use crate::base::error::{Result, error};
use crate::source::datum::Datum;
use crate::source::media::{FileCounts, FileFilter, FileVerdict, HEAD_BYTES, is_video_extension};
use crate::source::{Record, RecordContent};

/// Members are queued while it is in doubt where their extensions begin. Past either bound, those in the queue
/// decide. The bounds are in terms of the file, so that no limit or way of reading changes the samples.
const MAX_UNDECIDED: usize = 1024;
const MAX_UNDECIDED_BYTES: u64 = 64 << 20;
/// This many members may be queued whatever their size.
const MIN_UNDECIDED: usize = 16;
/// The most hashes of extensions that are kept for a sample. Later extensions are not compared for repeats.
const MAX_EXTENSIONS: usize = 4096;

/// Groups a tar's members into samples.
pub struct WebDataset<'a> {
    context: &'a ReadContext,
    members: MemberReader<'a>,
    /// Whether any sample will be wanted, and so whether the members in doubt keep their data.
    keeps_data: bool,
    /// Whether the next member belongs to a run that is split at the last dot.
    is_split: bool,
    /// The key of the sample that is being read.
    key: Option<String>,
    extensions: ExtensionSet,
}

/// The extensions that a sample has, in bounded memory.
#[derive(Default)]
struct ExtensionSet {
    /// As many extensions as a message lists.
    first: Vec<String>,
    /// Hashes of the extensions after those in `first`.
    further: HashSet<u64>,
}

impl ExtensionSet {
    fn clear(&mut self) {
        self.first.clear();
        self.further.clear();
    }

    /// Adds `extension`. Returns false if it is there already.
    fn insert(&mut self, extension: &str) -> bool {
        if self.first.iter().any(|known| known == extension) {
            return false;
        }
        if self.first.len() < MAX_LISTED {
            self.first.push(extension.into());
            return true;
        }
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(extension);
        if self.further.len() < MAX_EXTENSIONS {
            self.further.insert(hash)
        } else {
            !self.further.contains(&hash)
        }
    }
}

/// How well a member would do as its sample's image. The lowest rank wins, compared field by field.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct ImageRank {
    is_dotted: bool,
    is_unsupported: bool,
    /// Beside a JPEG or a PNG, a member such as a PFM is more likely a depth map than the image.
    is_uncommon: bool,
    is_side_data: bool,
}

impl ImageRank {
    /// `None` if the member cannot be the image.
    fn of(member: &TarMember, extension: &str, layout: &SampleLayout) -> Option<Self> {
        if !layout.image.is_empty() {
            let is_named = layout.image.iter().any(|name| name == extension);
            return is_named.then(Self::default);
        }
        (member.verdict != FileVerdict::Other).then(|| Self {
            is_dotted: extension.contains('.'),
            is_unsupported: member.verdict != FileVerdict::Sample,
            is_uncommon: !extension.is_empty()
                && !layout.filter().has_common_extension(member.path().as_ref()),
            is_side_data: layout.wants(extension),
        })
    }
}

/// The members of one sample that matter.
#[derive(Default)]
struct SampleMembers {
    image: Option<(ImageRank, TarMember)>,
    /// The extensions of the members that could as well be the image.
    tied_images: Vec<String>,
    /// Whether a readable image comes before the one that was chosen.
    has_earlier_image: bool,
    /// The labels, tensors and fields, each with its extension.
    side_data: Vec<(String, Option<Result<MemberData>>)>,
    /// The bytes of `side_data`, without the image's.
    side_bytes: u64,
    /// A checksum of the headers of all the sample's members.
    checksum: u32,
}

/// What the data of a wanted sample's member is needed for.
fn data_use(member: &TarMember, extension: &str, may_be_image: bool, layout: &SampleLayout) -> DataUse {
    match member.verdict {
        _ if layout.wants(extension) => DataUse::SideData,
        // Its first bytes may show that it has a format that can be read after all.
        FileVerdict::Unsupported(_) if may_be_image => DataUse::SideData,
        _ if may_be_image => DataUse::Image,
        _ => DataUse::Skip,
    }
}

impl<'a> WebDataset<'a> {
    pub fn new(
        context: &'a ReadContext,
        keeps_data: bool,
        unused_members: Option<&'a Mutex<FileCounts>>,
    ) -> Self {
        let members = MemberReader::new(context, unused_members);
        Self { context, members, keeps_data, is_split: false, key: None, extensions: ExtensionSet::default() }
    }

    /// Whether the run with this `prefix`, which begins here, is split at the last dot. It is if no member has a
    /// plain extension or one that the pipeline names, and every member that is no image has an image's stem.
    fn should_split(&mut self, input: &mut ShardInput, prefix: &str) -> Result<bool> {
        let layout = &self.context.layout;
        let is_image = |member: &TarMember| ImageRank::of(member, member.last_extension(), layout).is_some();
        let mut bytes = 0u64;
        let mut is_whole_run = true;
        self.extensions.clear();
        while let Some(member) = self.members.peek_beyond_queue(input)?.filter(|next| next.prefix == prefix) {
            let extension = &member.extension;
            if member.has_plain_extension() || layout.image.contains(extension) || layout.wants(extension) {
                return Ok(false);
            }
            if !self.extensions.insert(extension) {
                break;
            }
            bytes = bytes.saturating_add(member.len);
            let usage = data_use(member, member.last_extension(), is_image(member), layout);
            self.members.enqueue(input, if self.keeps_data { usage } else { DataUse::Skip })?;
            let queued = self.members.queue.len();
            if queued >= MAX_UNDECIDED || queued >= MIN_UNDECIDED && bytes >= MAX_UNDECIDED_BYTES {
                is_whole_run = false;
                break;
            }
        }
        let queue = &self.members.queue;
        let stems =
            HashSet::<_>::from_iter(queue.iter().filter(|member| is_image(member)).map(TarMember::infix));
        // The image of the last stem may be yet to come.
        let is_cut = !is_whole_run || self.members.has_met_damage();
        let unfinished = queue.back().filter(|_| is_cut).map(TarMember::infix);
        let has_image =
            |member: &TarMember| stems.contains(&member.infix()) || Some(member.infix()) == unfinished;
        Ok(!stems.is_empty() && queue.iter().all(has_image))
    }

    /// Takes the members that have this `prefix`, and in a split run this `infix`.
    fn gather(
        &mut self,
        input: &mut ShardInput,
        prefix: &str,
        infix: Option<&str>,
        is_wanted: bool,
    ) -> Result<SampleMembers> {
        let layout = &self.context.layout;
        let is_split = self.is_split;
        let mut gathered = SampleMembers::default();
        self.extensions.clear();
        while let Some(member) = self.members.peek(input)? {
            let extension = if is_split { member.last_extension() } else { &member.extension };
            // A name that comes again begins another sample, so that neither is lost.
            if member.prefix != prefix
                || is_split && member.infix() != infix
                || !self.extensions.insert(extension)
            {
                break;
            }
            let rank = ImageRank::of(member, extension, layout);
            let best = gathered.image.as_ref().map(|(rank, _)| *rank);
            let better = rank.filter(|&rank| best.is_none_or(|best| rank < best));
            if better.is_some() {
                gathered.has_earlier_image |= best.is_some_and(|best| !best.is_unsupported);
                gathered.tied_images.clear();
            } else if rank.is_some()
                && rank == best
                && layout.image.is_empty()
                && gathered.tied_images.len() < MAX_LISTED
            {
                gathered.tied_images.push(extension.into());
            }
            let side = layout.wants(extension).then(|| extension.to_owned());
            let usage =
                if is_wanted { data_use(member, extension, better.is_some(), layout) } else { DataUse::Skip };
            let member = self.members.pop(input, usage)?;
            gathered.checksum = crc32c::crc32c_append(gathered.checksum, &member.checksum.to_le_bytes());
            if let Some(extension) = &side {
                gathered.side_data.push((extension.clone(), member.data.clone()));
                gathered.side_bytes += if better.is_some() { 0 } else { member.len.min(1 << 48) };
            }
            let unused = match better {
                Some(rank) => match gathered.image.replace((rank, member)) {
                    Some((old_rank, old_image)) if !old_rank.is_side_data => Some(old_image),
                    _ => None,
                },
                None => side.is_none().then_some(member),
            };
            if let Some(unused) = unused {
                self.members.count_unused(|| unused.path());
            }
        }
        Ok(gathered)
    }

    /// The sample's image, or why the sample fails.
    fn image(&self, gathered: &SampleMembers) -> Result<RecordContent> {
        let Some((_, image)) = &gathered.image else {
            let missing = layout::no_image(self.extensions.first.iter().map(String::as_str));
            if self.context.layout.videos.is_none()
                && self.extensions.first.iter().any(|extension| is_video_extension(extension))
            {
                return Err(error!(
                    Sample,
                    "{}, and a video counts only with `source.sequence_length`",
                    missing.message()
                )
                .with_help("set that key to the frames of a clip"));
            }
            return Err(error!(
                Sample,
                "{}: that is missing, or its members are not adjacent",
                missing.message()
            )
            .with_help("name the image with `source.image`, or write the tar with `tar --sort=name`"));
        };
        if !gathered.tied_images.is_empty() {
            let chosen = if self.is_split { image.last_extension() } else { &image.extension };
            let all = layout::listed(gathered.tied_images.iter().map(String::as_str).chain([chosen]));
            return Err(error!(Sample, "any of its members {all} could be its image").with_help(
                format_args!("choose one with `source.image`, as in `image = \"{chosen:.40}\"`"),
            ));
        }
        for (_, data) in &gathered.side_data {
            if let Some(Err(failure)) = data {
                return Err(failure.clone());
            }
        }
        self.context.check_size(image.len.saturating_add(gathered.side_bytes))?;
        let data = image.data.clone().expect("the image of a wanted sample is kept")?;
        Ok(data.into_content())
    }

    fn record(&self, key: String, gathered: &SampleMembers) -> Result<Record> {
        let find = |name: &str| match gathered.side_data.iter().find(|(extension, _)| extension == name) {
            Some((_, Some(Ok(MemberData::Loaded(blob))))) => {
                blob.bytes().map(|bytes| Some(Datum::Bytes(bytes)))
            }
            _ => Ok(None),
        };
        let ReadContext { layout, storage, .. } = self.context;
        let _parse_guard = storage.lock_for_parse(gathered.side_bytes);
        let mut record = layout.record(key, self.image(gathered), storage, find)?;
        if let Some((_, image)) = &gathered.image
            && let (FileVerdict::Unsupported(_), Some(Ok(MemberData::Loaded(blob)))) =
                (image.verdict, &image.data)
        {
            let path = image.path();
            let bytes = blob.bytes()?;
            let head = || Some(bytes[..bytes.len().min(HEAD_BYTES)].to_vec());
            if let FileVerdict::Unsupported(format) = FileFilter::default().classify(path.as_ref(), head) {
                let failure = error!(Sample, "its image {path} is {format}, a format that cannot be read");
                record.failure = Some(failure.with_help("convert it to JPEG or PNG"));
            }
        }
        Ok(record)
    }
}

impl ShardParser for WebDataset<'_> {
    fn next(&mut self, input: &mut ShardInput, is_wanted: bool, _number: u64) -> Result<Option<ShardSample>> {
        self.key = None;
        let Some(first) = self.members.peek(input)? else { return Ok(None) };
        let prefix = first.prefix.clone();
        let infix = first.infix().map(str::to_owned);
        let has_no_extension = first.extension.is_empty();
        if !self.is_split && infix.is_some() {
            self.is_split = self.should_split(input, &prefix)?;
        }
        let key = match infix.as_ref().filter(|_| self.is_split) {
            Some(infix) => format!("{prefix}.{infix}"),
            None => prefix.clone(),
        };
        self.key = Some(key);
        let gathered = self.gather(input, &prefix, infix.as_deref(), is_wanted)?;
        let key = self.key.take().unwrap_or_default();
        let has = |name: &str| gathered.side_data.iter().any(|(extension, _)| extension == name);
        let presence = self.context.layout.presence(gathered.image.is_some(), has);
        let record = if is_wanted { self.record(key, &gathered)? } else { ShardSample::skipped_record(key) };
        let has_other_parts = gathered.has_earlier_image || self.is_split && !gathered.side_data.is_empty();
        self.is_split &= self.members.front().is_some_and(|next| next.prefix == prefix);
        let is_regrouped = has_other_parts || self.is_split || has_no_extension;
        Ok(Some(ShardSample { record, presence, checksum: gathered.checksum, is_regrouped }))
    }

    fn resume(&mut self, resume_point: &ResumePoint) {
        self.is_split = resume_point.is_split;
    }

    fn resume_point(&self, _input: &ShardInput) -> Option<ResumePoint> {
        let next = self.members.front()?;
        Some(ResumePoint { offset: next.start, is_split: self.is_split, ..ResumePoint::default() })
    }

    fn failed_key(&mut self) -> Option<String> {
        self.key.take()
    }
}
