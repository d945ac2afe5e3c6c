//! Which columns hold the image, the label and the rest, and what Hugging Face's metadata says of them.

use serde_json::Value;

use super::ParquetConfig;
use super::file::ParquetFile;
use crate::base::error::{Result, error};
use crate::source::archive::listed;

/// Names of the column of images and of that of labels, the likeliest first.
const IMAGE_NAMES: [&str; 8] =
    ["image", "img", "jpg", "image_bytes", "path", "image_path", "file_name", "filename"];
const LABEL_NAMES: [&str; 6] = ["label", "labels", "class", "cls", "category", "target"];

/// The columns that a source reads, by name. They are chosen by its first file, and every file must have them.
pub struct ColumnNames {
    /// The column of image files.
    pub bytes: Option<String>,
    /// The column of paths, for the rows without bytes.
    pub path: Option<String>,
    pub label: Option<String>,
}

impl ColumnNames {
    pub fn choose(config: &ParquetConfig, file: &ParquetFile) -> Result<Self> {
        let image = config.image.clone().map_or_else(|| implied_image(file), Ok)?;
        let of_struct =
            |part: &str| Some(format!("{image}.{part}")).filter(|name| file.find_column(name).is_some());
        let (bytes, path) = match (of_struct("bytes"), of_struct("path")) {
            (None, None) if file.has_text(file.require_column(&image, "image")?) => {
                (None, Some(image.clone()))
            }
            (None, None) => (Some(image.clone()), None),
            parts => parts,
        };
        let label = config.label.clone().map_or_else(|| implied_label(config, file, &image), Ok)?;
        Ok(Self { bytes, path, label })
    }

    /// Each column that a sample is made of, with the key that names it.
    pub fn wanted<'a>(&'a self, config: &'a ParquetConfig) -> Vec<(&'a str, &'static str)> {
        let own = [(&self.bytes, "image"), (&self.path, "image"), (&self.label, "label")];
        let own = own.into_iter().filter_map(|(name, key)| Some((name.as_deref()?, key)));
        let tensors = config.side.tensors.iter().map(|(_, from)| (from.name.as_str(), "tensors"));
        own.chain(tensors).chain(config.side.bytes.iter().map(|name| (&**name, "fields"))).collect()
    }
}

fn implied_image(file: &ParquetFile) -> Result<String> {
    let names = file.column_names();
    let structs = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix(".bytes")));
    let named = IMAGE_NAMES
        .iter()
        .find(|name| structs.contains(name) || structs.is_empty() && file.find_column(name).is_some());
    named.or(structs.first().filter(|_| structs.len() == 1)).map(|name| name.to_string()).ok_or_else(|| {
        let all = if structs.is_empty() {
            listed(names.iter().map(String::as_str))
        } else {
            listed(structs.iter().copied())
        };
        error!(Spec, "cannot tell which column of {} holds the images", file.shard.display_path())
            .with_help(format_args!("set `source.image` to one of {all}"))
    })
}

/// The column with a label's name, or else the only one with named classes.
fn implied_label(config: &ParquetConfig, file: &ParquetFile, image: &str) -> Result<Option<String>> {
    let is_plain = |name: &str| {
        file.find_column(name).is_some_and(|column| file.descriptor(column).max_rep_level() == 0)
    };
    let is_free =
        |name: &str| is_plain(name) && !config.side.tensors.iter().any(|(_, from)| from.name == name);
    if let Some(name) = LABEL_NAMES.iter().find(|name| is_free(name)) {
        return Ok(Some(name.to_string()));
    }
    let features = features(file);
    let mut with_classes = file.column_names();
    with_classes.retain(|name| is_free(name) && features[name]["names"].is_array());
    // As in a list, a set with captions or tensors needs no label, and nor does one of images alone.
    let mut candidates = with_classes.clone();
    if candidates.is_empty() && config.side.names().next().is_none() {
        let is_condition =
            |name: &str| config.filter.conditions.iter().any(|condition| condition.column == name);
        let is_image = |name: &str| {
            name.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(image)) || name == image
        };
        candidates = file.column_names();
        candidates.retain(|name| !is_image(name) && !is_condition(name) && !name.starts_with("__"));
    }
    if with_classes.len() != 1 && !candidates.is_empty() {
        return Err(error!(
            Spec,
            "cannot tell which column of {} holds the labels",
            file.shard.display_path()
        )
        .with_help(format_args!(
            "set `source.label` to one of {}, or to false",
            listed(candidates.iter().map(String::as_str))
        )));
    }
    Ok(with_classes.pop())
}

/// What Hugging Face's library has noted of the columns. Null for a file from another writer.
fn features(file: &ParquetFile) -> Value {
    let entry = file
        .metadata
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten()
        .find(|entry| entry.key == "huggingface");
    let noted = entry.and_then(|entry| serde_json::from_str::<Value>(entry.value.as_deref()?).ok());
    noted.and_then(|mut noted| noted.pointer_mut("/info/features").map(Value::take)).unwrap_or_default()
}

/// The names that the files' metadata give to the classes of a column, or of the items of its lists.
pub fn noted_classes(files: &[std::sync::Arc<ParquetFile>], column: &str) -> Result<Option<Vec<String>>> {
    fn item(feature: &Value) -> &Value {
        feature.get("feature").or(feature.get(0)).unwrap_or(feature)
    }
    let of_file = |file: &ParquetFile| {
        let features = features(file);
        let name = file.find_column(column).map(|index| file.column_names().swap_remove(index))?;
        let feature = name
            .split('.')
            .fold(&features, |feature, part| feature.get(part).unwrap_or(&item(feature)[part]));
        serde_json::from_value::<Vec<String>>(item(feature)["names"].clone()).ok()
    };
    let first = of_file(&files[0]);
    match files.iter().find(|file| of_file(file) != first) {
        Some(other) => {
            let (first, other) = (files[0].shard.display_path(), other.shard.display_path());
            Err(error!(Source, "{first} and {other} have different classes in the column `{column}`")
                .with_help("they belong to different sets: leave one out of `source.path`"))
        }
        None => Ok(first),
    }
}
