//! The members of a tar that belong to samples, with their names taken apart.

use std::collections::VecDeque;
use std::path::Path;

use bytes::Bytes;
use parking_lot::Mutex;

use super::Reading;
use super::input::Input;
use super::storage::Blob;
use super::tar;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::RecordContent;
use crate::source::media::{FileCounts, FileFilter, FileVerdict, HEAD_BYTES};

/// Longer ones are shortened, which bounds the memory that names take. No file system has such names.
const LONGEST_PREFIX: usize = 4096;
const LONGEST_SUFFIX: usize = 1024;

pub struct Member {
    /// Where its first header begins.
    pub start: u64,
    pub len: u64,
    /// A checksum of its path and its header.
    pub sum: u32,
    is_regular: bool,
    /// Its path up to the first dot of the file's name, and what follows that dot.
    pub prefix: String,
    suffix: String,
    /// The suffix in lower case. It is empty for an image whose name has no dot.
    pub extension: String,
    /// Whether it is an image: by its name, or by its `head` where that has no extension.
    pub verdict: FileVerdict,
    /// The bytes of its data that were read to tell that.
    head: Bytes,
    /// Its data, if that was kept. An error fails the sample that needs it.
    pub data: Option<Result<Data>>,
}

#[derive(Clone)]
pub enum Data {
    Read(Blob),
    /// An image that stays in its shard until its turn.
    Lent(super::FileRange),
}

impl Data {
    pub fn into_content(self) -> RecordContent {
        match self {
            Self::Read(blob) => blob.into_content(),
            Self::Lent(part) => RecordContent::Part(part),
        }
    }
}

/// What is to become of a member's data.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Nothing,
    Image,
    /// It is looked at, as a label, a tensor or a field is.
    Bytes,
}

impl Member {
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

/// Members in order. The next one can be looked at before its data is kept or passed over.
pub struct Members<'a> {
    reading: &'a Reading,
    /// Counts the members that are passed over.
    census: Option<&'a Mutex<FileCounts>>,
    /// Those whose data has been dealt with before their turn.
    pub queue: VecDeque<Member>,
    /// The one after those, whose data comes next in the file.
    ahead: Option<Member>,
    /// Damage that was met before its turn: in the data of `ahead`, or in place of it.
    damage: Option<Error>,
    has_ended: bool,
}

impl<'a> Members<'a> {
    pub fn new(reading: &'a Reading, census: Option<&'a Mutex<FileCounts>>) -> Self {
        Self { reading, census, queue: VecDeque::new(), ahead: None, damage: None, has_ended: false }
    }

    /// The next member, if its header has been read.
    pub fn front(&self) -> Option<&Member> {
        self.queue.front().or(self.ahead.as_ref())
    }

    pub fn peek(&mut self, input: &mut Input) -> Result<Option<&Member>> {
        if self.front().is_none() {
            self.damage.clone().map_or(Ok(()), Err)?;
            self.ahead = self.read_header(input)?;
        }
        Ok(self.front())
    }

    /// Takes the member that `peek` gave.
    pub fn pop(&mut self, input: &mut Input, wanted: Use) -> Result<Member> {
        if let Some(member) = self.queue.pop_front() {
            return Ok(member);
        }
        self.damage.clone().map_or(Ok(()), Err)?;
        let mut member = self.ahead.take().expect("it has been looked at");
        member.data = self.read_data(input, &member, wanted)?;
        Ok(member)
    }

    /// The member after the queue. Damage ends the members here, and is reported in its turn.
    pub fn peek_beyond_queue(&mut self, input: &mut Input) -> Result<Option<&Member>> {
        if self.ahead.is_none() && self.damage.is_none() {
            let header = self.read_header(input);
            self.ahead = self.defer_damage(header)?.flatten();
        }
        Ok(self.ahead.as_ref().filter(|_| self.damage.is_none()))
    }

