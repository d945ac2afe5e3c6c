//! The masks of an output, which the CPU pool draws.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};

use super::boxes::{Objects, valid_metas};
use crate::base::error::Result;
use crate::base::format::DType;
use crate::base::geometry::Size;
use crate::codec::Needs;
use crate::exec::cpu::masks;
use crate::plan::Labels;
use crate::runtime::host::HostAllocator;
use crate::spec::{LabelConfig, Masks};
use crate::stages::session::DeviceSession;
use crate::stages::work::Work;
use crate::tensor::{Storage, Tensor};

/// `None` if the output with this `number` has no masks.
pub async fn write(
    session: &Arc<DeviceSession>,
    work: &mut Work,
    number: usize,
    objects: Option<Objects>,
) -> Result<Option<Tensor>> {
    let Some(bytes) = work.compiled.footprint.masks(number, &work.layout.shapes) else { return Ok(None) };
    let output = &session.config.outputs[number];
    let (config, size) = (output.labels, work.layout.shapes[output.views[0]].size());
    let objects = objects.filter(|_| config.masks == Some(Masks::Instances));
    let planes = objects.as_ref().map(|objects| objects.places);
    let buffer = Arc::new(work.host.take(&HostAllocator, bytes).await?);
    let pictures: Vec<_> = valid_metas(work, output)
        .iter()
        .map(|meta| meta.map_or(Vec::new(), |meta| meta.labels.clone()))
        .collect();

    let (count, shared, target) = (pictures.len(), session.clone(), buffer.clone());
    let needs = Vec::from_iter(
        pictures.iter().map(|images| Needs { scratch: masks::needs(images, size), library: 0 }),
    );
    let draw = move |picture: usize, scratch: &mut [u8]| {
        let (images, len) =
            (&pictures[picture], planes.unwrap_or(1) * size.area() * config.mask_dtype.size());
        // SAFETY: each picture has one task, and the buffer becomes a tensor only after them.
        let into = unsafe { target.get_mut::<u8>(picture * len..(picture + 1) * len) };
        shared.counters.process.measure(|| match (&objects, config.mask_dtype) {
            (Some(objects), _) => {
                instances(images, &objects.kept[picture], size, scratch, into);
                Ok(())
            }
            (None, DType::U8) => classes(images, &config, size, scratch, into, |class| class as u8),
            (None, DType::I32) => classes(images, &config, size, scratch, into, |class| class as i32),
            (None, _) => classes(images, &config, size, scratch, into, |class| i64::from(class as i32)),
        })
    };
    session
        .map_with_scratch(work.sequence, count, 1, move |picture| Some(needs[picture]), draw)
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    let shape = output
        .leading_axes(count / output.views.len())
        .into_iter()
        .chain(planes)
        .chain([size.height, size.width]);
    Ok(Some(Tensor::new(config.mask_dtype, shape.collect(), Storage::Host(buffer))))
}

fn classes<T: Pod>(
    images: &[Labels],
    config: &LabelConfig,
    size: Size,
    scratch: &mut [u8],
    into: &mut [u8],
    narrow: impl Fn(u32) -> T,
) -> Result<()> {
    cast_slice_mut(into).fill(narrow(config.fill() as u32));
    masks::classes(images, size, scratch, cast_slice_mut(into), narrow)
}

fn instances(images: &[Labels], kept: &[(usize, usize)], size: Size, scratch: &mut [u8], into: &mut [u8]) {
    into.fill(0);
    let mut planes = into.chunks_exact_mut(size.area().max(1));
    for objects in kept.chunk_by(|a, b| a.0 == b.0) {
        let labels = &images[objects[0].0];
        let own: Vec<_> = objects.iter().map(|&(_, at)| labels.objects[at].index).zip(&mut planes).collect();
        masks::objects(labels, size, scratch, own.into_iter());
    }
}
