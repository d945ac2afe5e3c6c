//! Ultralytics' `data.yaml`, which names a set's parts and classes.

use std::path::{Path, PathBuf};

use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

use super::lines::YoloFormat;
use crate::base::error::{Error, Result, error};
use crate::data::annotations::is_mirroring;
use crate::source::label_files::format::read_set_file;

/// Classes are numbered below this.
const MAX_CLASSES: i64 = 1 << 20;
/// A few aliases can stand for more values than any memory holds, so a file may have no more than this.
const MAX_ALIASES: usize = 8;

/// A parsed YAML file.
pub struct SetDescription {
    path: PathBuf,
    root: Yaml,
}

/// A name or a path, which YAML may have taken for a number or a flag.
fn text(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn numbers(list: &Yaml) -> Option<Vec<usize>> {
    list.as_vec()?.iter().map(|item| item.as_i64()?.try_into().ok()).collect()
}

impl SetDescription {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_set_file(path)?;
        let refuse = |cause: &dyn std::fmt::Display| {
            error!(Source, "{} is not a YOLO set's YAML file: {cause}", path.display())
                .with_help("it has keys such as `train` and `names`")
        };
        let mut parser = Parser::new_from_str(&text);
        let events = std::iter::from_fn(|| {
            parser.next_token().ok().map(|(event, _)| event).filter(|event| *event != Event::StreamEnd)
        });
        if events.filter(|event| matches!(event, Event::Alias(_))).count() > MAX_ALIASES {
            return Err(refuse(&format_args!("it has more than {MAX_ALIASES} aliases")));
        }
        match YamlLoader::load_from_str(&text).map_err(|cause| refuse(&cause))?.into_iter().next() {
            Some(root @ Yaml::Hash(_)) => Ok(Self { path: path.into(), root }),
            _ => Err(refuse(&"it has no keys")),
        }
    }

    /// The value of a key, in any letter case. `None` also for an empty one.
    fn get(&self, key: &str) -> Option<&Yaml> {
        let mut entries = self.root.as_hash()?.iter();
        let is_key = |name: &Yaml| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(key));
        entries.find(|(name, value)| is_key(name) && !value.is_null()).map(|(_, value)| value)
    }

    fn expected(&self, key: &str, what: impl std::fmt::Display) -> Error {
        error!(Source, "`{key}` in {} must be {what}", self.path.display()).with_help("correct the file")
    }

    /// The names of the classes. Empty where the file has none.
    pub fn classes(&self) -> Result<Vec<String>> {
        let names = match self.get("names") {
            None => Some(Vec::new()),
            Some(Yaml::Array(names)) => names.iter().map(text).collect(),
            Some(Yaml::Hash(by_number)) => {
                by_number.iter().try_fold(Vec::new(), |mut names, (number, name)| {
                    let number =
                        text(number)?.parse().ok().filter(|number| (0..MAX_CLASSES).contains(number))?
                            as usize;
                    names.resize(names.len().max(number + 1), String::new());
                    names[number] = text(name)?;
                    Some(names)
                })
            }
            Some(_) => None,
        };
        names.ok_or_else(|| self.expected("names", "a list of names, or lines such as `0: person`"))
    }

    /// The format of the set's lines, where `names` classes have a name.
    pub fn format(&self, names: usize) -> Result<YoloFormat> {
        let classes = match self.get("nc").map(|count| text(count)?.trim().parse::<i64>().ok()) {
            None => Some(names).filter(|&count| count > 0),
            Some(Some(count @ 1..MAX_CLASSES)) if names == 0 || names == count as usize => {
                Some(count as usize)
            }
            Some(_) => {
                return Err(
                    self.expected("nc", format_args!("the number of classes, of which {names} have a name"))
                );
            }
        };
        let Some(shape) = self.get("kpt_shape") else {
            return Ok(YoloFormat { classes, ..YoloFormat::default() });
        };
        let Some(&[count @ 1..=65536, keypoint_len @ (2 | 3)]) = numbers(shape).as_deref() else {
            return Err(
                self.expected("kpt_shape", "the number of keypoints and then 2 or 3, such as [17, 3]")
            );
        };
        let partners = self.get("flip_idx").map_or_else(|| Some((0..count).collect()), numbers);
        let mirrored = partners.filter(|partners| is_mirroring(partners, count));
        let mirrored = mirrored.ok_or_else(|| {
            self.expected(
                "flip_idx",
                format_args!("each of the {count} keypoints' partner in a mirror image"),
            )
        })?;
        Ok(YoloFormat { classes, mirrored, keypoint_len })
    }

    /// The set's root, and the folders or lists of the subset that has one of `names`.
    pub fn subset(&self, names: &[&str]) -> Result<(PathBuf, Vec<PathBuf>)> {
        let Some((name, value)) = names.iter().find_map(|name| Some((name, self.get(name)?))) else {
            let known =
                Vec::from_iter(["train", "val", "test"].into_iter().filter(|name| self.get(name).is_some()));
            return Err(error!(Spec, "{} has no subset `{}`", self.path.display(), names[0])
                .with_help(format_args!("set `source.subset` to one of {known:?}")));
        };
        let entries: Option<Vec<String>> =
            value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect();
        let entries = entries
            .filter(|entries| !entries.is_empty())
            .ok_or_else(|| self.expected(name, "a folder or a list file, or a list of those"))?;
        let entries = Vec::from_iter(entries.iter().map(|entry| entry.replace('\\', "/")));
        // `path` starts from a folder that is set in Ultralytics itself, and is often that of another machine.
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let stated = self.get("path").and_then(text).unwrap_or_default().replace('\\', "/");
        let roots = [
            folder.join(&stated),
            folder.into(),
            folder.with_file_name(&stated),
            folder.join("datasets").join(&stated),
        ];
        let locate = |root: &PathBuf| {
            // Roboflow writes `../train/images` for a folder beside the file, and notebooks their own whole path.
            let find = |entry: &String| {
                let parts = Vec::from_iter(entry.split('/'));
                let end = parts[parts.len().saturating_sub(2)..].join("/");
                let ways = [entry, entry.trim_start_matches("../")]
                    .into_iter()
                    .chain(entry.starts_with('/').then_some(&*end));
                ways.map(|way| root.join(way)).find(|path| path.exists())
            };
            Some((root.clone(), entries.iter().map(find).collect::<Option<_>>()?))
        };
        roots.iter().find_map(locate).ok_or_else(|| {
            let absent = entries
                .iter()
                .map(|entry| roots[0].join(entry))
                .find(|path| !path.exists())
                .unwrap_or_default();
            error!(
                Source,
                "{} names {} for `{name}`, which is not there",
                self.path.display(),
                absent.display()
            )
            .with_help(format_args!("correct `path` or `{name}` in that file; they start from its folder"))
        })
    }
}
