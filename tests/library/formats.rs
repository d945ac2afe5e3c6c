//! Every form of an image tensor, against its formula.

use feedmill::{DType, ErrorKind, Format, Memory, Output};

use crate::support::*;

#[test]
fn every_format_follows_its_formula_in_every_kind_of_memory() {
    for device in DEVICES {
        for memory in [Memory::Host, Memory::Device] {
            let spec = Form::all().iter().enumerate().fold(plain(tiles(3), 3), |spec, (at, form)| {
                spec.output(&format!("form-{at}"), Output::new(form.format()).memory(memory))
            });
            let batch = first(spec.device(device));
            let on_device = device == OPENCL && memory == Memory::Device;
            assert_eq!(batch.tensor("form-0").unwrap().device().is_some(), on_device);
            for (form, (shape, bytes)) in Form::all().into_iter().zip(&Seen::new(&batch).tensors[1..]) {
                let expected = form.tiles(3);
                assert_eq!(*shape, expected.0, "{form:?}");
                assert_same(bytes, &expected.1, (form, device, memory));
            }
        }
    }
}

#[test]
fn one_value_serves_all_channels_and_a_missing_list_changes_nothing() {
    let check = |key: &str, formula: fn(f32) -> f32| {
        let spec =
            plain(tiles(1), 1).set("outputs.image.dtype", "f32").set(&format!("outputs.image.{key}"), 0.5);
        let expected: Vec<_> = tile_pixels([0]).into_iter().map(|level| formula(level.into())).collect();
        assert_same(&values(&first(spec), "image"), &expected, key);
    };
    check("mean", |level| level / 255.0 - 0.5);
    check("std", |level| level / 255.0 / 0.5);
    check("multiplier", |level| level * 0.5);
    check("offset", |level| level + 0.5);
}

#[test]
fn a_view_indexes_the_tensor_in_place() {
    let batch = first(plain(tiles(2), 2).output("image", Format::new(DType::U8)));
    let tensor = batch.tensor("image").unwrap();
    let view = tensor.view::<u8>().unwrap();
    assert_eq!((view[[1, 2, 3, 6]], view.as_ptr()), (pixel(1, 3, 6)[2], tensor.as_bytes().unwrap().as_ptr()));
    assert_eq!(tensor.image_size(), Some(TILE));
}

#[test]
fn asking_for_the_wrong_tensor_or_type_is_an_error() {
    let batch = first(plain(tiles(1), 1));
    assert_error(&batch.tensor("imag").unwrap_err(), ErrorKind::Usage, &["`imag`", "`image`"]);
    assert_error(
        &batch.tensor("image").unwrap().view::<f32>().unwrap_err(),
        ErrorKind::Usage,
        &["u8", "f32"],
    );
}
