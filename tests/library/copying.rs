//! `copy_into` memory that the caller owns.

use feedmill::{
    Batch, Channels, DType, Element, ErrorKind, Format, Memory, OnError, Output, Tensor, bf16, f16,
};

use crate::support::*;

/// What the destinations hold beforehand. They are this many bytes longer than needed, too.
const SPARE: u8 = 16;

/// The forms that keep every level of every channel, so that any other follows from them exactly.
fn lossless() -> Vec<Form> {
    Form::all().into_iter().filter(|form| form.0 != DType::BF16 && form.2 != Channels::Gray).collect()
}

/// One tensor for each of those, on the CPU path, downloaded, and on the device.
fn batches() -> [Batch; 3] {
    [(DEVICES[0], Memory::Host), (OPENCL, Memory::Host), (OPENCL, Memory::Device)].map(|(device, memory)| {
        first(lossless().iter().enumerate().fold(plain(tiles(2), 2).device(device), |spec, (at, form)| {
            spec.output(&format!("form-{at}"), Output::new(form.format()).memory(memory))
        }))
    })
}

fn assert_converts_between_all_forms(copy: impl Fn(&Tensor, Form, usize) -> Vec<u8>) {
    let batches = batches();
    for into in Form::all() {
        let expected = [into.tiles(2).1, vec![SPARE; SPARE.into()]].concat();
        for (place, batch) in batches.iter().enumerate() {
            for (from, (_, tensor)) in lossless().into_iter().zip(batch.tensors().skip(1)) {
                assert_same(&copy(tensor, into, expected.len()), &expected, (place, from, into));
            }
        }
    }
}

fn through_slice<T: Element + bytemuck::Pod>(tensor: &Tensor, form: Form, len: usize) -> Vec<u8> {
    let mut elements = vec![T::zeroed(); len / size_of::<T>()];
    bytemuck::cast_slice_mut(&mut elements).fill(SPARE);
    tensor.copy_into(&mut elements, &form.format()).unwrap();
    bytemuck::cast_slice(&elements).to_vec()
}

#[test]
fn a_slice_gets_what_an_output_of_that_format_would_hold() {
    assert_converts_between_all_forms(|tensor, form, len| match form.0 {
        DType::U8 => through_slice::<u8>(tensor, form, len),
        DType::F16 => through_slice::<f16>(tensor, form, len),
        DType::BF16 => through_slice::<bf16>(tensor, form, len),
        _ => through_slice::<f32>(tensor, form, len),
    });
}

#[test]
fn an_opencl_buffer_gets_what_an_output_of_that_format_would_hold() {
    let device = open_device();
    assert_converts_between_all_forms(|tensor, form, len| {
        let buffer = OwnBuffer::filled(&device, len, SPARE);
        tensor.copy_into(buffer.destination(&device).unwrap(), &form.format()).unwrap();
        buffer.read()
    });
}

#[test]
fn a_tensor_on_the_device_can_be_copied_to_another_context() {
    let (device, form) = (OwnContext::create().wrap(), *Form::all().last().unwrap());
    let batch = first(plain(tiles(2), 2).device(OPENCL).set("outputs.image.memory", "device"));
    let expected = form.tiles(2).1;
    let buffer = OwnBuffer::filled(&device, expected.len(), 0);
    batch.tensor("image").unwrap().copy_into(buffer.destination(&device).unwrap(), &form.format()).unwrap();
    assert_same(&buffer.read(), &expected, form);
    assert_error(
        &buffer.destination(&open_device()).err().unwrap(),
        ErrorKind::Usage,
        &["another OpenCL context"],
    );
}

#[test]
fn an_empty_batch_copies_nothing() {
    let spec =
        plain(tiles_except(2, &[0, 1]), 2).on_error(OnError::Skip).set("outputs.image.memory", "device");
    for device in DEVICES {
        let (batch, mut into) = (first(spec.clone().device(device)), vec![7.0f32; 4]);
        batch.tensor("image").unwrap().copy_into(&mut into, &Format::default()).unwrap();
        assert_eq!((into, values::<u8>(&batch, "image")), (vec![7.0; 4], vec![]));
    }
}

#[test]
fn a_destination_that_does_not_fit_is_refused() {
    let batch = first(plain(tiles(2), 2));
    let refused = |name: &str, len: usize, format: Format, parts: &[&str]| {
        let error = batch.tensor(name).unwrap().copy_into(&mut vec![0u8; len], &format).unwrap_err();
        assert_error(&error, ErrorKind::Usage, parts);
    };
    refused("image", 209, raw(), &["209", "210"]);
    refused("image", 999, Format::default(), &["u8", "f32"]);
    refused("image", 999, raw().normalize([0.5], [0.5]), &["mean", "u8"]);
    refused("label", 999, raw(), &["only image tensors"]);

    let device = open_device();
    let short = OwnBuffer::filled(&device, 209, 0).destination(&device).unwrap();
    assert_error(
        &batch.tensor("image").unwrap().copy_into(short, &raw()).unwrap_err(),
        ErrorKind::Usage,
        &["209"],
    );
}
