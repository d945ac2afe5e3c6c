//! Pascal VOC's XML files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::source::label_files::format::{FileObject, LabelFile, LabelFormat};

/// The elements within one, each with its text.
type Texts = HashMap<String, String>;

/// The element `annotation`.
#[derive(Deserialize)]
struct Annotation {
    size: Option<Texts>,
    #[serde(default)]
    object: Vec<XmlObject>,
}

/// An element `object`. Its `part` elements, such as a person's hands, are no objects.
#[derive(Deserialize)]
struct XmlObject {
    name: String,
    #[serde(default)]
    difficult: String,
    bndbox: Texts,
    polygon: Option<Texts>,
}

fn parse(text: &str) -> Result<Annotation> {
    let help = "it needs an `annotation`, and in each `object` a `name` and a `bndbox`";
    let annotation = quick_xml::de::from_str(text)
        .map_err(|cause| error!(Sample, "it is not Pascal VOC's XML: {cause}").with_help(help))?;
    if !text.contains("<annotation") {
        return Err(error!(Sample, "it is not Pascal VOC's XML").with_help(help));
    }
    Ok(annotation)
}

/// The classes that a file names. None for one that cannot be parsed.
pub fn class_names(text: &str) -> Vec<String> {
    parse(text)
        .into_iter()
        .flat_map(|annotation| annotation.object)
        .map(|object| object.name.trim().into())
        .collect()
}

/// The number in the element `name`.
fn number(texts: &Texts, name: &str) -> Result<f64> {
    let text = texts.get(name).map_or("", |text| text.trim());
    let number = text.replace(',', ".").parse::<f64>().ok().filter(|number| number.abs() < 1e15);
    number.ok_or_else(|| {
        error!(Sample, "`{name}` is {:?}, and not a number", text.chars().take(40).collect::<String>())
            .with_help("give it in pixels")
    })
}

/// Where a set's files are, and which of their objects count.
pub struct VocFormat {
    pub images: PathBuf,
    pub annotations: PathBuf,
    pub labels: HashMap<String, i64>,
    pub keeps_difficult: bool,
}

impl VocFormat {
    fn object(&self, XmlObject { name, bndbox, polygon, .. }: &XmlObject) -> Result<FileObject> {
        let class = *self
            .labels
            .get(name.trim())
            .ok_or_else(|| error!(Sample, "`{name}` is not in `source.classes`").with_help("add it there"))?;
        let [left, top, right, bottom] = ["xmin", "ymin", "xmax", "ymax"].map(|side| number(bndbox, side));
        // The sides are the numbers of the box's first and last pixels, which count from 1.
        let bounds = [left? - 1.0, top? - 1.0, right?, bottom?];
        if bounds[2] < bounds[0] || bounds[3] < bounds[1] {
            return Err(
                error!(Sample, "`xmax` or `ymax` lies before `xmin` or `ymin`").with_help("exchange them")
            );
        }
        if bounds[2] < 1.0 && bounds[3] < 1.0 && bounds[2] > 0.0 {
            return Err(error!(Sample, "its box is in shares of the image").with_help("give it in pixels"));
        }
        // A corner is the centre of its pixel.
        let corners = |texts: &Texts| {
            let numbers = (1..).take_while(|corner| texts.contains_key(&format!("x{corner}")));
            numbers
                .flat_map(|corner| {
                    ["x", "y"].map(|axis| Ok(number(texts, &format!("{axis}{corner}"))? - 0.5))
                })
                .collect::<Result<_>>()
        };
        Ok(FileObject {
            class,
            bounds,
            keypoints: Vec::new(),
            polygon: polygon.as_ref().map(corners).transpose()?.unwrap_or_default(),
        })
    }
}

impl LabelFormat for VocFormat {
    const HAS_SHARES: bool = false;

    fn paths(&self, image: &Path) -> Vec<PathBuf> {
        let path = self.annotations.join(image.strip_prefix(&self.images).unwrap_or(image));
        ["xml", "XML"].map(|extension| path.with_extension(extension)).into()
    }

    fn parse(&self, text: &str) -> Result<LabelFile> {
        let annotation = parse(text)?;
        // Tools that do not know the size write 0, or nothing.
        let side = |name: &str| {
            Some(number(annotation.size.as_ref()?, name).ok()? as usize).filter(|&side| side > 0)
        };
        let is_kept = |object: &XmlObject| {
            self.keeps_difficult || !["1", "true"].contains(&&*object.difficult.trim().to_lowercase())
        };
        let objects = (1..).zip(&annotation.object).filter(|(_, object)| is_kept(object));
        let objects = objects.map(|(number, object)| {
            self.object(object).map_err(|cause| cause.context(format_args!("object {number}")))
        });
        Ok(LabelFile {
            size: side("height").zip(side("width")).map(|(height, width)| Size::new(height, width)),
            objects: objects.collect::<Result<_>>()?,
        })
    }
}
