//! A sample as Python gives it.

use std::time::Duration;

use feedmill::{Param, Sample};
use pyo3::prelude::*;

use crate::errors::from_json;
use crate::item::{PackedImage, frame_layout};

/// The attributes of `feedmill._sample.PackedSample`.
#[derive(FromPyObject)]
pub struct PackedSample {
    image: PackedImage,
    key: Option<String>,
    label: i64,
    value: Py<PyAny>,
    fields: Vec<(String, Vec<u8>)>,
    crop: Option<[f32; 4]>,
    /// Each key with its value as JSON.
    parameters: Vec<(String, String)>,
    timeout: Option<Duration>,
}

impl PackedSample {
    pub fn unpack(self) -> PyResult<Sample> {
        let (bytes, shape) = self.image;
        let mut sample = match shape.map(frame_layout) {
            Some((size, format)) => Sample::frame(bytes, size, format),
            None => Sample::encoded(bytes),
        };
        sample = sample.label(self.label).value(self.value);
        sample = self.key.into_iter().fold(sample, Sample::key);
        sample = self.crop.into_iter().fold(sample, Sample::crop);
        sample = self.timeout.into_iter().fold(sample, Sample::timeout);
        for (name, bytes) in self.fields {
            sample = sample.field(&name, bytes);
        }
        for (key, value) in self.parameters {
            sample = sample.set(&key, from_json::<Param>(&format!("`{key}`"), &value)?);
        }
        Ok(sample)
    }
}
