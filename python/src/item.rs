//! An item of a Python dataset, as `feedmill._reader` packs it.

use feedmill::{BoxFormat, Error, ErrorKind, IndexedSample, PixelFormat, Result, SampleObject};
use image::ExtendedColorType::{L8, Rgb8};
use image::codecs::bmp::BmpEncoder;
use pyo3::prelude::*;

/// A file's bytes, or pixels with their height, width and channels.
pub type PackedImage = (Vec<u8>, Option<[u32; 3]>);

/// The values of one or more masks, with their height and width.
type PackedMasks = (Vec<u8>, [usize; 2]);

/// The format of the boxes; the bytes of the boxes, their labels and their keypoints; and their masks.
type PackedObjects = (String, Vec<u8>, Vec<u8>, Vec<u8>, Option<PackedMasks>);

/// The image, the label, the other values with their keys and types, the objects, and the mask of classes.
#[derive(FromPyObject)]
pub struct PackedItem(
    PackedImage,
    pub i64,
    Vec<(String, String, Vec<u8>)>,
    Option<PackedObjects>,
    Option<PackedMasks>,
);

/// The size and the format of a [`PackedImage`]'s pixels.
pub fn frame_layout([height, width, channels]: [u32; 3]) -> ([usize; 2], PixelFormat) {
    ([height as usize, width as usize], if channels == 1 { PixelFormat::Gray } else { PixelFormat::Rgb })
}

fn integers(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes)
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes)
}

impl PackedItem {
    /// The image as a file's bytes. A dead letter holds a file, so pixels become a BMP.
    pub fn into_file(self) -> Result<Vec<u8>> {
        let (bytes, shape) = self.0;
        let Some([height, width, channels]) = shape else { return Ok(bytes) };
        let mut file = Vec::with_capacity(bytes.len() + 2048);
        BmpEncoder::new(&mut file)
            .encode(&bytes, width, height, if channels == 1 { L8 } else { Rgb8 })
            .map_err(|cause| Error::new(ErrorKind::Sample, cause))?;
        Ok(file)
    }

    pub fn unpack(self) -> Result<IndexedSample<'static>> {
        let Self((bytes, shape), label, values, objects, class_mask) = self;
        let mut sample = match shape.map(frame_layout) {
            Some((size, format)) => IndexedSample::frame(bytes, size, format, label),
            None => IndexedSample::encoded(bytes, label),
        };
        for (key, kind, bytes) in values {
            sample = match &*kind {
                "i64" => sample.integers(&key, integers(&bytes)),
                "f64" => sample.floats(&key, floats(&bytes)),
                _ => sample.field(&key, bytes),
            };
        }
        if let Some((classes, size)) = class_mask {
            sample = sample.class_mask(
                classes.as_chunks().0.iter().map(|&class| u16::from_ne_bytes(class).into()),
                size,
            );
        }
        Ok(objects.map(unpack_objects).transpose()?.into_iter().flatten().fold(sample, IndexedSample::object))
    }
}

/// Python has checked that all parts have the same number of objects.
fn unpack_objects((format, boxes, labels, keypoints, masks): PackedObjects) -> Result<Vec<SampleObject>> {
    let format = match &*format {
        "xyxy" => BoxFormat::Xyxy,
        "xywh" => BoxFormat::Xywh,
        "cxcywh" => BoxFormat::Cxcywh,
        "cxcywh_normalized" => BoxFormat::CxcywhNormalized,
        other => {
            return Err(Error::new(ErrorKind::Sample, format!("boxes cannot have the format `{other}`")));
        }
    };
    let [boxes, keypoints] = [boxes, keypoints].map(|bytes| Vec::from_iter(floats(&bytes)));
    let (boxes, keypoints) = (boxes.as_chunks().0, keypoints.as_chunks::<3>().0);
    let object = |(index, (label, &numbers)): (usize, (i64, &[f64; 4]))| {
        let own = |len: usize| index * len / boxes.len()..(index + 1) * len / boxes.len();
        let object = SampleObject::new(label, numbers, format)
            .keypoints(keypoints[own(keypoints.len())].iter().copied());
        match &masks {
            Some((pixels, size)) => {
                object.mask(pixels[own(pixels.len())].iter().map(|&pixel| pixel != 0), *size)
            }
            None => object,
        }
    };
    Ok(integers(&labels).zip(boxes).enumerate().map(object).collect())
}
