//! What any layer may need: errors, geometry, formats of tensors, random draws, running means, and text and files.

pub mod contents;
pub mod distortion;
pub mod element;
pub mod error;
pub mod files;
pub mod format;
pub mod geometry;
pub mod matrix;
pub mod mean;
pub mod pixel;
pub mod random;
pub mod redact;
pub mod simd;
pub mod source_map;
pub mod text;
