//! Outputs that are left for CUDA.

use feedmill::{DeviceChoice, Memory, Output, Spec};

use crate::support::*;

fn for_cuda(device: DeviceChoice) -> (Spec, Vec<u8>) {
    let expected = next(&mut start(plain(tiles(4), 4))).tensor("image").unwrap().as_bytes().unwrap().to_vec();
    let output = Output::new(raw()).memory(Memory::Device);
    (plain(tiles(4), 4).output("image", output).device(device).for_cuda(), expected)
}

#[test]
fn another_device_gives_them_on_the_host() {
    let is_nvidias = feedmill::devices()[0].platform.contains("NVIDIA");
    for device in DEVICES.into_iter().filter(|&device| device != OPENCL || !is_nvidias) {
        let (spec, expected) = for_cuda(device);
        let batch = next(&mut start(spec));
        let image = batch.tensor("image").unwrap();
        assert_eq!(
            (image.cuda_pointer(), image.cuda_device(), image.as_bytes()),
            (None, None, Ok(&*expected))
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs an NVIDIA GPU"]
fn cuda_reads_them_at_their_pointer() {
    let (spec, expected) = for_cuda(DeviceChoice::Cuda(0));
    let mut pipeline = start(spec);
    let image = next(&mut pipeline).tensor("image").unwrap().clone();
    wait(pipeline.shutdown()).unwrap();
    assert_eq!(image.cuda_device(), Some(0));
    assert_eq!(read_with_cuda(image.cuda_pointer().unwrap(), expected.len()), expected);
    assert_eq!(image.to_host().unwrap().as_bytes().unwrap(), expected);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs an NVIDIA GPU"]
fn a_batch_is_copied_into_the_callers_cuda_memory() {
    let nchw = feedmill::Format::new(feedmill::DType::F32);
    for device in [DeviceChoice::Cuda(0), OPENCL, DeviceChoice::Cpu] {
        // Another pipeline's tensor stands in for an engine's input.
        let input = plain(tiles(16), 16).output("image", Output::new(raw()).memory(Memory::Device));
        let input = first(input.device(DeviceChoice::Cuda(0)).for_cuda());
        let input = input.tensor("image").unwrap();
        let address = input.cuda_pointer().unwrap();
        let batch = first(for_cuda(device).0);
        for format in [raw(), nchw.clone()] {
            let expected = first(plain(tiles(4), 4).output("image", format.clone()));
            let expected = expected.tensor("image").unwrap().as_bytes().unwrap();
            // SAFETY: the tensor has that many bytes, and nothing else uses it.
            let destination =
                unsafe { feedmill::Destination::cuda(0, address, input.shape().iter().product()) };
            batch.tensor("image").unwrap().copy_into(destination.unwrap(), &format).unwrap();
            assert_eq!(read_with_cuda(address, expected.len()), expected, "from {device:?}");
        }
    }
}
