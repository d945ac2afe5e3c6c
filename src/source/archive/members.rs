//! The members of a tar that belong to samples, with their names taken apart.

use std::collections::VecDeque;
use std::path::Path;

use bytes::Bytes;
use parking_lot::Mutex;

use super::ReadContext;
use super::input::ShardInput;
use super::storage::Blob;
use super::tar;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::RecordContent;
use crate::source::media::{FileCounts, FileVerdict, HEAD_BYTES};

/// Longer prefixes and suffixes are shortened, which bounds the memory that names take. No file system has such
/// names.
const LONGEST_PREFIX: usize = 4096;
const LONGEST_SUFFIX: usize = 1024;

/// A file in a tar that belongs to a sample.
pub struct TarMember {
    /// Where its first header begins.
    pub start: u64,
    pub len: u64,
    /// A checksum of its path and its header.
    pub checksum: u32,
    is_regular: bool,
    /// Its path up to the first dot of the file's name, and what follows that dot.
    pub prefix: String,
    suffix: String,
    /// The suffix in lower case. It is empty for an image whose name has no dot.
    pub extension: String,
    /// Whether it is an image: by its name, or by its `head` where that has no extension.
    pub verdict: FileVerdict,
    /// The first bytes of its data, if they were read for the `verdict`.
    head: Bytes,
    /// Its data, if that was kept. An error fails the sample that needs it.
    pub data: Option<Result<MemberData>>,
}

/// A member's data.
#[derive(Clone)]
pub enum MemberData {
    Loaded(Blob),
    /// An image that stays in its shard until its batch is loaded.
    InShard(super::FileRange),
}

impl MemberData {
    pub fn into_content(self) -> RecordContent {
        match self {
            Self::Loaded(blob) => blob.into_content(),
            Self::InShard(range) => RecordContent::FileRange(range),
        }
    }
}

/// What is to become of a member's data.
#[derive(Clone, Copy, PartialEq)]
pub enum DataUse {
    Skip,
    Image,
    /// A label, a tensor or a field, whose bytes are needed at once.
    SideData,
}

impl TarMember {
    pub fn has_plain_extension(&self) -> bool {
        !self.extension.contains('.')
    }

    /// What follows the last dot, in lower case.
    pub fn last_extension(&self) -> &str {
        self.extension.rsplit('.').next().unwrap_or_default()
    }

    /// What lies between the first dot and the last, if those are two.
    pub fn infix(&self) -> Option<&str> {
        self.suffix.rsplit_once('.').map(|(infix, _)| infix)
    }

    pub fn path(&self) -> String {
        let dot = if self.suffix.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.prefix, self.suffix)
    }
}

/// Reads a tar's members in order. The next one can be peeked at before its data is kept or skipped.
pub struct MemberReader<'a> {
    context: &'a ReadContext,
    /// Counts the members that no sample uses.
    unused_members: Option<&'a Mutex<FileCounts>>,
    /// Members that were read ahead, with their data already kept or skipped.
    pub queue: VecDeque<TarMember>,
    /// The member after the queue, whose data comes next in the file.
    ahead: Option<TarMember>,
    /// Damage that was met while reading ahead: in the data of `ahead`, or in place of it.
    damage: Option<Error>,
    has_ended: bool,
}

impl<'a> MemberReader<'a> {
    pub fn new(context: &'a ReadContext, unused_members: Option<&'a Mutex<FileCounts>>) -> Self {
        Self { context, unused_members, queue: VecDeque::new(), ahead: None, damage: None, has_ended: false }
    }

    /// The next member, if its header has been read.
    pub fn front(&self) -> Option<&TarMember> {
        self.queue.front().or(self.ahead.as_ref())
    }

    /// The next member, whose header is read if need be.
    pub fn peek(&mut self, input: &mut ShardInput) -> Result<Option<&TarMember>> {
        if self.front().is_none() {
            self.check_damage()?;
            self.ahead = self.read_header(input)?;
        }
        Ok(self.front())
    }

    /// Takes the member that `peek` gave.
    pub fn pop(&mut self, input: &mut ShardInput, usage: DataUse) -> Result<TarMember> {
        if let Some(member) = self.queue.pop_front() {
            return Ok(member);
        }
        self.check_damage()?;
        let mut member = self.ahead.take().expect("it has been looked at");
        member.data = self.read_data(input, &member, usage)?;
        Ok(member)
    }

    /// The member after the queue. Damage ends the members here, and is reported once the queue is empty.
    pub fn peek_beyond_queue(&mut self, input: &mut ShardInput) -> Result<Option<&TarMember>> {
        if self.ahead.is_none() && self.damage.is_none() {
            let header = self.read_header(input);
            self.ahead = self.defer_damage(header)?.flatten();
        }
        Ok(self.ahead.as_ref().filter(|_| self.damage.is_none()))
    }

    /// Adds the member that `peek_beyond_queue` gave to the queue.
    pub fn enqueue(&mut self, input: &mut ShardInput, usage: DataUse) -> Result<()> {
        let member = self.ahead.take().expect("it has been looked at");
        let data = self.read_data(input, &member, usage);
        match self.defer_damage(data)? {
            Some(data) => self.queue.push_back(TarMember { data, ..member }),
            None => self.ahead = Some(member),
        }
        Ok(())
    }

