//! Samples from a tar: runs of members whose names differ only in their extensions.
//!
//! An extension begins at the first dot of a name, so `7.jpg` and `7.seg.png` are one sample. A run such as
//! `10.03.00.png`, `10.03.01.png` has dots in its stems instead, and is split at each name's last dot.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use parking_lot::Mutex;

use super::Reading;
use super::datum::Datum;
use super::input::Input;
use super::layout::{self, Layout, MOST_LISTED};
use super::members::{Data, Member, Members, Use};
use super::samples::{Mark, Parser, Sample};
use crate::base::error::{Error, Result, error};
use crate::source::media::{FileCounts, FileFilter, FileVerdict, HEAD_BYTES};
use crate::source::{Record, RecordContent};

/// Members wait while it is in doubt where their extensions begin. Past either bound, those that wait decide.
/// The bounds are in terms of the file, so that no limit or way of reading changes the samples.
const MOST_IN_DOUBT: usize = 1024;
const MOST_BYTES_IN_DOUBT: u64 = 64 << 20;
/// This many may wait whatever their size.
const FEW_IN_DOUBT: usize = 16;
/// A sample's further extensions are not compared for repeats.
const MOST_EXTENSIONS: usize = 4096;

pub struct WebDataset<'a> {
    reading: &'a Reading,
    members: Members<'a>,
    /// Whether any sample will be wanted, and so whether the members in doubt keep their data.
    keeps_data: bool,
    /// Whether the next member belongs to a run that is split at the last dot.
    is_split: bool,
    /// Of the sample that is being read.
    key: Option<String>,
    extensions: Extensions,
}

/// The extensions that a sample has, in bounded memory.
#[derive(Default)]
struct Extensions {
    first: Vec<String>,
    /// Hashes of those after the first.
    further: HashSet<u64>,
}

impl Extensions {
    fn clear(&mut self) {
        self.first.clear();
        self.further.clear();
    }

    /// False for one that is there already.
    fn insert(&mut self, extension: &str) -> bool {
        if self.first.iter().any(|known| known == extension) {
            return false;
        }
        if self.first.len() < MOST_LISTED {
            self.first.push(extension.into());
            return true;
        }
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(extension);
        if self.further.len() < MOST_EXTENSIONS {
            self.further.insert(hash)
        } else {
            !self.further.contains(&hash)
        }
    }
}

/// How well a member would do as its sample's image. The least is taken, field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct ImageRank {
    is_dotted: bool,
    is_unsupported: bool,
    is_side_data: bool,
}

impl ImageRank {
    /// `None` if it cannot be the image.
    fn of(member: &Member, extension: &str, layout: &Layout) -> Option<Self> {
        if !layout.image.is_empty() {
            let is_named = layout.image.iter().any(|name| name == extension);
            return is_named.then_some(Self { is_dotted: false, is_unsupported: false, is_side_data: false });
        }
        (member.verdict != FileVerdict::Other).then(|| Self {
            is_dotted: extension.contains('.'),
            is_unsupported: member.verdict != FileVerdict::Sample,
            is_side_data: layout.wants(extension),
        })
    }
}

/// The members of one sample that matter.
#[derive(Default)]
struct Gathered {
    image: Option<(ImageRank, Member)>,
    /// The extensions of the members that could as well be the image.
    rivals: Vec<String>,
    /// Whether a readable image comes before the one that was chosen.
    has_earlier_image: bool,
    /// The labels, tensors and fields, each with its extension.
    sides: Vec<(String, Option<Result<Data>>)>,
    /// The bytes of those, without the image's.
    side_bytes: u64,
    sum: u32,
}

fn use_of(member: &Member, extension: &str, may_be_image: bool, layout: &Layout) -> Use {
    match member.verdict {
        _ if layout.wants(extension) => Use::Bytes,
        // Its first bytes may show that it has a format that can be read after all.
        FileVerdict::Unsupported(_) if may_be_image => Use::Bytes,
        _ if may_be_image => Use::Image,
        _ => Use::Nothing,
    }
}

impl<'a> WebDataset<'a> {
    pub fn new(reading: &'a Reading, keeps_data: bool, census: Option<&'a Mutex<FileCounts>>) -> Self {
        let members = Members::new(reading, census);
        Self { reading, members, keeps_data, is_split: false, key: None, extensions: Extensions::default() }
    }

    /// Whether the run with this `prefix`, which begins here, is split at the last dot. It is if no member has a
    /// plain extension or one that the pipeline names, and every member that is no image has an image's stem.
    fn should_split(&mut self, input: &mut Input, prefix: &str) -> Result<bool> {
        let layout = &self.reading.layout;
        let is_image = |member: &Member| ImageRank::of(member, member.last_extension(), layout).is_some();
        let (mut bytes, mut is_whole_run) = (0u64, true);
        self.extensions.clear();
        while let Some(member) = self.members.peek_beyond_queue(input)?.filter(|at| at.prefix == prefix) {
            let extension = &member.extension;
            if member.has_plain_extension() || layout.image.contains(extension) || layout.wants(extension) {
                return Ok(false);
            }
            if !self.extensions.insert(extension) {
                break;
            }
            bytes = bytes.saturating_add(member.len);
            let wanted = use_of(member, member.last_extension(), is_image(member), layout);
            self.members.enqueue(input, if self.keeps_data { wanted } else { Use::Nothing })?;
            let waiting = self.members.queue.len();
            if waiting >= MOST_IN_DOUBT || waiting >= FEW_IN_DOUBT && bytes >= MOST_BYTES_IN_DOUBT {
                is_whole_run = false;
                break;
            }
        }
        let queue = &self.members.queue;
        let stems =
            HashSet::<_>::from_iter(queue.iter().filter(|member| is_image(member)).map(Member::infix));
        // The image of the last stem may be yet to come.
        let is_cut = !is_whole_run || self.members.has_met_damage();
        let unfinished = queue.back().filter(|_| is_cut).map(Member::infix);
        let has_image =
            |member: &Member| stems.contains(&member.infix()) || Some(member.infix()) == unfinished;
        Ok(!stems.is_empty() && queue.iter().all(has_image))
    }

