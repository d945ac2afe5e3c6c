//! Tests of `ops::planner`. They are in this layer because a graph is built from a description.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::geometry::{Orientation, Region, Size};
use crate::base::pixel::PixelType;
use crate::base::random::{DrawKey, DrawKeys};
use crate::ops::{EarlierPhases, Graph, ImageToPlan};
use crate::plan::{PictureMeta, Plan};
use crate::spec::{Config, Spec};

const STORED: Size = Size { height: 100, width: 200 };
const CROP: &str = r#"{ op = "crop", top = 10, left = 20, height = 30, width = 40 }"#;

fn graph(ops: &[&str]) -> Arc<Graph> {
    let ops = ops.join(", ");
    let text = format!(
        "version = 1\nbatch_size = 4\nsource = {{ kind = \"push\" }}\nops = [{ops}]\n[outputs.image]"
    );
    Config::new(&Spec::from_toml(&text).unwrap()).unwrap().graph
}

fn keys(sample: u64, batch: u64) -> DrawKeys {
    DrawKeys::new(DrawKey::new(sample), DrawKey::new(batch).with_name("batch"))
}

fn plan(graph: &Graph, orientation: Orientation, keys: DrawKeys) -> Plan {
    let image = ImageToPlan { stored: STORED, pixel: PixelType::Rgb8, orientation, labels: None };
    graph.plan([image].into_iter(), std::iter::empty(), keys, None, &[]).unwrap()
}

/// The part of an upright image that has to be decoded.
fn region(graph: &Graph, keys: DrawKeys) -> Region {
    plan(graph, Orientation::default(), keys).regions().next().unwrap().1
}

#[test]
fn a_crop_is_pulled_back_through_a_flip_in_one_step() {
    let size = Size::new(30, 40);
    assert_eq!(region(&graph(&[CROP]), keys(0, 0)), Region::new(10, 20, size));
    let flipped = graph(&[r#"{ op = "horizontal_flip", p = 1.0 }"#, CROP]);
    assert_eq!(region(&flipped, keys(0, 0)), Region::new(10, 200 - 20 - 40, size));
    assert_eq!(plan(&flipped, Orientation::default(), keys(0, 0)).steps.len(), 1);
}

#[test]
fn a_region_is_given_as_the_image_is_stored() {
    // The image is shown turned clockwise: its stored rows, from the last, become the columns.
    let plan = plan(&graph(&[CROP]), Orientation::from_exif(6), keys(0, 0));
    assert_eq!(Vec::from_iter(plan.regions()), [(0, Region::new(100 - 20 - 40, 10, Size::new(40, 30)))]);
}

#[test]
fn a_crop_after_a_resize_needs_the_filters_reach_too() {
    // In halving, output pixel i reads the input from 2i - 1 to 2i + 2: one more pixel on each side.
    let graph = graph(&[r#"{ op = "resize", size = [50, 100], interpolation = "bilinear" }"#, CROP]);
    assert_eq!(
        region(&graph, keys(0, 0)),
        Region::new(2 * 10 - 1, 2 * 20 - 1, Size::new(2 * 30 + 2, 2 * 40 + 2))
    );
}

#[test]
fn a_draw_depends_on_the_samples_key_alone() {
    let graph = graph(&[r#"{ op = "random_crop", size = [10, 10] }"#]);
    let regions = Vec::from_iter((0..16).map(|sample| region(&graph, keys(sample, 0))));
    for (sample, expected) in regions.iter().enumerate().rev() {
        assert_eq!(region(&graph, keys(sample as u64, 1)), *expected);
    }
    // Among 91 x 191 places, 16 draws have even one repeat less than once in a hundred times.
    let corners: HashSet<_> = regions.iter().map(|region| (region.y.start, region.x.start)).collect();
    assert!(corners.len() >= 15, "{corners:?}");
}

#[test]
fn a_draw_per_batch_depends_on_the_batchs_key_alone() {
    let graph = graph(&[r#"{ op = "random_crop", size = [10, 10], per = "batch" }"#]);
    let first = region(&graph, keys(0, 0));
    assert!((1..16).all(|sample| region(&graph, keys(sample, 0)) == first));
    assert!((1..16).any(|batch| region(&graph, keys(0, batch)) != first));
}

#[test]
fn each_good_row_is_the_partner_of_exactly_one_other() {
    let graph = graph(&[CROP, r#"{ op = "mixup", alpha = 20.0, num_classes = 2 }"#]);
    let rows = [0, 2, 3, 5];
    for batch in 0..8 {
        let first = plan(&graph, Orientation::default(), keys(0, batch));
        let shapes = graph.shapes(&first, keys(0, batch), None).unwrap();
        let earlier = EarlierPhases {
            rows: &rows,
            shapes: &shapes,
            find: &|row, _, _| (row, PixelType::Rgb8, PictureMeta::default()),
        };
        let mut partners = rows.map(|row| {
            let plan = graph.plan_later(1, &earlier, row, keys(row as u64, batch), None, &[]).unwrap();
            let [(partner, _)] = plan.views[0].meta.mixed[..] else { panic!("row {row} needs one partner") };
            assert_ne!(partner, row);
            partner
        });
        partners.sort_unstable();
        assert_eq!(partners, rows);
    }
}
