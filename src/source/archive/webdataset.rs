//! Samples from a tar: runs of members whose names differ only after the first dot.

use std::collections::HashSet;

use super::input::Input;
use super::layout::{self, Datum};
use super::samples::{Parser, Wanted};
use super::tar::{self, Member};
use crate::error::{Result, error};
use crate::source::file::is_image;
use crate::source::{Content, Record};

#[derive(Default)]
pub struct WebDataset {
    /// The member that ended the last sample, whose data comes next.
    ahead: Option<Member>,
    has_ended: bool,
    key: Option<String>,
    extensions: HashSet<String>,
}

/// A member's key and its extension, unless it belongs to no sample.
fn split(member: &Member) -> Option<(&str, String)> {
    let path = member.path.trim_start_matches("./");
    let (first, name) = (path.split('/').next()?, path.rsplit('/').next()?);
    let is_hidden = path.split('/').any(|part| part.starts_with('.') && part != "." && part != "..");
    let is_metadata = first.len() >= 4 && first.starts_with("__") && first.ends_with("__");
    let extension = name.split_once('.').filter(|_| !is_hidden && !is_metadata && !member.kind.is_dir())?.1;
    Some((&path[..path.len() - extension.len() - 1], extension.to_lowercase()))
}

impl Parser for WebDataset {
    fn next(&mut self, input: &mut Input, wanted: Option<Wanted>, _number: u64) -> Result<Option<Record>> {
        self.key = None;
        self.extensions.clear();
        let (mut image, mut others, mut kept, mut fault) = (None, Vec::new(), 0u64, None);
        while !self.has_ended {
            let Some(member) = self.ahead.take().map_or_else(|| tar::next(input), |ahead| Ok(Some(ahead)))?
            else {
                self.has_ended = true;
                break;
            };
            let Some((key, extension)) = split(&member) else {
                input.skip(member.len).and_then(|()| tar::align(input))?;
                continue;
            };
            // A name that comes again begins another sample, so that neither is lost.
            if self.key.get_or_insert_with(|| key.into()) != key || !self.extensions.insert(extension.clone())
            {
                self.ahead = Some(member);
                break;
            }
            let (mut is_the_image, mut is_other) = (false, false);
            if let Some(Wanted { layout, max_bytes }) = wanted.filter(|_| fault.is_none()) {
                let is_named = layout.image.contains(&extension);
                is_the_image = image.is_none()
                    && (is_named || layout.image.is_empty() && is_image(member.path.as_ref()));
                is_other = layout.wants(&extension);
                if is_the_image || is_other {
                    kept = kept.saturating_add(member.len);
                    fault = check(&member, kept, max_bytes).err();
                }
            }
            if fault.is_some() || !(is_the_image || is_other) {
                input.skip(member.len)?;
            } else if is_other {
                let bytes = input.bytes(member.len)?;
                image = image.or_else(|| is_the_image.then(|| Content::Encoded(bytes.clone())));
                others.push((extension, bytes));
            } else {
                image = Some(input.content(member.len)?);
            }
            tar::align(input)?;
        }
        let Some(key) = self.key.take() else { return Ok(None) };
        let no_image = || layout::no_image(self.extensions.iter().map(String::as_str));
        let Some(Wanted { layout, .. }) = wanted else { return Ok(Some(Parser::unread(self))) };
        let find = |name: &str| {
            Ok(others.iter().find(|other| other.0 == name).map(|other| Datum::Bytes(other.1.clone())))
        };
        Ok(Some(layout.record(key, fault.map_or_else(|| image.ok_or_else(no_image), Err), find)))
    }

    fn offset(&self, input: &Input) -> Option<u64> {
        (!self.has_ended).then(|| self.ahead.as_ref().map_or(input.offset, |member| member.start))
    }

    fn broken_key(&mut self) -> Option<String> {
        self.key.take()
    }
}

fn check(member: &Member, kept: u64, max_bytes: u64) -> Result<()> {
    if !member.kind.is_file() && !member.kind.is_contiguous() {
        return Err(error!(Sample, "its member {} is a link or another special file", member.path)
            .with_help("make the tar with --dereference and --hard-dereference, and without --sparse"));
    }
    if kept > max_bytes { Err(layout::too_large(kept, max_bytes)) } else { Ok(()) }
}
