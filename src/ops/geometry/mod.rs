//! Operators that move pixels. Boxes, keypoints and masks follow them.

mod affine;
mod center_crop;
mod crop;
mod fit_bucket;
mod flip;
mod iou_crop;
mod lens;
mod letterbox;
mod pad;
mod perspective;
mod random_crop;
mod random_resized_crop;
mod resize;
mod rotate;
mod scatter;

pub use affine::AffineParams;
pub use fit_bucket::FIT_BUCKET;
pub use rotate::rotate;

pub const ALL: &[super::Operator] = &[
    resize::RESIZE,
    crop::CROP,
    center_crop::CENTER_CROP,
    random_crop::RANDOM_CROP,
    random_resized_crop::RANDOM_RESIZED_CROP,
    flip::HORIZONTAL_FLIP,
    flip::VERTICAL_FLIP,
    pad::PAD,
    letterbox::LETTERBOX,
    fit_bucket::FIT_BUCKET,
    pad::RANDOM_ZOOM_OUT,
    iou_crop::RANDOM_IOU_CROP,
    rotate::ROTATE,
    affine::AFFINE,
    affine::RANDOM_AFFINE,
    perspective::PERSPECTIVE,
    perspective::RANDOM_PERSPECTIVE,
    lens::FISHEYE,
    lens::LENS_CORRECTION,
    scatter::PIXEL_JITTER,
    scatter::PIXELATE,
];
