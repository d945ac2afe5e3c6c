//! `feedmill ops --pictures`: a picture of what each operator does.

use std::path::Path;

use crate::{DeviceChoice, Op, Operand, OperandMut, OperatorInfo, Param, Scalars, Source, Spec};
use serde_json::json;

use super::{CommandError, CommandResult, drive, scene, sheet};

/// The height and width of the pictures.
const SIZE: [u32; 2] = [150, 200];

const QUALITY: u8 = 90;

/// With this seed, every policy draws an operation whose effect is visible.
const SEED: u64 = 2;

/// Operators that mix rows need several images.
const IMAGES: u32 = 4;

/// The Rust operator that the example of `custom` calls.
fn negative(inputs: &[Operand], results: &mut [OperandMut], _: &Scalars) -> crate::Result<()> {
    results[0].image()?.zip_mut_with(&inputs[0].image()?, |result, level| *result = 255 - level);
    Ok(())
}

/// Paints the images into `folder`, each with a box and a mask around its house.
fn image_source(folder: &Path) -> CommandResult<Source> {
    let bounds = scene::HOUSE.map(|share| share * SIZE[1] as f32);
    let [left, top, width, height] = bounds;
    let outline = [[left, top, left + width, top, left + width, top + height, left, top + height]];
    let images: Vec<_> =
        (0..IMAGES).map(|id| json!({ "id": id, "file_name": format!("{id}.jpg") })).collect();
    let boxes: Vec<_> =
        (0..IMAGES).map(|id| json!({ "id": id, "image_id": id, "category_id": 1, "bbox": bounds, "segmentation": outline })).collect();
    let path = folder.join("boxes.json");
    let annotations = json!({ "images": images, "annotations": boxes });
    std::fs::write(&path, annotations.to_string())
        .map_err(|cause| CommandError::cannot_write(&path, cause))?;
    for id in 0..IMAGES {
        scene::write_jpeg(&scene::paint(id, SIZE, 0.0), 100, &folder.join(format!("{id}.jpg")))?;
    }
    Ok(Source::coco(folder, path))
}

/// Paints a clip whose frames are easy to tell apart.
fn clip_source(folder: &Path) -> CommandResult<Source> {
    std::fs::create_dir(folder).map_err(|cause| CommandError::cannot_write(folder, cause))?;
    for id in 0..IMAGES {
        let frame = scene::paint(id, SIZE.map(|side| side / 3), 0.0);
        scene::write_jpeg(&frame, 100, &folder.join(format!("{id}.jpg")))?;
    }
    Ok(Source::frames(folder, IMAGES as usize))
}

/// Writes the original picture, and one for each operator's example, into the folder `out`.
pub fn write(operators: &[OperatorInfo], out: &Path) -> CommandResult {
    let folder =
        tempfile::tempdir().map_err(|cause| CommandError::cannot_write(&std::env::temp_dir(), cause))?;
    let images = image_source(folder.path())?;
    let clip = clip_source(&folder.path().join("clip"))?;
    scene::write_jpeg(&scene::paint(0, SIZE, 0.0), QUALITY, &out.join("original.jpg"))?;
    for OperatorInfo { name, example, group, .. } in operators {
        let source = if *group == "Clips" { &clip } else { &images };
        let mut spec = Spec::new(source.clone(), 1).operator("negative", negative).device(DeviceChoice::Auto);
        if *name == "blend" {
            spec = spec.op(Op::horizontal_flip(1.0).id("mirrored"));
        }
        let index = usize::from(*name == "blend");
        let spec = spec
            .op(Op::new(name))
            .set(&format!("ops.{index}"), Param::parse(&format!("{{ {example} }}")))
            .set(&format!("ops.{index}.op"), *name);
        let spec = spec.batch_size(if *group == "Several images" { IMAGES as usize } else { 1 }).seed(SEED);
        drive::with_pipeline(
            spec.set("outputs.image.boxes", ["Geometry", "Several images"].contains(group)),
            |pipeline| {
                let batch = drive::next(pipeline)?
                    .ok_or_else(|| CommandError::runtime("the pipeline gave no batch"))?;
                let picture = &sheet::pictures(&batch, 1)?[0][0];
                scene::write_jpeg(picture, QUALITY, &out.join(format!("{name}.jpg")))
            },
        )?;
    }
    Ok(())
}