    /// Takes the members that have this `prefix`, and in a split run this `infix`.
    fn gather(
        &mut self,
        input: &mut Input,
        prefix: &str,
        infix: Option<&str>,
        is_wanted: bool,
    ) -> Result<Gathered> {
        let (layout, is_split) = (&self.reading.layout, self.is_split);
        let mut gathered = Gathered::default();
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
                gathered.rivals.clear();
            } else if rank.is_some()
                && rank == best
                && layout.image.is_empty()
                && gathered.rivals.len() < MOST_LISTED
            {
                gathered.rivals.push(extension.into());
            }
            let side = layout.wants(extension).then(|| extension.to_owned());
            let wanted =
                if is_wanted { use_of(member, extension, better.is_some(), layout) } else { Use::Nothing };
            let member = self.members.pop(input, wanted)?;
            gathered.sum = crc32c::crc32c_append(gathered.sum, &member.sum.to_le_bytes());
            if let Some(extension) = &side {
                gathered.sides.push((extension.clone(), member.data.clone()));
                gathered.side_bytes += if better.is_some() { 0 } else { member.len.min(1 << 48) };
            }
            let unused = match better {
                Some(rank) => {
                    gathered.image.replace((rank, member)).filter(|old| !old.0.is_side_data).map(|old| old.1)
                }
                None => side.is_none().then_some(member),
            };
            if let Some(unused) = unused {
                self.members.count_unused(|| unused.path());
            }
        }
        Ok(gathered)
    }

    fn image(&self, gathered: &Gathered) -> Result<RecordContent> {
        let Some((_, image)) = &gathered.image else {
            let missing = layout::no_image(self.extensions.first.iter().map(String::as_str));
            return Err(error!(
                Sample,
                "{}: that is missing, or its members are not adjacent",
                missing.message()
            )
            .with_help("name the image with `source.image`, or write the tar with `tar --sort=name`"));
        };
        if !gathered.rivals.is_empty() {
            let own = if self.is_split { image.last_extension() } else { &image.extension };
            let all = layout::listed(gathered.rivals.iter().map(String::as_str).chain([own]));
            return Err(error!(Sample, "any of its members {all} could be its image")
                .with_help(format_args!("choose one with `source.image`, as in `image = \"{own:.40}\"`")));
        }
        for data in gathered.sides.iter().filter_map(|(_, data)| data.as_ref()) {
            data.as_ref().map_err(Error::clone)?;
        }
        self.reading.check_size(image.len.saturating_add(gathered.side_bytes))?;
        let data = image.data.clone().expect("the image of a wanted sample is kept")?;
        Ok(data.into_content())
    }

    fn record(&self, key: String, gathered: &Gathered) -> Result<Record> {
        let find = |name: &str| match gathered.sides.iter().find(|side| side.0 == name) {
            Some((_, Some(Ok(Data::Read(blob))))) => blob.bytes().map(|bytes| Some(Datum::Bytes(bytes))),
            _ => Ok(None),
        };
        let Reading { layout, storage, .. } = self.reading;
        let _turn = storage.turn_to_parse(gathered.side_bytes);
        let mut record = layout.record(key, self.image(gathered), storage, find)?;
        if let Some((_, image)) = &gathered.image
            && let (FileVerdict::Unsupported(_), Some(Ok(Data::Read(blob)))) = (image.verdict, &image.data)
        {
            let (path, bytes) = (image.path(), blob.bytes()?);
            let head = || Some(bytes[..bytes.len().min(HEAD_BYTES)].to_vec());
            if let FileVerdict::Unsupported(format) = FileFilter::default().judge(path.as_ref(), head) {
                let failure = error!(Sample, "its image {path} is {format}, a format that cannot be read");
                record.failure = Some(failure.with_help("convert it to JPEG or PNG"));
            }
        }
        Ok(record)
    }
}

impl Parser for WebDataset<'_> {
    fn next(&mut self, input: &mut Input, is_wanted: bool, _number: u64) -> Result<Option<Sample>> {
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
        let has = |name: &str| gathered.sides.iter().any(|side| side.0 == name);
        let parts = self.reading.layout.parts(gathered.image.is_some(), has);
        let record = if is_wanted { self.record(key, &gathered)? } else { Sample::unread(key) };
        let has_other_parts = gathered.has_earlier_image || self.is_split && !gathered.sides.is_empty();
        self.is_split &= self.members.front().is_some_and(|next| next.prefix == prefix);
        let is_regrouped = has_other_parts || self.is_split || has_no_extension;
        Ok(Some(Sample { record, parts, sum: gathered.sum, is_regrouped }))
    }

    fn resume(&mut self, mark: &Mark) {
        self.is_split = mark.is_split;
    }

    fn mark(&self, _input: &Input) -> Option<Mark> {
        let next = self.members.front()?;
        Some(Mark { offset: next.start, is_split: self.is_split, ..Mark::default() })
    }

    fn broken_key(&mut self) -> Option<String> {
        self.key.take()
    }
}
