//! Opening, sharing and wrapping devices. Their release is tested in a process of its own.

use feedmill::{Device, DeviceChoice, ErrorKind, WarmProgress};

use crate::support::*;

#[test]
fn pipelines_on_one_device_share_its_context_and_keep_their_own_bytes() {
    let specs = [1, 2, 3].map(|seed| training(files(assorted(20)), seed + 1).seed(seed as u64));
    let mut pipelines = specs.clone().map(|spec| start(spec.device(OPENCL)));
    let contexts = pipelines.each_ref().map(|pipeline| pipeline.device().unwrap().raw_context());
    assert_eq!(contexts, [open_device().raw_context(); 3]);
    std::thread::scope(|scope| {
        for (pipeline, spec) in pipelines.iter_mut().zip(specs) {
            scope.spawn(|| assert_same(&drain(pipeline).0, &run(spec), "side by side"));
        }
    });
}

#[test]
fn the_cpu_path_has_no_device() {
    assert!(Device::open(DeviceChoice::Cpu).unwrap().is_none());
    let pipeline = start(plain(tiles(1), 1));
    assert!(pipeline.device().is_none() && pipeline.summary().device.is_none());
}

#[test]
fn a_missing_device_is_an_error_that_lists_the_others() {
    for choice in [DeviceChoice::OpenCl(99), DeviceChoice::Gpu(99)] {
        let error = failure(plain(tiles(1), 1).device(choice));
        assert_error(&error, ErrorKind::Device, &[&choice.to_string(), &feedmill::devices()[0].name]);
    }
}

#[test]
fn a_tensor_in_the_callers_context_is_complete_when_it_is_handed_over() {
    let context = OwnContext::create();
    let device = context.wrap();
    let mut pipeline = start(plain(tiles(40), 2).set("outputs.image.memory", "device").on_device(&device));
    for at in 0..20 {
        let batch = next(&mut pipeline);
        let (tensor, expected) = (batch.tensor("image").unwrap(), tile_pixels([2 * at, 2 * at + 1]));
        assert_eq!(tensor.device().unwrap().raw_context(), context.raw);
        // SAFETY: the tensor keeps its buffer.
        assert_same(
            &unsafe { read_buffer(&device, tensor.raw_buffer().unwrap(), expected.len()) },
            &expected,
            at,
        );
        assert_error(&tensor.as_bytes().unwrap_err(), ErrorKind::Usage, &["to_host"]);
    }
}

#[test]
fn warming_reports_each_program_once_and_leaves_it_compiled() {
    let device = OwnContext::create().wrap();
    let mut steps: Vec<WarmProgress> = Vec::new();
    device.warm(|step| steps.push(step.clone())).unwrap();
    let names = std::collections::BTreeSet::from_iter(steps.iter().map(|step| &step.program));
    assert!(names.len() == steps.len() && steps.len() > 1);
    assert!((1..).zip(&steps).all(|(done, step)| (step.done, step.total) == (done, steps.len())));

    let mut cached = Vec::new();
    plain(tiles(1), 1).on_device(&device).warm(|step| cached.push(step.cached)).unwrap();
    assert!(!cached.is_empty() && cached.len() < steps.len() && !cached.contains(&false), "{cached:?}");
}
