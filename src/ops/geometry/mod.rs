//! Operators that move pixels. Boxes, keypoints and masks follow them.

mod affine;
mod center_crop;
mod crop;
mod distort;
mod filter_boxes;
mod fit_bucket;
mod flip;
mod iou_crop;
mod lens;
mod letterbox;
mod mask_crop;
mod pad;
mod perspective;
mod random_crop;
mod random_resized_crop;
mod rescale;
mod resize;
mod rotate;
mod rotate90;
mod scatter;
mod warp_affine;

pub use affine::{AffineParams, warp_with};
pub use fit_bucket::FIT_BUCKET;
pub use rotate::{rotate, rotation};

pub const ALL: &[super::Operator] = &[
    resize::RESIZE,
    rescale::RESCALE,
    rescale::RESIZE_TO_BUDGET,
    crop::CROP,
    center_crop::CENTER_CROP,
    random_crop::RANDOM_CROP,
    random_resized_crop::RANDOM_RESIZED_CROP,
    flip::HORIZONTAL_FLIP,
    flip::VERTICAL_FLIP,
    pad::PAD,
    pad::PAD_IF_NEEDED,
    letterbox::LETTERBOX,
    fit_bucket::FIT_BUCKET,
    pad::RANDOM_ZOOM_OUT,
    iou_crop::RANDOM_IOU_CROP,
    mask_crop::MASK_CROP,
    filter_boxes::FILTER_BOXES,
    rotate::ROTATE,
    rotate90::ROTATE90,
    affine::AFFINE,
    affine::RANDOM_AFFINE,
    warp_affine::WARP_AFFINE,
    perspective::PERSPECTIVE,
    perspective::RANDOM_PERSPECTIVE,
    lens::FISHEYE,
    lens::LENS_CORRECTION,
    distort::ELASTIC,
    distort::GRID_DISTORTION,
    scatter::PIXEL_JITTER,
    scatter::PIXELATE,
];