    /// Adds the member that `peek_beyond_queue` gave to the queue.
    pub fn enqueue(&mut self, input: &mut Input, wanted: Use) -> Result<()> {
        let member = self.ahead.take().expect("it has been looked at");
        let data = self.read_data(input, &member, wanted);
        match self.defer_damage(data)? {
            Some(data) => self.queue.push_back(Member { data, ..member }),
            None => self.ahead = Some(member),
        }
        Ok(())
    }

    pub fn has_met_damage(&self) -> bool {
        self.damage.is_some()
    }

    pub fn count_unused(&self, path: impl FnOnce() -> String) {
        if let Some(census) = self.census {
            census.lock().add(Path::new(&path()), FileVerdict::Other);
        }
    }

    fn defer_damage<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(damage) if damage.kind() == ErrorKind::Sample => {
                self.damage = Some(damage);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Passes over what belongs to no sample.
    fn read_header(&mut self, input: &mut Input) -> Result<Option<Member>> {
        while !self.has_ended {
            let Some(tar::Member { start, path, len, kind, sum }) = tar::next(input)? else {
                self.has_ended = true;
                break;
            };
            let path = path.trim_start_matches("./");
            let is_regular = kind.is_file() || kind.is_contiguous();
            let mut head = Bytes::new();
            if !kind.is_dir() && !is_hidden(path) {
                let name = path.rsplit('/').next().unwrap_or(path);
                let suffix = name.split_once('.').map(|(_, suffix)| suffix);
                let filter = FileFilter::default();
                let verdict = match suffix {
                    Some(_) => filter.by_name(Path::new(name)).unwrap_or(FileVerdict::Other),
                    None if is_regular && self.reading.layout.image.is_empty() => {
                        head = input.bytes(len.min(HEAD_BYTES as u64))?;
                        filter.by_content(&head)
                    }
                    None => FileVerdict::Other,
                };
                if suffix.is_some() || verdict != FileVerdict::Other {
                    let prefix = &path[..path.len() - suffix.map_or(0, |suffix| suffix.len() + 1)];
                    let prefix = shortened(prefix, LONGEST_PREFIX);
                    let suffix = shortened(suffix.unwrap_or_default(), LONGEST_SUFFIX);
                    let (extension, data) = (suffix.to_lowercase(), None);
                    let member = Member {
                        start,
                        len,
                        sum,
                        is_regular,
                        prefix,
                        suffix,
                        extension,
                        verdict,
                        head,
                        data,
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

    fn read_data(&self, input: &mut Input, member: &Member, wanted: Use) -> Result<Option<Result<Data>>> {
        let Member { len, ref head, .. } = *member;
        let storage = &self.reading.storage;
        let data = match (wanted, self.check(member), input.part(head, len)) {
            (Use::Nothing, ..) => None,
            (_, Err(refusal), _) => Some(Err(refusal)),
            (Use::Image, _, Some(part)) => Some(Ok(Data::Lent(part))),
            (Use::Image, ..) => Some(Ok(Data::Read(input.blob(storage.writer(len)?, head, len)?))),
            (Use::Bytes, ..) => Some(Ok(Data::Read(input.blob(storage.side_writer(len)?, head, len)?))),
        };
        if !matches!(data, Some(Ok(Data::Read(_)))) {
            input.skip(len - head.len() as u64)?;
        }
        tar::align(input)?;
        Ok(data)
    }

    fn check(&self, member: &Member) -> Result<()> {
        if !member.is_regular {
            return Err(error!(Sample, "its member {} is a link or another special file", member.path())
                .with_help("make the tar with --dereference and --hard-dereference, and without --sparse"));
        }
        self.reading.check_size(member.len)
    }
}

/// Such as `._7.jpg`, `.git/7.jpg` and `__meta__/7.jpg`.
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
        |from: usize| (from..text.len()).find(|&at| text.is_char_boundary(at)).unwrap_or(text.len());
    let (start, end) = (&text[..boundary(100)], &text[boundary(text.len() - 100)..]);
    format!("{start}~{:08x}~{end}", crc32c::crc32c(text.as_bytes()))
}