    pub fn has_met_damage(&self) -> bool {
        self.damage.is_some()
    }

    pub fn count_unused(&self, path: impl FnOnce() -> String) {
        if let Some(unused_members) = self.unused_members {
            unused_members.lock().add(Path::new(&path()), FileVerdict::Other);
        }
    }

    /// Fails with the damage that was deferred, if any.
    fn check_damage(&self) -> Result<()> {
        match &self.damage {
            Some(damage) => Err(damage.clone()),
            None => Ok(()),
        }
    }

    /// Keeps damage for later, and gives `None` in its place. An outage is returned at once.
    fn defer_damage<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(damage) if damage.kind() == ErrorKind::Sample => {
                self.damage = Some(damage);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Reads the next member's header, and skips what belongs to no sample.
    fn read_header(&mut self, input: &mut ShardInput) -> Result<Option<TarMember>> {
        while !self.has_ended {
            let Some(tar::MemberHeader { start, path, len, kind, checksum }) = tar::next(input)? else {
                self.has_ended = true;
                break;
            };
            let path = path.trim_start_matches("./");
            let is_regular = kind.is_file() || kind.is_contiguous();
            let mut head = Bytes::new();
            if !kind.is_dir() && !is_hidden(path) {
                let name = path.rsplit('/').next().unwrap_or(path);
                let suffix = name.split_once('.').map(|(_, suffix)| suffix);
                let filter = self.context.layout.filter();
                let verdict = match suffix {
                    Some(_) => filter.by_name(Path::new(name)).unwrap_or(FileVerdict::Other),
                    None if is_regular && self.context.layout.image.is_empty() => {
                        head = input.bytes(len.min(HEAD_BYTES as u64))?;
                        filter.by_content(&head)
                    }
                    None => FileVerdict::Other,
                };
                if suffix.is_some() || verdict != FileVerdict::Other {
                    let prefix = &path[..path.len() - suffix.map_or(0, |suffix| suffix.len() + 1)];
                    let prefix = shortened(prefix, LONGEST_PREFIX);
                    let suffix = shortened(suffix.unwrap_or_default(), LONGEST_SUFFIX);
                    let extension = suffix.to_lowercase();
                    let member = TarMember {
                        start,
                        len,
                        checksum,
                        is_regular,
                        prefix,
                        suffix,
                        extension,
                        verdict,
                        head,
                        data: None,
                    };
                    return Ok(Some(member));
                }
                self.count_unused(|| name.into());
            }
            input.skip(len - head.len() as u64)?;
            tar::align(input)?;
        }
        Ok(None)
    }

    /// Keeps or skips a member's data. The outer error ends the file, and the inner one fails only the sample.
    fn read_data(
        &self,
        input: &mut ShardInput,
        member: &TarMember,
        usage: DataUse,
    ) -> Result<Option<Result<MemberData>>> {
        let TarMember { len, ref head, .. } = *member;
        let storage = &self.context.storage;
        let data = match (usage, self.check(member), input.file_range(head, len)) {
            (DataUse::Skip, ..) => None,
            (_, Err(refusal), _) => Some(Err(refusal)),
            (DataUse::Image, _, Some(range)) => Some(Ok(MemberData::InShard(range))),
            (DataUse::Image, ..) => {
                Some(Ok(MemberData::Loaded(input.blob(storage.writer(len)?, head, len)?)))
            }
            (DataUse::SideData, ..) => {
                Some(Ok(MemberData::Loaded(input.blob(storage.side_writer(len)?, head, len)?)))
            }
        };
        if !matches!(data, Some(Ok(MemberData::Loaded(_)))) {
            input.skip(len - head.len() as u64)?;
        }
        tar::align(input)?;
        Ok(data)
    }

    /// Refuses a member that is no regular file, or is too large.
    fn check(&self, member: &TarMember) -> Result<()> {
        if !member.is_regular {
            return Err(error!(Sample, "its member {} is a link or another special file", member.path())
                .with_help("make the tar with --dereference and --hard-dereference, and without --sparse"));
        }
        self.context.check_size(member.len)
    }
}

/// Whether a path is hidden or holds metadata, such as `._7.jpg`, `.git/7.jpg` and `__meta__/7.jpg`.
fn is_hidden(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    let is_metadata = first.len() >= 4 && first.starts_with("__") && first.ends_with("__");
    is_metadata || path.split('/').any(|part| part.starts_with('.') && part != "." && part != "..")
}

/// A text of more than `longest` bytes keeps both ends, and a checksum in place of the rest.
fn shortened(text: &str, longest: usize) -> String {
    if text.len() <= longest {
        return text.into();
    }
    let boundary =
        |from: usize| (from..text.len()).find(|&index| text.is_char_boundary(index)).unwrap_or(text.len());
    let (start, end) = (&text[..boundary(100)], &text[boundary(text.len() - 100)..]);
    format!("{start}~{:08x}~{end}", crc32c::crc32c(text.as_bytes()))
}
