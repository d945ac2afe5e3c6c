//! Checks the parts of a zip or a mix, and the weights by which samples are drawn.

use super::source::{Place, Role, read_at};
use crate::base::error::Result;
use crate::source::{Balance, Kind, Pair, Part, SourceConfig};
use crate::tree::{Entry, suggest};

pub fn zip(entry: &Entry, place: Place) -> Result<Kind> {
    let mut parts = parts(entry, Place { role: Role::InZip, ..place })?;
    if let Some(part) = parts.iter().find(|part| part.source.images() != ["input"]) {
        return Err(entry
            .error(format_args!("the part `{}` is or holds a zip, but must give one image", part.name))
            .with_help("list all the images as parts of one zip"));
    }
    if let Some(lead) = entry.get("lead") {
        let (name, names) = (lead.text()?, Vec::from_iter(parts.iter().map(|part| part.name.as_str())));
        let at = names.iter().position(|known| *known == name).ok_or_else(|| {
            lead.error(format_args!("`lead` is `{name}`, but no part is called so"))
                .with_help(suggest(name, &names))
        })?;
        parts[..=at].rotate_right(1);
    }
    let shortest = entry.read("shortest", Entry::flag)?.unwrap_or(false);
    let pair = match entry.read("pair", Entry::keyword)? {
        Some(Pair::Name) if shortest => {
            return Err(entry
                .error("`shortest` pairs by position, but `pair` is \"name\"")
                .with_help("remove one of them"));
        }
        None if shortest => Some(Pair::Position),
        pair => pair,
    };
    Ok(Kind::Zip { parts, pair, shortest })
}

pub fn mix(entry: &Entry, place: Place) -> Result<Kind> {
    let parts = parts(entry, Place { role: Role::InMix, ..place })?;
    let same = |what: &str, names: fn(&SourceConfig) -> Vec<&str>, help: &str| {
        let describe = |part: &Part| format!("`{}` has [{}]", part.name, names(&part.source).join(", "));
        parts.iter().find(|part| names(&part.source) != names(&parts[0].source)).map_or(Ok(()), |other| {
            let (first, other) = (describe(&parts[0]), describe(other));
            Err(entry
                .error(format_args!("the parts of the mix differ in their {what}: {first}, but {other}"))
                .with_help(help))
        })
    };
    same(
        "images",
        SourceConfig::images,
        "mix zips only with zips that have the same parts, in the same order",
    )?;
    same("tensors", sorted_tensors, "give every part the same `tensors`")?;
    check_some(entry, parts.iter().map(|part| part.weight))?;
    Ok(Kind::Mix(parts))
}

fn sorted_tensors(source: &SourceConfig) -> Vec<&str> {
    let mut names: Vec<_> = source.tensor_names().collect();
    names.sort_unstable();
    names
}

fn parts(entry: &Entry, place: Place) -> Result<Vec<Part>> {
    let help = "add a table such as `[source.parts.first]`, with `kind` and `path`";
    let table = entry.require("parts", help)?;
    let attached = place.attached.map_or(&[][..], |attached| &attached.parts);
    let part = |entry: &Entry| {
        let name = entry.key();
        let mut given = attached.iter().filter(|part| part.0 == name).map(|part| &part.1);
        let attached = given.next();
        if given.next().is_some() {
            return Err(entry
                .error(format_args!("two parts are called `{name}`"))
                .with_help("rename one of them"));
        }
        if name.is_empty() || name.contains('.') || name == "input" {
            return Err(entry
                .error(format_args!("a part cannot be called `{name}`"))
                .with_help("choose a name that has no dot, and is not `input`"));
        }
        if !entry.value.is_object() {
            return Err(entry.expected("a table").with_help(help));
        }
        let source = read_at(entry, Place { attached, ..place })?;
        Ok(Part { name: name.into(), weight: entry.read("weight", weight)?.unwrap_or(1.0), source })
    };
    match table.entries()? {
        entries if entries.is_empty() => Err(table.error("`parts` is empty").with_help(help)),
        entries => entries
            .iter()
            .map(part)
            .collect::<Result<Vec<_>>>()
            .and_then(|parts| check_clips(&table, &parts).map(|()| parts)),
    }
}

fn check_clips(table: &Entry, parts: &[Part]) -> Result<()> {
    let describe = |part: &Part| match part.source.clips() {
        None => format!("`{}` has still images", part.name),
        Some(None) => format!("`{}` has single frames", part.name),
        Some(Some(frames)) => format!("`{}` has clips of {frames}", part.name),
    };
    parts.iter().find(|part| part.source.clips() != parts[0].source.clips()).map_or(Ok(()), |other| {
        Err(table
            .error(format_args!("the parts differ: {}, but {}", describe(&parts[0]), describe(other)))
            .with_help("join videos only with videos, and give them the same `sequence_length`"))
    })
}

pub fn balance(entry: &Entry) -> Result<Option<Balance>> {
    let balanced = entry.read("balanced", Entry::flag)?.unwrap_or(false);
    let Some(given) = entry.get("class_weights") else { return Ok(balanced.then_some(Balance::Equal)) };
    if balanced {
        return Err(given
            .error("`balanced` gives all classes the same share, but `class_weights` gives each its own")
            .with_help("remove one of them"));
    }
    let named = given.value.is_object();
    let items = if named { given.entries()? } else { given.items() };
    let weights: Vec<_> = items.iter().map(weight).collect::<Result<_>>()?;
    check_some(&given, weights.iter().copied())?;
    Ok(Some(match named {
        true => Balance::ByName(items.iter().map(|item| item.key().into()).zip(weights).collect()),
        false => Balance::ByLabel(weights),
    }))
}

/// The bounds keep sums and products of weights from overflowing or vanishing.
fn weight(entry: &Entry) -> Result<f64> {
    let weight = entry.value.as_f64().filter(|weight| *weight == 0.0 || (1e-30..=1e30).contains(weight));
    weight.ok_or_else(|| entry.expected("0, or a number from 1e-30 to 1e30"))
}

fn check_some(entry: &Entry, mut weights: impl Iterator<Item = f64>) -> Result<()> {
    if weights.any(|weight| weight > 0.0) {
        return Ok(());
    }
    Err(entry.error(format_args!("no weight in `{}` is above 0", entry.key())).with_help("raise one of them"))
}
